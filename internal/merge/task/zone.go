package task

import (
	"context"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Zone is the unit of work on the table: a part of one large fragment, or
// several whole small ones. So the number of tasks, and of the segments that pass
// between them, follows the table's rows and not the sizes of its fragments.
//
// A pair's offset counts through the zone's fragments as if they were one.
type Zone []Span

// Span is the rows from Start to End of a fragment of so many Rows. In pairs,
// their offsets are higher by Shift.
type Span struct {
	Fragment         uint64
	Rows, Start, End int64
	Shift            uint32
}

// ChangedSpan is a span, and how many of its rows change.
type ChangedSpan struct {
	Span
	Changed int64
}

func (s Span) first() uint32 { return uint32(s.Start) + s.Shift }
func (s Span) end() int64    { return s.End + int64(s.Shift) }

// addTo adds the offsets that pairs have in the span.
func (s Span) addTo(offsets *roaring.Bitmap) { offsets.AddRange(uint64(s.first()), uint64(s.end())) }

// cut returns those of some pairs' offsets that lie in the span, unshifted.
func (s Span) cut(offsets *roaring.Bitmap) *roaring.Bitmap {
	part := roaring.New()
	s.addTo(part)
	part.And(offsets)
	return roaring.AddOffset64(part, -int64(s.Shift))
}

// find returns the index of the span that holds an offset.
func (z Zone) find(offset uint32) int {
	return sort.Search(len(z), func(i int) bool { return z[i].end() > int64(offset) })
}

// FragmentPairs is one or more whole fragments and some lists of pairs in them. What is
// written for a fragment is written by the one task that gets its FragmentPairs.
type FragmentPairs struct {
	Zone  Zone
	Lists []PairList
}

// collectOffsets returns the offsets of the pairs behind refs.
func (j *Job) collectOffsets(ctx context.Context, refs []exchange.Ref) (*roaring.Bitmap, error) {
	const few = 1024
	offsets := roaring.New()
	var dense []uint64 // far cheaper to fill than a bitmap
	err := j.eachSegment(ctx, refs, func(pairs []pair) {
		if len(pairs) < few {
			offsets.AddMany(offsetsOf(pairs, 0))
			return
		}
		for _, p := range pairs {
			if missing := int(p.offset/64) + 1 - len(dense); missing > 0 {
				dense = append(dense, make([]uint64, missing+few)...)
			}
			dense[p.offset/64] |= 1 << (p.offset % 64)
		}
	})
	all := roaring.FromDense(dense, false)
	all.Or(offsets)
	return all, err
}

// eachSpan passes each span's share of pairs, which are in order, to visit.
func (z Zone) eachSpan(pairs []pair, visit func(Span, []pair) error) error {
	for len(pairs) > 0 {
		span := z[z.find(pairs[0].offset)]
		n := sort.Search(len(pairs), func(i int) bool { return int64(pairs[i].offset) >= span.end() })
		if err := visit(span, pairs[:n]); err != nil {
			return err
		}
		pairs = pairs[n:]
	}
	return nil
}

// eachFrame passes the pairs of a zone, which are in order, to visit in frames
// that are sized for reading the given table columns.
func (j *Job) eachFrame(ctx context.Context, zone Zone, pairs []pair, source *payload, columns []int, visit func(*frame) error) error {
	j, stop := j.prefetchingPairs(ctx, zone, pairs, source, columns)
	defer stop()
	return zone.eachSpan(pairs, func(span Span, pairs []pair) error {
		var only *roaring.Bitmap
		if j.prefetcher != nil {
			only = roaring.BitmapOf(offsetsOf(pairs, span.Shift)...)
		}
		b, err := j.openBatcher(ctx, span, only, columns)
		if err != nil {
			return err
		}
		defer b.target.Close()
		b.source = source
		return b.each(pairs, visit)
	})
}

// openBatcher prepares to read some columns of a span, or of only some of its rows. It leaves
// it to the caller to close the target.
func (j *Job) openBatcher(ctx context.Context, span Span, only *roaring.Bitmap, columns []int) (b *batcher, err error) {
	b = j.newBatcher(nil)
	b.shift = span.Shift
	b.target, err = j.prefetcher.Open(ctx, j.Snapshot, span.read(only, columns))
	if err != nil {
		return b, err
	}
	b.target.Limit(column.BatchLimit)
	// Payloads are seldom read into memory, and if they are, the limit cuts the batches.
	b.targetBytes, err = table.RowBytes(b.target, j.Plan.Target, span.Rows, table.AllByReference(j.Plan.Target, columns))
	if err != nil {
		_ = b.target.Close()
	}
	return b, err
}

// spansOf lists the spans that hold any of pairs, which are in order.
func (z Zone) spansOf(pairs []pair) (spans []ChangedSpan) {
	_ = z.eachSpan(pairs, func(span Span, own []pair) error {
		spans = append(spans, ChangedSpan{span, int64(len(own))})
		return nil
	})
	return spans
}
