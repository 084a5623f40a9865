package index

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// structChild returns a struct's child, NULL wherever a struct above it is.
func structChild(a arrow.Array, children []int) arrow.Array {
	for _, i := range children {
		a = column.Child(a.(*array.Struct), i)
	}
	return a
}

// fieldRows reads the field that a segment indexes, with the ids by which it refers to rows.
type fieldRows struct {
	*scan.Scan
	children []int
}

func rowsOf(s *dataset.Snapshot, segment *pb.IndexMetadata) fieldRows {
	top, children := s.ColumnOf(s.FieldTree.ByID(segment.Fields[0]))
	return fieldRows{scan.Of(s, []int{top, s.ReferenceOf(segment).Column()}), children}
}

// in yields the live rows of some fragments in order, in batches that lie within one fragment.
func (r fieldRows) in(ctx context.Context, fragments ...table.Fragment) iter.Seq2[indexfile.Rows, error] {
	return func(yield func(indexfile.Rows, error) bool) {
		for batch, err := range r.Fragments(ctx, fragments...) {
			var rows indexfile.Rows
			if err == nil {
				rows = indexfile.Rows{Values: structChild(batch.Column(0), r.children), IDs: batch.Column(1).(*array.Uint64).Values()}
			}
			if !yield(rows, err) {
				return
			}
		}
	}
}

// rowsToIndex yields the live rows of some fragments, under the ids that they have once the
// job's moves are made. The rows of one new fragment come together and in order.
func (job segmentJob) rowsToIndex(ctx context.Context, ids *roaring.Bitmap) iter.Seq2[indexfile.Rows, error] {
	return func(yield func(indexfile.Rows, error) bool) {
		fragments, remap := job.Head.FragmentsIn(ids), func([]uint64) {}
		if job.moves != nil {
			moved, err := liveRows(ctx, job.Head, ids, dataset.ByAddress, job.moves)
			if err != nil {
				yield(indexfile.Rows{}, err)
				return
			}
			remap = moved.remap
			slices.SortStableFunc(fragments, func(a, b table.Fragment) int { return cmp.Compare(job.moves[a.ID].To, job.moves[b.ID].To) })
		}
		for rows, err := range rowsOf(job.Head, job.Template).in(ctx, fragments...) {
			remap(rows.IDs)
			if !yield(rows, err) {
				return
			}
		}
	}
}
