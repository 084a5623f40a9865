package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// withdrawal copies the segments that have pairs of stale table rows, without those pairs.
type withdrawal struct {
	job *Job
	// stale has a bit for each offset.
	stale []uint64
	// replaced remembers the copies, because matches and updates can share their segments.
	replaced map[exchange.Ref]shortened
	stored   []exchange.Ref

	kept                                    Decisions
	matches, met, updates, deletes, skipped withdrawn
}

// withdrawn is the pairs that were taken from some lists.
type withdrawn struct {
	offsets *roaring.Bitmap
	pairs   uint64
}

// shortened is a copy of a segment, or the zero Ref if no pair is left.
type shortened struct {
	ref       exchange.Ref
	withdrawn withdrawn
}

// filter replaces lists by ones without stale pairs, and adds those to tally.
func (w *withdrawal) filter(ctx context.Context, lists *[]PairList, tally *withdrawn) error {
	reading, stop := w.job.readingAhead(ctx, slices.DeleteFunc(RefsOf(*lists), func(ref exchange.Ref) bool {
		_, known := w.replaced[ref]
		return known
	}))
	defer stop()
	var kept []PairList
	for _, list := range *lists {
		segments := list.Segments
		list.Segments = nil
		for _, segment := range segments {
			short, err := w.shorten(ctx, reading.Exchange, segment.Ref)
			if err != nil {
				return err
			}
			if short.withdrawn.pairs > 0 {
				tally.offsets.Or(short.withdrawn.offsets)
				tally.pairs += short.withdrawn.pairs
				list.Rows -= int(short.withdrawn.pairs)
			}
			if short.ref.Rows > 0 {
				list.Segments = append(list.Segments, Segment{Group: segment.Group, Ref: short.ref})
			}
		}
		if len(list.Segments) > 0 {
			kept = append(kept, list)
		}
	}
	*lists = kept
	return nil
}

// shorten returns a segment as it is, if it has no stale pair.
func (w *withdrawal) shorten(ctx context.Context, from exchange.Exchange, ref exchange.Ref) (short shortened, err error) {
	short, known := w.replaced[ref]
	if known {
		return short, nil
	}
	arrays, err := from.Get(ctx, ref)
	if err != nil {
		return short, err
	}
	pairs := unpack[pair](arrays[0])
	next := w.nextStale(pairs)
	if next == len(pairs) {
		return shortened{ref: ref}, nil
	}
	rest := make([]pair, 0, len(pairs)-1)
	short.withdrawn.offsets = roaring.New()
	for next < len(pairs) {
		rest = append(rest, pairs[:next]...)
		short.withdrawn.offsets.Add(pairs[next].offset)
		short.withdrawn.pairs++
		pairs = pairs[next+1:]
		next = w.nextStale(pairs)
	}
	rest = append(rest, pairs...)
	if len(rest) > 0 {
		short.ref, err = w.job.Exchange.Put(ctx, []arrow.Array{pack(rest)})
		w.stored = append(w.stored, short.ref)
	}
	w.replaced[ref] = short
	return short, err
}

// nextStale returns the index of the first stale pair, or the number of pairs.
func (w *withdrawal) nextStale(pairs []pair) int {
	stale := w.stale
	for i := range pairs {
		offset := pairs[i].offset
		if word := int(offset / 64); word < len(stale) && stale[word]>>(offset%64)&1 != 0 {
			return i
		}
	}
	return len(pairs)
}

// summary counts what was withdrawn as a DecideTask had counted it.
func (w *withdrawal) summary(j *Job, zone Zone) *Rechecked {
	matched := w.matches.offsets
	if len(j.Plan.Residual) > 0 {
		matched = w.met.offsets
	}
	unchanged := roaring.AndNot(matched, roaring.Or(w.updates.offsets, w.deletes.offsets))
	r := &Rechecked{Decisions: w.kept, Unupdated: map[uint64]int64{}, Withdrawn: Counts{
		Matched:   int64(matched.GetCardinality()),
		Unchanged: int64(unchanged.GetCardinality() + w.skipped.pairs),
		Updated:   int64(w.updates.pairs),
		Deleted:   int64(w.deletes.pairs),
	}}
	for _, span := range zone {
		if rows := span.cut(w.updates.offsets).GetCardinality(); rows > 0 {
			r.Unupdated[span.Fragment] = int64(rows)
		}
	}
	return r
}
