package keys

import (
	"context"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
)

// A table is filled one shard at a time, so that the groups and slots in use stay
// in cache. First its rows are dealt to the shards.

const (
	// A shard has at least 1<<shardBits groups, and more only where there would be
	// too many shards to deal to at full speed.
	shardBits  = 14
	mostShards = 1 << 9

	stridesPerDealer = 32 << 10 / stride
)

// A card is what a shard needs of a row. From the top down: its entry, its group
// within the shard, and the low bits of its hash.
type card = uint64

const lowHashBits = 11

// deck is the cards of the rows that can match, by shard and then in source order.
type deck struct {
	*Table
	// Shard i has 1<<shift groups, and the cards from bounds[i] to bounds[i+1].
	shift  int
	bounds []uint32
	cards  []card
}

// tally has a number for each shard.
type tally [mostShards]uint32

func (t *Table) deal(ctx context.Context, workers int) (*deck, error) {
	last := len(t.groups) - 1
	d := &deck{Table: t, shift: max(shardBits, bits.Len(uint(last/mostShards))), bounds: []uint32{0}}
	dealers := make([]tally, max(1, min(workers, len(t.runAt)/stridesPerDealer)))
	if err := d.sweep(ctx, dealers, d.count); err != nil {
		return nil, err
	}
	total := uint32(0)
	for s := range last>>d.shift + 1 {
		for i := range dealers {
			dealers[i][s], total = total, total+dealers[i][s]
		}
		d.bounds = append(d.bounds, total)
	}
	d.cards = arrow.GetData[card](column.Allocate(8 * int(total)))
	return d, d.sweep(ctx, dealers, d.put)
}

// sweep has each dealer take its share of the rows through step, in order.
func (d *deck) sweep(ctx context.Context, dealers []tally, step func(r *Run, from, to int, own *tally)) error {
	strides := len(d.runAt) - 1 // the first is for no row
	return pool.Run(ctx, len(dealers), len(dealers), func(ctx context.Context, _, i int) error {
		for at := strides * i / len(dealers); at < strides*(i+1)/len(dealers) && ctx.Err() == nil; at++ {
			r, from := d.rowOf(entry((1 + at) * stride))
			step(r, int(from), min(int(from)+stride, len(r.Hashes)), &dealers[i])
		}
		return nil
	})
}

func (d *deck) count(r *Run, from, to int, counts *tally) {
	groups, shift := len(d.groups), d.shift&63
	for i, hash := range r.Hashes[from:to] {
		if r.CanMatch(from + i) {
			counts[uint(groupOf(hash, groups))>>shift%mostShards]++
		}
	}
}

func (d *deck) put(r *Run, from, to int, places *tally) {
	groups, shift, cards, first := len(d.groups), d.shift&63, d.cards, uint64(r.first)+uint64(from)
	within := uint64(1)<<shift - 1
	for i, hash := range r.Hashes[from:to] {
		if r.CanMatch(from + i) {
			g := uint64(groupOf(hash, groups))
			place := &places[g>>shift%mostShards]
			cards[*place] = (first+uint64(i))<<32 | g&within<<lowHashBits | hash&(1<<lowHashBits-1)
			*place++
		}
	}
}
