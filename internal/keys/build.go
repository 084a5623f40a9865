package keys

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/runner"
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

// Every shard reads all hashes, so more or smaller ones would gain nothing.
const (
	mostShards   = 16
	keysPerShard = 32 << 10
)

// Build returns the table of runs, which are in source order and must not change
// while it is in use. With one worker, Dropped is in the order of the losses.
func Build(ctx context.Context, policy Policy, runs []Run, workers int) (*Table, error) {
	t, n := &Table{runs: append([]Run{{Batch: Batch{Hashes: []uint64{0}}}}, runs...)}, 0
	for i := range t.runs {
		r := &t.runs[i]
		if n += len(r.Hashes); int64(len(t.runAt))*stride+int64(len(r.Hashes)) > math.MaxUint32 {
			return nil, fault.Input("one partition has over four billion source keys; raise --partitions")
		}
		r.first = entry(len(t.runAt) * stride)
		for range (len(r.Hashes) + stride - 1) / stride {
			t.runAt = append(t.runAt, uint32(i))
		}
	}
	// A small table is made sparse, so that hardly any miss passes its words.
	groups := max(n/keysPerGroup, min(4*n, 8192))
	t.groups, t.slots = make([]uint64, groups), make([]entry, groups*lanes)
	if policy == All {
		t.earlier = make([]entry, len(t.runAt)*stride)
	}
	return t, t.fill(ctx, policy, max(1, min(workers, mostShards, n/keysPerShard)))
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

func (t *Table) fill(ctx context.Context, policy Policy, count int) error {
	shards := make([]shard, count+1)
	err := runner.Run(ctx, count, count, func(ctx context.Context, _, i int) error {
		shards[i] = shard{Table: t, policy: policy, low: len(t.groups) * i / count, high: len(t.groups) * (i + 1) / count}
		for r := 1; r < len(t.runs) && ctx.Err() == nil; r++ {
			shards[i].addRun(&t.runs[r])
		}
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
	if shards = slices.DeleteFunc(shards, func(s shard) bool { return s.repeat[1] == 0 }); len(shards) > 0 {
		repeat := slices.MinFunc(shards, func(a, b shard) int { return cmp.Compare(a.repeat[1], b.repeat[1]) }).repeat
		t.Repeat = &[2]column.Pick{t.position(repeat[0]), t.position(repeat[1])}
	}
	return nil
}

func (s *shard) addRun(r *Run) {
	var rows, homes [pass]uint32
	groups, slots := s.groups, s.slots
	for start := 0; start < len(r.Hashes); start += pass {
		hashes := r.Hashes[start:min(start+pass, len(r.Hashes))]
		n := s.choose(hashes, &rows, &homes)
		warm(groups, slots, homes[:n])
		for i, g := range homes[:n] {
			row, hash, word := uint32(start)+rows[i], hashes[rows[i]], groups[g]
			if !r.CanMatch(int(row)) {
				continue
			}
			if free := zeroLanes(word); free != 0 && tagged(word, hash) == 0 { // the usual case
				lane := firstLane(free)
				groups[g], slots[int(g)*lanes+lane] = word|tagOf(hash)<<(8*lane), r.first+row
			} else {
				s.add(r, row)
			}
		}
	}
}

// choose lists the hashes that belong to the shard, and their groups.
func (s *shard) choose(hashes []uint64, rows, homes *[pass]uint32) int {
	n, groups, low, width := uint64(0), len(s.groups), uint32(s.low), uint64(s.high-s.low)
	for i, hash := range hashes {
		g := uint32(groupOf(hash, groups))
		rows[n%pass], homes[n%pass] = uint32(i), g
		n += (uint64(g-low) - width) >> 63
	}
	return int(n)
}

// warm loads groups and their slots in a loop without a branch, so that the cache
// misses overlap.
//
//go:noinline
func warm(groups []uint64, slots []entry, homes []uint32) (sum uint64) {
	for _, g := range homes {
		sum += groups[g] + uint64(slots[int(g)*lanes+2])
	}
	return sum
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
		if old, at := s.rowOf(*kept); bytes.Compare(r.Ranks.key(int(row)), old.Ranks.key(int(at))) >= 0 {
			*kept, e = e, *kept
		}
	}
	s.dropped = append(s.dropped, s.position(e))
}
