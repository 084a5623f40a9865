package keys

import (
	"context"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
)

// A table is filled one shard at a time, so that the groups and slots in use stay in
// cache. First its rows are sorted by shard, as in one pass of a radix sort: count the
// rows of each shard, turn the counts into offsets, and scatter the rows there.

const (
	// A shard has at least 1<<shardBits groups. It has more if the table would otherwise
	// have over mostShards, since scattering to that many places is slow.
	shardBits  = 14
	mostShards = 1 << 9

	stridesPerWorker = 32 << 10 / stride
)

// A packedRow is what a shard needs to know of a row. From the highest bit down: its
// entry (32 bits), its group within the shard (21) and the low bits of its hash (11).
type packedRow = uint64

const lowHashBits = 11

// shardedRows holds the rows that can match, by shard and then in source order.
type shardedRows struct {
	*Table
	// Shard i has 1<<shift groups, and its rows are packed[bounds[i]:bounds[i+1]].
	shift  int
	bounds []uint32
	packed []packedRow
}

// histogram has a number for each shard.
type histogram [mostShards]uint32

func (t *Table) scatter(ctx context.Context, workers int) (*shardedRows, error) {
	last := len(t.groups) - 1
	d := &shardedRows{Table: t, shift: max(shardBits, bits.Len(uint(last/mostShards))), bounds: []uint32{0}}
	histograms := make([]histogram, max(1, min(workers, len(t.runAt)/stridesPerWorker)))
	if err := d.eachStride(ctx, histograms, d.count); err != nil {
		return nil, err
	}
	total := uint32(0)
	for s := range last>>d.shift + 1 {
		for i := range histograms {
			histograms[i][s], total = total, total+histograms[i][s]
		}
		d.bounds = append(d.bounds, total)
	}
	d.packed = arrow.GetData[packedRow](column.Allocate(8 * int(total)))
	return d, d.eachStride(ctx, histograms, d.put)
}

// eachStride divides the rows among workers, one for each histogram. A worker calls step
// for each stride of its share, in order.
func (d *shardedRows) eachStride(ctx context.Context, histograms []histogram, step func(r *Run, from, to int, own *histogram)) error {
	strides := len(d.runAt) - 1 // the first is for no row
	return pool.Run(ctx, len(histograms), len(histograms), func(ctx context.Context, _, i int) error {
		for at := strides * i / len(histograms); at < strides*(i+1)/len(histograms) && ctx.Err() == nil; at++ {
			r, from := d.rowOf(entry((1 + at) * stride))
			step(r, int(from), min(int(from)+stride, len(r.Hashes)), &histograms[i])
		}
		return nil
	})
}

func (d *shardedRows) count(r *Run, from, to int, counts *histogram) {
	groups, shift := len(d.groups), d.shift&63
	for i, hash := range r.Hashes[from:to] {
		if r.CanMatch(from + i) {
			counts[uint(groupOf(hash, groups))>>shift%mostShards]++
		}
	}
}

func (d *shardedRows) put(r *Run, from, to int, places *histogram) {
	groups, shift, packed, first := len(d.groups), d.shift&63, d.packed, uint64(r.first)+uint64(from)
	within := uint64(1)<<shift - 1
	for i, hash := range r.Hashes[from:to] {
		if r.CanMatch(from + i) {
			g := uint64(groupOf(hash, groups))
			place := &places[g>>shift%mostShards]
			packed[*place] = (first+uint64(i))<<32 | g&within<<lowHashBits | hash&(1<<lowHashBits-1)
			*place++
		}
	}
}
