package keys

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/column"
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

// Table maps keys to source positions. Once sealed it can be probed from many
// goroutines.
//
// It is open addressing over one word a slot: the hash's low half, then the
// number of an entry plus one. Probes first meet a Bloom filter, which is small
// enough to stay in cache, so that a miss rarely touches the slots. Both Add and
// Probe work in passes over a few hundred keys, with no branch in the passes
// that wait for memory, so that the cache misses overlap.
type Table struct {
	policy  Policy
	slots   []uint64
	entries []entry
	filter  []uint64

	ends  []int // of each entry's key in arena, when hashes are not exact
	arena []byte
	next  []uint32 // under All: another entry of the same key, plus one
	ranks []extent // under Highest
	held  []byte   // the bytes of ranks

	// Dropped lists the positions that lost to another of the same key. The
	// caller may empty it between calls to Add.
	Dropped []column.Pick
	// Repeat is, under Refuse, the first position whose key was already there,
	// after that of the earlier row.
	Repeat *[2]column.Pick

	warm uint64 // keeps the loads that fill the cache from being optimised away
}

type entry struct {
	hash     uint64
	position column.Pick
}

type extent struct{ start, end int }

const pass = 512

// BytesPerKey is what a Table needs for a key, apart from the key's own bytes.
const BytesPerKey = 48

// NewTable returns a table with room for n keys of keyBytes in all. It grows if
// it must.
func NewTable(policy Policy, n int, keyBytes int64) *Table {
	t := &Table{policy: policy, slots: make([]uint64, 2*n+2*pass), entries: make([]entry, 0, n)}
	if keyBytes > 0 {
		t.ends, t.arena = make([]int, 0, n), make([]byte, 0, keyBytes)
	}
	return t
}

// Size is the bytes that the table's keys take.
func (t *Table) Size() int64 { return int64(len(t.entries)*BytesPerKey + len(t.arena) + len(t.held)) }

func scale(hash uint64, n int) int { return int(hash >> 32 * uint64(n) >> 32) }

func (t *Table) key(e int) []byte {
	if e == 0 {
		return t.arena[:t.ends[0]]
	}
	return t.arena[t.ends[e-1]:t.ends[e]]
}

// find returns the entry of row i's key and its slot, or -1 and a free slot.
func (t *Table) find(b *Batch, i int) (e, slot int) {
	hash := b.Hashes[i]
	for slot = scale(hash, len(t.slots)); ; slot++ {
		if slot == len(t.slots) {
			slot = 0
		}
		s := t.slots[slot]
		if s == 0 {
			return -1, slot
		}
		if uint32(s>>32) != uint32(hash) {
			continue
		}
		if e = int(uint32(s)) - 1; t.entries[e].hash == hash && (b.Offsets == nil || bytes.Equal(t.key(e), b.key(i))) {
			return e, slot
		}
	}
}

// Add adds keys, which must come in source order. Row i is at positions[i], or,
// if there are none, row i of the given block. Only Highest needs ranks.
func (t *Table) Add(b *Batch, block uint32, positions []column.Pick, ranks arrow.Array) {
	var ranked Batch
	if t.policy == Highest {
		ranked.Offsets, ranked.Bytes = column.Offsets[int32](ranks.Data()), column.Bytes(ranks.Data())
	}
	for start := 0; start < len(b.Hashes); start += pass {
		end := min(start+pass, len(b.Hashes))
		if 4*(len(t.entries)+pass) > 3*len(t.slots) {
			t.grow()
		}
		slots, warm := t.slots, uint64(0)
		for _, hash := range b.Hashes[start:end] {
			warm += slots[scale(hash, len(slots))]
		}
		t.warm += warm
		for i := start; i < end; i++ {
			if !b.CanMatch(i) {
				continue
			}
			position := column.Pick{Chunk: block, Row: uint32(i)}
			if positions != nil {
				position = positions[i]
			}
			e, slot := t.find(b, i)
			if e >= 0 && t.policy != All {
				t.resolve(e, position, &ranked, i)
				continue
			}
			t.entries = append(t.entries, entry{b.Hashes[i], position})
			slots[slot] = b.Hashes[i]<<32 | uint64(len(t.entries))
			if b.Offsets != nil {
				t.arena = append(t.arena, b.key(i)...)
				t.ends = append(t.ends, len(t.arena))
			}
			switch t.policy {
			case All:
				t.next = append(t.next, uint32(e+1))
			case Highest:
				t.ranks = append(t.ranks, t.hold(extent{}, ranked.key(i)))
			}
		}
	}
}

