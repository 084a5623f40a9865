package keys

import (
	"math/bits"

	"github.com/lakegraft/graft/internal/column"
)

// pass is how many keys go through one step together. The steps that wait for
// memory have no branch, so that their cache misses overlap.
const pass = 512

// Hit says that a probed row has the key of a source position.
type Hit struct {
	Row      uint32
	Position column.Pick
}

// Probe looks up the rows of b from start on, and appends their hits in row
// order. It stops after the row that takes the hits past limit, and returns the
// next row to probe.
func (t *Table) Probe(b *Batch, start int, hits []Hit, limit int) ([]Hit, int) {
	var rows [2 * pass]uint32
	var first [2 * pass]slot
	var tagged [2 * pass]bool
	for start < len(b.Hashes) && t.used > 0 {
		n := 0
		for n < pass && start < len(b.Hashes) {
			end := min(start+pass, len(b.Hashes))
			n += sift(t.groups, b.Hashes[start:end], uint32(start), (*[pass]uint32)(rows[n:]))
			start = end
		}
		t.fetch(b, rows[:n], &first, &tagged)
		for i, row := range rows[:n] {
			s := &first[i]
			if !tagged[i] || !t.holds(s, b, int(row)) {
				at := t.find(b, int(row))
				if at < 0 {
					continue
				}
				s = &t.slots[at]
			}
			if !b.CanMatch(int(row)) {
				continue
			}
			position := s.position
			for ; position.Chunk == linked; position = t.links[position.Row].rest {
				hits = append(hits, Hit{row, t.links[position.Row].position})
			}
			if hits = append(hits, Hit{row, position}); len(hits) > limit {
				return hits, int(row) + 1
			}
		}
	}
	return hits, len(b.Hashes)
}

// siftGo writes to rows the numbers, counted from first, of the hashes that the
// words of their groups do not rule out, and returns how many there are.
func siftGo(groups, hashes []uint64, first uint32, rows *[pass]uint32) int {
	n := uint64(0)
	for i, hash := range hashes {
		marks := signs(groups[groupOf(hash, len(groups))], hash)
		rows[n%pass] = first + uint32(i)
		n += (marks | -marks) >> 63
	}
	return int(n)
}

// fetch copies, for each row, the first slot that has its tag, and says in
// tagged whether there is one.
//
//go:noinline
func (t *Table) fetch(b *Batch, rows []uint32, first *[2 * pass]slot, tagged *[2 * pass]bool) (warm byte) {
	var places [2 * pass]int
	for i, row := range rows {
		hash := b.Hashes[row]
		g := groupOf(hash, len(t.groups))
		marks := zeroLanes(t.groups[g] ^ tagOf(hash)*lowBits)
		places[i], tagged[i] = g*lanes+bits.TrailingZeros64(marks)/8%8, marks != 0
	}
	for i, at := range places[:len(rows)] {
		first[i] = t.slots[at]
	}
	if b.Offsets != nil {
		for _, s := range first[:len(rows)] {
			warm += t.arena[s.word] + t.arena[min(int(s.word)+40, len(t.arena)-1)]
		}
	}
	return warm
}
