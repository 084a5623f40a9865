package dataset

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// errTooFew means that a column has too few vectors to train an index on.
var errTooFew = errors.New("too few vectors")

// writeVector writes the files of a vector segment. Unless it trains a model, it
// takes that of the largest old segment, or else of r.like. The rows of a segment
// with another model are read and encoded again.
func (u *upkeep) writeVector(ctx context.Context, r recipe, create func(string) (store.Writer, error), advance func(int64)) ([]int64, error) {
	s, fresh, by := u.head, roaring.New(), u.head.referenceOf(r.like)
	column, err := s.vectorField(r.like)
	if err != nil {
		return nil, errSegment{err}
	}
	old := slices.Clone(r.old)
	slices.SortStableFunc(old, func(a, b coveringSegment) int { return int(min(max(b.rows-a.rows, -1), 1)) })
	if len(old) > 0 {
		r.like = old[0].IndexMetadata
	}
	model, err := u.modelFor(ctx, r, column)
	if err != nil {
		return nil, err
	}
	b := vector.NewBuilder(model, u.Memory, u.TempDir)
	defer b.Close()
	for _, c := range old {
		segment, done, err := s.openVector(ctx, c.IndexMetadata)
		if err != nil {
			return nil, blameSegment(err)
		}
		defer done()
		if !model.Same(segment.Model) {
			fresh.Or(c.covered)
			continue
		}
		live, err := s.liveRows(ctx, c.covered, by, r.moves)
		if err != nil {
			return nil, err
		}
		b.AddSegment(segment, live.remap)
	}
	if r.fresh != nil {
		fresh.Or(r.fresh)
	}
	if err := u.encodeRows(ctx, b, column, by, fresh); err != nil {
		return nil, err
	}
	sizes, err := b.Write(ctx, s.format, create, advance)
	return sizes, blameSegment(err)
}

func (u *upkeep) modelFor(ctx context.Context, r recipe, column vectorColumn) (*vector.Model, error) {
	if r.train != nil {
		return u.train(ctx, *r.train, column)
	}
	segment, done, err := u.head.openVector(ctx, r.like)
	if err != nil {
		return nil, blameSegment(err)
	}
	done()
	return segment.Model, nil
}

func (u *upkeep) encodeRows(ctx context.Context, b *vector.Builder, column vectorColumn, by reference, ids *roaring.Bitmap) error {
	zones, total := zonesOf(u.head.fragmentsIn(ids), b.RunRows()), int64(0)
	for _, z := range zones {
		total += z.rows
	}
	advance := u.counter("encoding "+column.field.Path(), total)
	encoders := make([]*vector.Encoder, min(cores(), len(zones)))
	for i := range encoders {
		encoders[i] = b.NewEncoder(zones[0].rows)
	}
	return pool.Run(ctx, len(encoders), len(zones), func(ctx context.Context, worker, i int) error {
		err := column.read(ctx, zones[i], nil, by, func(values arrow.Array, ids []uint64) {
			encoders[worker].Add(values, ids)
			advance(int64(len(ids)))
		})
		if err != nil {
			return err
		}
		return encoders[worker].Flush(ctx, i)
	})
}

// train samples the rows whose scrambled address is in a range, and widens that
// until they have enough vectors.
func (u *upkeep) train(ctx context.Context, spec vector.Spec, column vectorColumn) (*vector.Model, error) {
	fragments := u.head.fragments
	rows := table.LiveRows(fragments)
	spec, err := spec.Settle(column.Shape, rows, u.Memory)
	if err != nil {
		return nil, err
	}
	sample := vector.NewSample(spec, column.Shape, rows, u.Memory)
	advance := u.counter("sampling "+column.field.Path(), int64(sample.Wanted))
	const whole, margin = 1 << 53, 1.02
	for from, share := uint64(0), margin*float64(sample.Wanted)/float64(rows); sample.Len() < sample.Wanted && from < whole; {
		to, picked := uint64(math.Ceil(min(share, 1)*whole)), rowSet{}
		for _, f := range fragments {
			picked[f.ID] = roaring.New()
			for offset := range uint64(f.Rows) {
				if key := scramble(f.ID<<32 | offset); key-from < to-from {
					picked[f.ID].Add(uint32(offset))
				}
			}
		}
		err := column.readAll(ctx, fragments, picked, byAddress, func(values arrow.Array, ids []uint64) {
			for i, id := range ids {
				if id != vector.Dropped {
					ids[i] = scramble(id)
				}
			}
			sample.Add(values, ids)
			advance(int64(len(ids)))
		})
		if err != nil {
			return nil, err
		}
		from, share = to, share*min(16, margin*float64(sample.Wanted)/float64(sample.Len()))
	}
	if sample.Len() < spec.LeastRows() {
		return nil, errTooFew
	}
	return sample.Train(ctx, u.counter)
}

// scramble gives 53 random bits.
func scramble(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return (x ^ x>>32) * 0xd6e8feb86659fd93 >> 11
}
