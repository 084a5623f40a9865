package keys

import (
	"bytes"
	"encoding/binary"
	"math/bits"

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

// Table maps keys to source positions. After the last Add it can be probed from
// many goroutines.
//
// Slots come in groups of seven, and each group has one word: a byte of hash
// for each slot in use, then eight bits that tell which hashes have overflowed
// to the next group. At two bytes a key these words stay in cache and act as a
// Bloom filter, so that a miss rarely touches a slot, and a hit touches one.
type Table struct {
	policy Policy
	groups []uint64
	slots  []slot
	used   int

	// arena has a record for each key that its hash does not identify: the hash,
	// a 32-bit length and the bytes.
	arena []byte
	links []link   // under All
	ranks []extent // under Highest, by slot
	held  []byte   // the bytes of ranks

	// Dropped lists the positions that lost to another of the same key. The
	// caller may empty it between calls to Add.
	Dropped []column.Pick
	// Repeat is, under Refuse, the first position whose key was already there,
	// after that of the earlier row.
	Repeat *[2]column.Pick
}

type slot struct {
	word uint64 // the hash, or where the key's record is in the arena
	// position, if its chunk is linked, is the index of a link.
	position column.Pick
}

// link is one of several positions of a key, and then the rest of them.
type link struct{ position, rest column.Pick }

type extent struct{ start, end int }

const (
	lanes        = 7
	keysPerGroup = 4 // when the table is sized; it grows at one more
	recordHeader = 12
	linked       = 1<<32 - 1

	lowBits  = 0x0001010101010101
	highBits = 0x0080808080808080
)

// BytesPerKey is what a Table needs for a key, apart from the key's own bytes.
const BytesPerKey = 48

// NewTable returns a table with room for n keys of keyBytes in all. It grows if
// it must.
func NewTable(policy Policy, n int, keyBytes int64) *Table {
	t := &Table{policy: policy}
	// A small table is made sparse, so that hardly any miss passes its words.
	t.allocate(max(n/keysPerGroup, min(4*n, 8192)) + 1)
	if keyBytes > 0 {
		t.arena = make([]byte, 0, keyBytes+int64(n)*recordHeader)
	}
	return t
}

func (t *Table) allocate(groups int) {
	t.groups, t.slots = make([]uint64, groups), make([]slot, groups*lanes)
	if t.policy == Highest {
		t.ranks = make([]extent, len(t.slots))
	}
}

// Size is the bytes that the table's keys take.
func (t *Table) Size() int64 {
	return int64((t.used+len(t.links))*BytesPerKey + len(t.arena) + len(t.held))
}

// A hash's high half picks its group, its low byte is its tag, and the three
// bits above that are its overflow bit.

func groupOf(hash uint64, groups int) int { return int(hash >> 32 * uint64(groups) >> 32) }
func tagOf(hash uint64) uint64            { return max(hash&0xff, 1) }
func overflowBit(hash uint64) uint64      { return 1 << (56 + hash>>8&7) }

// zeroLanes marks the zero bytes among a word's tags. Only the lowest mark is
// sure: a byte of 1 above it is marked too.
func zeroLanes(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// signs marks the lanes that may hold a hash, or else whether it may have
// overflowed. It is zero for a hash that is surely absent.
func signs(word, hash uint64) uint64 {
	return zeroLanes(word^tagOf(hash)*lowBits) | word&overflowBit(hash)
}

func (t *Table) holds(s *slot, b *Batch, i int) bool {
	if b.Offsets == nil {
		return s.word == b.Hashes[i]
	}
	record := t.arena[s.word:]
	return binary.LittleEndian.Uint64(record) == b.Hashes[i] &&
		bytes.Equal(record[recordHeader:][:binary.LittleEndian.Uint32(record[8:])], b.key(i))
}

// find returns the slot of row i's key, or -1.
func (t *Table) find(b *Batch, i int) int {
	hash := b.Hashes[i]
	g := groupOf(hash, len(t.groups))
	for range t.groups {
		word := t.groups[g]
		for marks := zeroLanes(word ^ tagOf(hash)*lowBits); marks != 0; marks &= marks - 1 {
			shift := bits.TrailingZeros64(marks) &^ 7
			if at := g*lanes + shift/8; word>>shift&0xff != 0 && t.holds(&t.slots[at], b, i) {
				return at
			}
		}
		if word&overflowBit(hash) == 0 {
			break
		}
		if g++; g == len(t.groups) {
			g = 0
		}
	}
	return -1
}

// claim takes a free slot for a hash.
func (t *Table) claim(hash uint64) int {
	for g := groupOf(hash, len(t.groups)); ; g = (g + 1) % len(t.groups) {
		if free := zeroLanes(t.groups[g]); free != 0 {
			shift := bits.TrailingZeros64(free) &^ 7
			t.groups[g] |= tagOf(hash) << shift
			return g*lanes + shift/8
		}
		t.groups[g] |= overflowBit(hash)
	}
}

// Add adds keys, which must come in source order. Row i is at positions[i], or,
// if there are none, row i of the given block. Only Highest needs ranks.
func (t *Table) Add(b *Batch, block uint32, positions []column.Pick, ranks arrow.Array) {
	var ranked Batch
	if t.policy == Highest {
		ranked.Offsets, ranked.Bytes = column.Offsets[int32](ranks.Data()), column.Bytes(ranks.Data())
	}
	for i, hash := range b.Hashes {
		if i%pass == 0 {
			t.makeRoom(b.Hashes[i:min(i+pass, len(b.Hashes))], b.Offsets == nil)
		}
		if !b.CanMatch(i) {
			continue
		}
		s := slot{hash, column.Pick{Chunk: block, Row: uint32(i)}}
		if positions != nil {
			s.position = positions[i]
		}
		g := groupOf(hash, len(t.groups))
		word := t.groups[g]
		var at int
		if free := zeroLanes(word); free != 0 && signs(word, hash) == 0 { // the usual case
			shift := bits.TrailingZeros64(free) &^ 7
			t.groups[g], at = word|tagOf(hash)<<shift, g*lanes+shift/8
		} else if at = t.find(b, i); at >= 0 {
			t.resolve(at, s.position, &ranked, i)
			continue
		} else {
			at = t.claim(hash)
		}
		if b.Offsets != nil {
			s.word = uint64(len(t.arena))
			t.arena = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(t.arena, hash), uint32(len(b.key(i))))
			t.arena = append(t.arena, b.key(i)...)
		}
		if t.slots[at], t.used = s, t.used+1; t.policy == Highest {
			t.ranks[at] = t.hold(extent{}, ranked.key(i))
		}
	}
}

// makeRoom prepares the table for some hashes. It loads their groups and their
// likely slots in loops without a branch, so that the cache misses overlap.
//
//go:noinline
func (t *Table) makeRoom(hashes []uint64, exact bool) (warm uint64) {
	for t.used+len(hashes) > (keysPerGroup+1)*len(t.groups) {
		t.grow(exact)
	}
	var words [pass]uint64
	var places [pass]int
	for i, hash := range hashes {
		words[i] = t.groups[groupOf(hash, len(t.groups))]
	}
	for i, hash := range hashes {
		places[i] = groupOf(hash, len(t.groups))*lanes + bits.TrailingZeros64(zeroLanes(words[i]))/8%8
	}
	for _, at := range places[:len(hashes)] {
		warm += t.slots[at].word
	}
	return warm
}

// resolve settles a repeat of the key in a slot.
func (t *Table) resolve(at int, position column.Pick, ranked *Batch, i int) {
	kept := &t.slots[at].position
	switch t.policy {
	case Refuse:
		if t.Repeat == nil {
			t.Repeat = &[2]column.Pick{*kept, position}
		}
		return
	case All:
		t.links = append(t.links, link{position, *kept})
		*kept = column.Pick{Chunk: linked, Row: uint32(len(t.links) - 1)}
		return
	case Last:
		*kept, position = position, *kept
	case Highest:
		if old := t.ranks[at]; bytes.Compare(ranked.key(i), t.held[old.start:old.end]) >= 0 {
			t.ranks[at] = t.hold(old, ranked.key(i))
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

func (t *Table) grow(exact bool) {
	groups, slots, ranks := t.groups, t.slots, t.ranks
	t.allocate(2 * len(groups))
	for from, s := range slots {
		if groups[from/lanes]>>(from%lanes*8)&0xff == 0 {
			continue
		}
		hash := s.word
		if !exact {
			hash = binary.LittleEndian.Uint64(t.arena[s.word:])
		}
		to := t.claim(hash)
		if t.slots[to] = s; ranks != nil {
			t.ranks[to] = ranks[from]
		}
	}
}
