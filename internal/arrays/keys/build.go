package keys

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
)

// Policy says what a Table does with a key that it already holds.
type Policy uint8

// The policies.
const (
	Refuse  Policy = iota // keep the first, and record the first repeat
	First                 // keep the first
	Last                  // keep the last
	Highest               // keep the one of the highest rank, the last on a tie
	All                   // keep every one
)

// Build returns the table of runs, which are in source order and must not change
// while it is in use.
func Build(ctx context.Context, policy Policy, runs []Run, workers int) (*Table, error) {
	t, n := &Table{runs: append([]Run{{Batch: Batch{Hashes: []uint64{0}}}}, runs...)}, 0
	for i := range t.runs {
		r := &t.runs[i]
		n += len(r.Hashes)
		if int64(len(t.runAt))*stride+int64(len(r.Hashes)) > math.MaxUint32 {
			return nil, fault.Input("one partition has over four billion source keys; raise --partitions")
		}
		r.first = entry(len(t.runAt) * stride)
		for range (len(r.Hashes) + stride - 1) / stride {
			t.runAt = append(t.runAt, uint32(i))
		}
	}
	t.rows = int64(n)
	// A small table gets extra groups, so that the tags alone rule out nearly every absent
	// key.
	groups := max(n/keysPerGroup, min(4*n, 8192))
	t.groups, t.slots = arrow.GetData[uint64](column.Allocate(8*groups)), arrow.GetData[entry](column.Allocate(4*lanes*groups)) // each shard clears its own
	if policy == All {
		t.earlier = make([]entry, len(t.runAt)*stride)
	}
	return t, t.fill(ctx, policy, workers)
}

// shard fills the groups from low up to high.
type shard struct {
	*Table
	policy    Policy
	low, high int
	// deferred lists the rows that would overflow into another shard.
	deferred []entry

	dropped []column.Pick
	repeat  [2]entry
	linked  bool
}

func (t *Table) fill(ctx context.Context, policy Policy, workers int) error {
	d, err := t.scatter(ctx, workers)
	if err != nil {
		return err
	}
	count := len(d.bounds) - 1
	shards := make([]shard, count+1)
	err = pool.Run(ctx, workers, count, func(_ context.Context, _, i int) error {
		s := shard{Table: t, policy: policy, low: i << d.shift, high: min((i+1)<<d.shift, len(t.groups))}
		s.addPacked(d.packed[d.bounds[i]:d.bounds[i+1]])
		shards[i] = s
		return nil
	})
	if err != nil {
		return err
	}
	// All rows of a key are deferred or none, so each key still comes in order.
	whole := &shards[count]
	*whole = shard{Table: t, policy: policy, high: len(t.groups)}
	for _, s := range shards[:count] {
		for _, e := range s.deferred {
			whole.add(t.rowOf(e))
		}
	}
	for _, s := range shards {
		t.Dropped = append(t.Dropped, s.dropped...)
	}
	if !slices.ContainsFunc(shards, func(s shard) bool { return s.linked }) {
		t.earlier = nil
	}
	shards = slices.DeleteFunc(shards, func(s shard) bool { return s.repeat[1] == 0 })
	if len(shards) > 0 {
		repeat := slices.MinFunc(shards, func(a, b shard) int { return cmp.Compare(a.repeat[1], b.repeat[1]) }).repeat
		t.Repeat = &[2]column.Pick{t.position(repeat[0]), t.position(repeat[1])}
	}
	return nil
}

func (s *shard) addPacked(packed []packedRow) {
	groups, slots := s.groups[s.low:s.high], s.slots[s.low*lanes:s.high*lanes]
	clear(groups) // which also brings them into cache, and in order
	clear(slots)
	var places [blockKeys]int
	var entries, others [blockKeys]entry
	for block := range slices.Chunk(packed, blockKeys) {
		// Slots are filled in a loop of their own, for the reason given at blockKeys.
		usual, rare := 0, 0
		for _, c := range block {
			g, e := int(uint32(c)>>lowHashBits), entry(c>>32)
			word := groups[g]
			free := zeroLanes(word)
			if free == 0 || tagged(word, c) != 0 {
				others[rare%blockKeys] = e
				rare++
				continue
			}
			lane := firstLane(free)
			groups[g] = word | tagOf(c)<<(8*lane)
			places[usual%blockKeys], entries[usual%blockKeys] = g*lanes+lane, e
			usual++
		}
		for i, place := range places[:usual] {
			slots[place] = entries[i]
		}
		// What makes a row rare holds for each later row of its key, so they stay in order.
		for _, e := range others[:rare] {
			s.add(s.rowOf(e))
		}
	}
}

func (s *shard) add(r *Run, row uint32) {
	hash := r.Hashes[row]
	for g := groupOf(hash, len(s.groups)); s.low <= g && g < s.high; g = s.after(g) {
		if slot := s.search(g, &r.Batch, int(row)); slot != nil {
			s.resolve(slot, r, row)
			return
		}
		if free := zeroLanes(s.groups[g]); free != 0 {
			s.groups[g] |= tagOf(hash) << (8 * firstLane(free))
			s.slots[g*lanes+firstLane(free)] = r.first + row
			return
		}
		s.groups[g] |= overflowBit(hash)
	}
	s.deferred = append(s.deferred, r.first+row)
}

// resolve settles a repeat of the key in a slot.
func (s *shard) resolve(kept *entry, r *Run, row uint32) {
	e := r.first + row
	switch s.policy {
	case Refuse:
		if s.repeat[1] == 0 || e < s.repeat[1] {
			s.repeat = [2]entry{*kept, e}
		}
		return
	case All:
		s.earlier[e], *kept, s.linked = *kept, e, true
		return
	case Last:
		*kept, e = e, *kept
	case Highest:
		if old, at := s.rowOf(*kept); bytes.Compare(r.Ranks.Key(int(row)), old.Ranks.Key(int(at))) >= 0 {
			*kept, e = e, *kept
		}
	}
	s.dropped = append(s.dropped, s.position(e))
}
