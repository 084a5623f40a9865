package task

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
)

// prober turns the table keys of one zone into lists of matches.
type prober struct {
	job    *Job
	source *keys.Table
	zone   int

	ungrouped bool // see JoinTask
	// seen and unseen count the zone's rows.
	seen, unseen int64

	// found counts the hits, which may reach fanOut times the rows of both sides.
	found, fanOut int64
	// met is set if it matters only which rows have a match, and not with which.
	met *keys.SeenKeys

	hits  []keys.Hit
	pairs []pair
	lists []PairList
}

func (j *Job) newProber(source *keys.Table, zone int, fanOut int64) *prober {
	p := &prober{job: j, source: source, zone: zone, fanOut: fanOut}
	if j.Plan.NeedsNoPairs() {
		p.met = new(keys.SeenKeys)
	}
	return p
}

// errFanOut stops a prober whose keys repeat on both sides.
var errFanOut = errors.New("too many pairs")

// finish adds the matches to r, given how the probing ended.
func (p *prober) finish(ctx context.Context, err error, r *Result) error {
	r.Partial = errors.Is(err, errFanOut)
	if err == nil || r.Partial {
		err = p.flush(ctx)
	}
	r.Matches = append(r.Matches, p.lists...)
	return err
}

func (p *prober) probe(ctx context.Context, b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) error {
	limit := p.job.pairsAtOnce()
	masked := !deleted.IsEmpty()
	// Testing the hits is cheaper than testing every row. But where keys repeat, a
	// deleted row must not hit at all: it could be the only one to get a key's copies.
	if masked && p.source.Repeats() {
		b = withoutDeleted(b, rows, deleted)
		masked = false
	}
	p.seen += int64(len(b.Hashes))
	p.unseen = max(0, p.unseen-int64(len(b.Hashes)))
	for next := (keys.Cursor{}); next.Row < len(b.Hashes); {
		p.hits, next = p.source.Probe(b, next, p.hits[:0], limit, p.met)
		p.found += int64(len(p.hits))
		if n := len(p.pairs) + len(p.hits); n > cap(p.pairs) {
			// Make room for the rest of the zone, if it matches like the rows so far.
			expected := float64(n) * 1.1 * float64(p.unseen) / float64(p.seen)
			p.pairs = slices.Grow(p.pairs, len(p.hits)+int(min(expected, float64(p.unseen), float64(limit))))
		}
		for _, hit := range p.hits {
			if offset := rows.offset(hit.Row); !masked || !deleted.Contains(offset) {
				p.pairs = append(p.pairs, pair{offset: offset + rows.shift, source: hit.Position})
			}
		}
		if len(p.pairs) > limit {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
		if p.found/p.fanOut > p.seen+p.source.Rows() {
			return errFanOut
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// withoutDeleted returns a view of b in which deleted rows match nothing.
func withoutDeleted(b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) *keys.Batch {
	live := *b
	live.Valid = column.Bitmap(len(b.Hashes), false)
	for row := range b.Hashes {
		if b.CanMatch(row) && !deleted.Contains(rows.offset(uint32(row))) {
			bitutil.SetBit(live.Valid, row)
		}
	}
	return &live
}

func (p *prober) flush(ctx context.Context) error {
	if p.ungrouped && len(p.pairs) > 0 {
		ref, err := p.job.Exchange.Put(ctx, []arrow.Array{pack(p.pairs)})
		p.lists = append(p.lists, PairList{Zone: p.zone, Segments: []Segment{{Ref: ref}}})
		p.pairs = nil
		return err
	}
	lists, err := p.job.putLists(ctx, p.zone, p.pairs)
	p.lists = append(p.lists, lists...)
	p.pairs = nil
	return err
}
