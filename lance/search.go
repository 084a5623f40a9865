package lance

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/index"
)

// SearchOptions are the settings of Search. The zero value works.
type SearchOptions struct {
	// Column holds the vectors. The default is the only such column.
	Column string
	// K is the most rows to return, by default 10.
	K int
	// Metric is "l2", "cosine" or "dot". The default is that of the column's
	// index, or else "l2". An index of another metric is not used.
	Metric string
	// Probes is how many partitions of each segment are read, by default 20. More
	// are read if those have fewer than K rows that meet Where.
	Probes int
	// Refine times K rows of each segment are measured by their true vectors. The
	// default is 10.
	Refine int
	// Columns, Where, Version and Warn are as in ScanOptions. Where applies first,
	// so it does not reduce the number of rows found.
	Columns []string
	Where   string
	Version uint64
	Warn    func(message string)
	// UseIndex is "auto", the default, "always" or "never", which is exact.
	UseIndex string
}

// mostNeighbours bounds K and Refine, and searchBatchRows a batch of the result.
const (
	mostNeighbours  = 1 << 20
	searchBatchRows = 1024
)

// Search returns the rows whose vectors are nearest to near, the nearest first,
// with their true distance in a last column, _distance. Rows that no index covers
// are all measured. The caller must release the reader.
func (t *Table) Search(ctx context.Context, near []float32, options SearchOptions) (_ array.RecordReader, err error) {
	defer fault.Recover(&err)
	search := index.Search{
		Column: options.Column, Near: near, Metric: options.Metric, Where: options.Where, Warn: options.Warn,
		K: cmp.Or(options.K, 10), Probes: cmp.Or(options.Probes, 20), Refine: cmp.Or(options.Refine, 10),
	}
	if min(search.K, search.Probes, search.Refine) < 0 || max(search.K, search.Refine) > mostNeighbours {
		return nil, fault.Input("the number of neighbours and --refine are from 1 to %d, and --nprobes is at least 1", mostNeighbours)
	}
	search.UseIndex, err = table.ParseIndexUse(options.UseIndex)
	if err != nil {
		return nil, err
	}
	if search.Warn == nil {
		search.Warn = func(string) {}
	}
	snapshot, err := t.dataset.At(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	wanted, err := scan.New(snapshot, options.Columns, "")
	if err != nil {
		return nil, err
	}
	if wanted.Schema.HasField("_distance") {
		return nil, fault.Input("the table has a column _distance, as the result would; leave it out with --columns")
	}
	hits, err := index.Nearest(ctx, snapshot, search)
	if err != nil {
		return nil, err
	}
	fields := wanted.Schema.Fields()
	for i, c := range wanted.Columns {
		if c >= 0 {
			fields[i] = snapshot.Declared().Field(c)
		}
	}
	fields = append(fields, arrow.Field{Name: "_distance", Type: arrow.PrimitiveTypes.Float32, Nullable: true})
	return scan.ReaderOf(arrow.NewSchema(fields, nil), func(yield func([]arrow.Array, error) bool) {
		for some := range slices.Chunk(hits, searchBatchRows) {
			addresses, distances := make([]uint64, len(some)), array.NewFloat32Builder(memory.DefaultAllocator)
			for i, h := range some {
				addresses[i] = h.ID
				distances.Append(h.Distance)
			}
			columns, err := index.Fetch(ctx, snapshot, wanted.Columns, addresses)
			if !yield(append(columns, distances.NewArray()), err) {
				return
			}
		}
	}), nil
}
