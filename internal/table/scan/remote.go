package scan

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/prefetch"
)

// Prefetching returns the same scan, which until stop is called fetches ahead of so many
// readers of a remote table. At does that by itself; this is for a caller that shares the
// fragments among its own workers.
func (s *Scan) Prefetching(ctx context.Context, readers int, offsets map[uint64]*roaring.Bitmap, fragments []table.Fragment) (_ *Scan, stop func()) {
	own := *s
	own.prefetcher = prefetch.Start(ctx, s.snapshot, readers, func(yield func(prefetch.Read) bool) {
		var rows int64
		for _, f := range fragments {
			only := offsets[f.ID]
			if only != nil && only.IsEmpty() {
				continue
			}
			rows += f.Rows - f.Deleted
			if !yield(s.readOf(part{fragment: f, only: only, end: f.Rows})) || s.endsEarly() && rows >= s.limit {
				return
			}
		}
	})
	return &own, own.prefetcher.Stop
}

// endsEarly says whether the scan is known to end after the first s.limit rows.
func (s *Scan) endsEarly() bool { return s.limit > 0 && s.where == nil }

func (s *Scan) testedColumns() []int { return expr.Columns(expr.Target, s.where) }

// readOf describes what is sure to be read of a part. Unless an index has narrowed its
// rows, a filter may leave few of them for the other columns.
func (s *Scan) readOf(p part) prefetch.Read {
	read := prefetch.Read{Fragment: p.fragment.ID, Rows: store.Selection{Start: p.next, End: p.end, Offsets: p.only}}
	read.Columns = s.testedColumns()
	others := slices.DeleteFunc(slices.Clone(s.Columns), func(c int) bool { return slices.Contains(read.Columns, c) })
	if s.where != nil && p.only == nil {
		read.Likely = others
	} else {
		read.Columns = append(read.Columns, others...)
	}
	if s.endsEarly() {
		read.Rows.End = min(p.end, p.next+min(s.limit, p.end)+p.fragment.Deleted)
	}
	return read
}

// prefetchFooters opens the files of a few fragments while an index is asked.
func (s *Scan) prefetchFooters(ctx context.Context, fragments []table.Fragment) (wait func()) {
	_, indexed := s.snapshot.(table.Indexed)
	if s.where == nil || !indexed || len(fragments) > store.Requests() {
		return func() {}
	}
	return prefetch.Footers(ctx, s.snapshot, fragments, slices.Concat(s.testedColumns(), s.Columns))
}

// prefetchPassed fetches all columns of the rows that have passed the filter. If those are
// many, the next batches will have many too, and so it also fetches theirs.
func (c *cursor) prefetchPassed(ctx context.Context, offsets []uint32) (wait func()) {
	const batchesAhead = 2
	if c.prefetcher == nil || c.where == nil || c.only != nil {
		return func() {}
	}
	first, last := int64(offsets[0]), int64(offsets[len(offsets)-1])
	rows := store.Selection{Start: first, End: last + 1, Offsets: roaring.BitmapOf(offsets...)}
	if len(offsets) > batchBytes/store.RequestBytes {
		rows = store.Selection{Start: first, End: min(last+batchesAhead*int64(c.pace.Rows), c.end)}
	}
	return prefetch.Columns(ctx, c.reader, c.Columns, rows)
}
