package lance

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

// IndexOptions are the settings of CreateIndex. The zero value works.
type IndexOptions struct {
	// Type is "btree", the default, "bitmap", which suits few distinct values, "zonemap" or
	// "bloomfilter". For lists it is "label_list", and for text "fts" or "ngram".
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
	// Text has the settings of "fts".
	Text TextOptions
	Resources
}

// TextOptions say how a full-text index turns text into terms. The zero value has Lance's defaults.
type TextOptions struct {
	// Tokenizer is "simple", the default, "whitespace", "raw" or "ngram".
	Tokenizer string
	// Positions stores where each term is in its text, which phrase queries need.
	Positions bool
	// MaxTokenLength is the size in bytes from which a token is dropped. The default is 40.
	MaxTokenLength int
	// Each of these turns off one filter: lower case, English stemming, English stop words and
	// folding to ASCII. N-grams are never stemmed or taken for stop words.
	KeepCase, NoStem, KeepStopWords, KeepAccents bool
	// MinGram and MaxGram bound the characters of an n-gram. The default is 3.
	MinGram, MaxGram int
	// PrefixOnly keeps only the n-grams with which a text starts.
	PrefixOnly bool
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
	o := index.Options{
		Type: options.Type, Name: options.Name, Replace: options.Replace, Text: index.TextOptions(options.Text),
		Metric: options.Metric, Partitions: options.Partitions, SubVectors: options.SubVectors,
	}
	if options.Cluster != nil {
		return indexResult(cluster.Submit[upkeep.IndexOutcome](ctx, t.dataset, createIndexOperation{column, o}, options.Resources))
	}
	return indexResult(upkeep.CreateIndex(ctx, t.dataset, column, o, options.Resources))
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

// OptimizeIndexes makes the indexes cover all rows, as one version, and warns of any that it
// cannot. It reads only the fragments that an index does not cover.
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
	if options.Cluster != nil {
		return indexResult(cluster.Submit[upkeep.IndexOutcome](ctx, t.dataset, optimizeIndexesOperation{options.Names, fold}, options.Resources))
	}
	return indexResult(upkeep.OptimizeIndexes(ctx, t.dataset, options.Names, fold, options.Resources))
}
