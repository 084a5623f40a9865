package lance

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

// IndexOptions are the settings of CreateIndex. The zero value works.
type IndexOptions struct {
	// Type is "btree", the default, or "bitmap", which suits few distinct values.
	// For vectors it is "ivf_flat", "ivf_pq", "ivf_sq" or "ivf_hnsw_sq".
	Type string
	// Name defaults to the column's, followed by "_idx".
	Name string
	// Replace allows the name of an existing index, which is dropped.
	Replace bool
	// Metric is that of a vector index: "l2", the default, "cosine" or "dot".
	Metric string
	// Partitions is the number of a vector index's centroids. The default follows
	// from the type and the number of rows.
	Partitions int
	// SubVectors is the number of bytes in which "ivf_pq" keeps a vector. It
	// divides the dimension, and by default is about a sixteenth of it.
	SubVectors int
	Resources
}

// IndexResult says what a change of indexes did.
type IndexResult struct {
	// Version is the new version, or the newest if there was nothing to do.
	Version   uint64 `json:"version"`
	Committed bool   `json:"committed"`
	// Indexes names those that changed.
	Indexes []string `json:"indexes"`
	// IndexedRows counts the rows that were read from the table, for each index.
	IndexedRows int64 `json:"num_indexed_rows"`
	// Warnings name the indexes that were left alone, and why.
	Warnings []string `json:"warnings,omitempty"`
}

func indexResult(out upkeep.IndexOutcome, err error) (IndexResult, error) {
	return IndexResult{out.Version, len(out.Changed) > 0, append([]string{}, out.Changed...), out.Rows, out.Warnings}, err
}

// CreateIndex indexes a column, or a struct's child such as "address.city". Info
// lists a table's indexes.
func (t *Table) CreateIndex(ctx context.Context, column string, options IndexOptions) (_ IndexResult, err error) {
	defer fault.Recover(&err)
	return indexResult(upkeep.CreateIndex(ctx, t.dataset, column, index.Options(options)))
}

// DropIndex removes an index of any type from the table's next version.
func (t *Table) DropIndex(ctx context.Context, name string) (_ IndexResult, err error) {
	defer fault.Recover(&err)
	return indexResult(upkeep.DropIndex(ctx, t.dataset, name))
}

// OptimizeOptions are the settings of OptimizeIndexes. The zero value works.
type OptimizeOptions struct {
	// Mode is "merge", the default, which folds an index's segments and the new
	// rows into one segment, or "append", which adds a segment for the new rows.
	Mode string
	// Segments, if above zero, makes "merge" fold only the newest so many.
	Segments int
	// Names, if not empty, are the only indexes to look at.
	Names []string
	Resources
}

// OptimizeIndexes makes the BTREE, bitmap and vector indexes cover all rows, as one
// version. It reads only the fragments that an index does not cover.
func (t *Table) OptimizeIndexes(ctx context.Context, options OptimizeOptions) (_ IndexResult, err error) {
	defer fault.Recover(&err)
	fold := options.Segments
	switch mode := cmp.Or(options.Mode, "merge"); {
	case mode != "merge" && mode != "append":
		return IndexResult{}, fault.Input("--mode is append or merge, not %q", mode)
	case fold < 0, fold > 0 && mode == "append":
		return IndexResult{}, fault.Input("--segments takes a number from 1, and only with --mode merge")
	case mode == "merge":
		fold = cmp.Or(fold, upkeep.AllSegments)
	}
	return indexResult(upkeep.OptimizeIndexes(ctx, t.dataset, options.Names, fold, options.Resources))
}