// resolve settles a repeat of entry e's key.
func (t *Table) resolve(e int, position column.Pick, ranked *Batch, i int) {
	kept := &t.entries[e].position
	switch t.policy {
	case Refuse:
		if t.Repeat == nil {
			t.Repeat = &[2]column.Pick{*kept, position}
		}
		return
	case Last:
		*kept, position = position, *kept
	case Highest:
		if old := t.ranks[e]; bytes.Compare(ranked.key(i), t.held[old.start:old.end]) >= 0 {
			t.ranks[e] = t.hold(old, ranked.key(i))
			*kept, position = position, *kept
		}
	}
	t.Dropped = append(t.Dropped, position)
}

// hold stores a rank, over the old one if it fits.
func (t *Table) hold(old extent, rank []byte) extent {
	if len(rank) <= old.end-old.start {
		return extent{old.start, old.start + copy(t.held[old.start:], rank)}
	}
	t.held = append(t.held, rank...)
	return extent{len(t.held) - len(rank), len(t.held)}
}

func (t *Table) grow() {
	slots := make([]uint64, 2*len(t.slots))
	for _, s := range t.slots {
		if s == 0 {
			continue
		}
		slot := scale(t.entries[uint32(s)-1].hash, len(slots))
		for slots[slot] != 0 {
			slot = (slot + 1) % len(slots)
		}
		slots[slot] = s
	}
	t.slots = slots
}

// Seal builds the filter. No key may be added after it.
func (t *Table) Seal() {
	const keysPerWord = 5
	t.filter = make([]uint64, max(len(t.entries)/keysPerWord, 2048))
	for _, e := range t.entries {
		h := e.hash
		t.filter[scale(h, len(t.filter))] |= 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
	}
}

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
	for start < len(b.Hashes) {
		n := 0
		for n < pass && start < len(b.Hashes) {
			end := min(start+pass, len(b.Hashes))
			n += sift(t.filter, b.Hashes[start:end], uint32(start), (*[pass]uint32)(rows[n:]))
			start = end
		}
		t.prefetch(b, rows[:n])
		for _, row := range rows[:n] {
			e, _ := t.find(b, int(row))
			if e < 0 || !b.CanMatch(int(row)) {
				continue
			}
			hits = append(hits, Hit{row, t.entries[e].position})
			for t.next != nil && t.next[e] != 0 {
				e = int(t.next[e]) - 1
				hits = append(hits, Hit{row, t.entries[e].position})
			}
			if len(hits) > limit {
				return hits, int(row) + 1
			}
		}
	}
	return hits, start
}

// sift writes to rows the numbers, counted from first, of the hashes that pass
// the filter, and returns how many there are.
func sift(filter, hashes []uint64, first uint32, rows *[pass]uint32) int {
	n := uint64(0)
	for i, h := range hashes {
		w := filter[scale(h, len(filter))]
		rows[n%pass] = first + uint32(i)
		n += w >> (h & 63) & (w >> (h >> 6 & 63)) & (w >> (h >> 12 & 63)) & (w >> (h >> 18 & 63)) & 1
	}
	return int(n)
}

// prefetch pulls into cache what find will most likely read for rows.
//
//go:noinline
func (t *Table) prefetch(b *Batch, rows []uint32) (warm uint64) {
	if len(t.entries) == 0 {
		return 0
	}
	var first [2 * pass]uint32
	for i, row := range rows {
		first[i] = max(uint32(t.slots[scale(b.Hashes[row], len(t.slots))]), 1) - 1
	}
	for _, e := range first[:len(rows)] {
		warm += t.entries[e].hash
	}
	if len(t.arena) > 0 {
		for _, e := range first[:len(rows)] {
			warm += uint64(t.arena[max(t.ends[e], 1)-1])
		}
	}
	return warm
}
