package keys

import (
	"bytes"
	"math/bits"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Run is a batch of source keys, and where their rows are.
type Run struct {
	Batch
	// Row i is at Positions[i] or, if there are none, is row i of Block.
	Block     uint32
	Positions []column.Pick
	// Ranks is needed only under Highest.
	Ranks Batch

	first entry
}

func (r *Run) position(row uint32) column.Pick {
	if r.Positions != nil {
		return r.Positions[row]
	}
	return column.Pick{Chunk: r.Block, Row: row}
}

// Take appends a row of another run, which must be one that can match.
func (r *Run) Take(from *Run, row int) {
	r.Append(&from.Batch, row)
	r.Positions = append(r.Positions, from.position(uint32(row)))
	if from.Ranks.Offsets != nil {
		r.Ranks.Append(&from.Ranks, row)
	}
}

// Size bounds the bytes that the run takes in a Table.
func (r *Run) Size() int64 {
	return int64(len(r.Hashes)*BytesPerKey + len(r.Bytes) + len(r.Ranks.Bytes))
}

// entry numbers the rows of a table's runs. Zero is no row.
type entry = uint32

// Table maps keys to source positions. It can be probed from many goroutines.
//
// It copies no key: a slot holds the number of a row in its runs. Slots come in
// groups of seven, and each group has one word: a byte of hash for each slot in
// use, then eight bits that tell which hashes have overflowed to the next group.
// These words, of two bytes a key, act as a Bloom filter, so that a miss rarely
// touches a slot.
type Table struct {
	groups []uint64
	slots  []entry
	runs   []Run
	rows   int64
	// runAt[e/stride] is the run that holds entry e. Each run starts at a multiple of
	// stride.
	runAt []uint32
	// earlier has, under All, the entry before each one with the same key. It is
	// nil if no key repeats.
	earlier []entry

	// Dropped lists the positions that lost to another of the same key, in no order.
	Dropped []column.Pick
	// Repeat is set under Refuse if a key repeats. It has the position of the row that first
	// had the key, and then that of the earliest repeat.
	Repeat *[2]column.Pick
}

const (
	lanes        = 7
	keysPerGroup = 4
	stride       = 1024

	lowBits  = 0x0001010101010101
	highBits = 0x0080808080808080
)

// BytesPerKey bounds what a Table and its runs need for a key, apart from the
// key's own bytes.
const BytesPerKey = 48

// A hash's high half picks its group, its low byte is its tag, and the three
// bits above that are its overflow bit.

func groupOf(hash uint64, groups int) int { return int(hash >> 32 * uint64(groups) >> 32) }
func tagOf(hash uint64) uint64            { return max(hash&0xff, 1) }
func overflowBit(hash uint64) uint64      { return 1 << (56 + hash>>8&7) }

// zeroLanes marks the zero bytes among a word's tags. Only the lowest mark is
// sure: a byte of 1 above it is marked too.
func zeroLanes(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// tagged marks the lanes of a word that may hold a hash.
func tagged(word, hash uint64) uint64 { return zeroLanes(word ^ tagOf(hash)*lowBits) }

func firstLane(marks uint64) int { return bits.TrailingZeros64(marks) / 8 % 8 }

// Rows is the number of rows in the table's runs.
func (t *Table) Rows() int64 { return t.rows }

// Repeats says whether some key has several entries.
func (t *Table) Repeats() bool { return t.earlier != nil }

func (t *Table) rowOf(e entry) (*Run, uint32) {
	r := &t.runs[t.runAt[e/stride]]
	return r, e - r.first
}

func (t *Table) position(e entry) column.Pick {
	r, row := t.rowOf(e)
	return r.position(row)
}

// search returns the slot of group g that has row i's key, or nil.
func (t *Table) search(g int, b *Batch, i int) *entry {
	hash := b.Hashes[i]
	for marks := tagged(t.groups[g], hash); marks != 0; marks &= marks - 1 {
		slot := &t.slots[g*lanes+firstLane(marks)]
		if r, row := t.rowOf(*slot); *slot != 0 && r.Hashes[row] == hash && (b.Offsets == nil || bytes.Equal(r.Key(int(row)), b.Key(i))) {
			return slot
		}
	}
	return nil
}

func (t *Table) after(g int) int {
	g++
	if g == len(t.groups) {
		return 0
	}
	return g
}

// Kept returns copies of the runs without the rows that lost to another. It is
// not for a table under All.
func (t *Table) Kept() (runs []Run) {
	kept := make([]bool, len(t.runAt)*stride)
	for _, e := range t.slots {
		kept[e] = true
	}
	for _, from := range t.runs[1:] {
		var to Run
		for row, keep := range kept[from.first:][:len(from.Hashes)] {
			if keep {
				to.Take(&from, row)
			}
		}
		if to.Hashes != nil {
			runs = append(runs, to)
		}
	}
	return runs
}
