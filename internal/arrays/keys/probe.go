package keys

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// blockKeys is how many keys go through one step together. The steps that wait for
// memory are short loops without a branch, and store nothing at a place that
// depends on what they load, so that their cache misses overlap.
const blockKeys = 512

// Hit says that a probed row has the key of a source position.
type Hit struct {
	Row      uint32
	Position column.Pick
}

// candidates are probed rows that the groups' words do not rule out.
type candidates struct {
	rows [2 * blockKeys]uint32
	// For each candidate, slots has the first slot whose tag matches, entries the entry in
	// that slot, and hashes that entry's full hash.
	slots   [2 * blockKeys]int
	entries [2 * blockKeys]entry
	hashes  [2 * blockKeys]uint64
	at      [2 * blockKeys]*uint64
}

// SeenKeys remembers which of a Table's repeated keys have been hit.
type SeenKeys struct{ bits []byte }

// first says whether a key, given by its last entry, is hit for the first time.
func (m *SeenKeys) first(t *Table, e entry) bool {
	if m.bits == nil {
		m.bits = make([]byte, len(t.earlier)/8+1)
	}
	fresh := !bitutil.BitIsSet(m.bits, int(e))
	bitutil.SetBit(m.bits, int(e))
	return fresh
}

// Cursor is how far the probing of a batch has come. The zero value is its start.
type Cursor struct {
	// Row is the first whose hits are not all reported.
	Row int
	// rest, unless it is zero, is the entry with which that row's hits go on.
	rest entry
}

// Probe looks up the rows of b from a cursor on, and appends their hits in row order. It
// stops as soon as there are more hits than limit, which may be among those of one row.
//
// A key may have many source rows. If seen is not nil, the first probed row with such a
// key hits all of them, and each later one hits only one. The caller must then not
// discard any row's hits.
func (t *Table) Probe(b *Batch, from Cursor, hits []Hit, limit int, seen *SeenKeys) ([]Hit, Cursor) {
	if from.rest != 0 {
		return t.addCopies(hits, from, limit)
	}
	var c candidates
	start := from.Row
	for start < len(b.Hashes) && len(t.runs) > 1 {
		n := 0
		for n < blockKeys && start < len(b.Hashes) {
			end := min(start+blockKeys, len(b.Hashes))
			n = t.addCandidates(b.Hashes[start:end], uint32(start), &c, n)
			start = end
		}
		t.loadCandidates(b, &c, n)
		for i, row := range c.rows[:n] {
			e := c.entries[i]
			r, at := t.rowOf(e)
			if c.hashes[i] != b.Hashes[row] || e == 0 || b.Offsets != nil && !bytes.Equal(r.Key(int(at)), b.Key(int(row))) {
				e = t.find(b, int(row))
				if e == 0 {
					continue
				}
				r, at = t.rowOf(e)
			}
			if !b.CanMatch(int(row)) {
				continue
			}
			hits = append(hits, Hit{row, r.position(at)})
			if t.earlier != nil && t.earlier[e] != 0 && (seen == nil || seen.first(t, e)) {
				var next Cursor
				hits, next = t.addCopies(hits, Cursor{int(row), t.earlier[e]}, limit)
				if next.rest != 0 {
					return hits, next
				}
			}
			if len(hits) > limit {
				return hits, Cursor{Row: int(row) + 1}
			}
		}
	}
	return hits, Cursor{Row: len(b.Hashes)}
}

// addCopies appends the remaining hits of a row, until there are more than limit.
func (t *Table) addCopies(hits []Hit, at Cursor, limit int) ([]Hit, Cursor) {
	for ; at.rest != 0; at.rest = t.earlier[at.rest] {
		if len(hits) > limit {
			return hits, at
		}
		hits = append(hits, Hit{uint32(at.Row), t.position(at.rest)})
	}
	return hits, Cursor{Row: at.Row + 1}
}

// addCandidates adds to the n candidates those of some hashes, whose rows are counted from
// first, and returns how many there are then.
func (t *Table) addCandidates(hashes []uint64, first uint32, c *candidates, n int) int {
	var passed [blockKeys / 8]byte
	groups := t.groups
	screen(groups, hashes, &passed)
	for at := 0; at < len(hashes); at += 64 {
		for some := binary.LittleEndian.Uint64(passed[at/8:]); some != 0; some &= some - 1 {
			i := at + bits.TrailingZeros64(some)
			hash := hashes[i]
			g := groupOf(hash, len(groups))
			marks := tagged(groups[g], hash)
			for ; marks == 0 && groups[g]&overflowBit(hash) != 0; marks = tagged(groups[g], hash) {
				g = t.after(g)
			}
			if marks != 0 {
				c.rows[n], c.slots[n] = first+uint32(i), g*lanes+firstLane(marks)
				n++
			}
		}
	}
	return n
}

// screenGo sets the bit of each hash whose group has its tag or its overflow bit.
func screenGo(groups, hashes []uint64, passed *[blockKeys / 8]byte) {
	var words [blockKeys]uint64
	for i, hash := range hashes {
		words[i%blockKeys] = groups[groupOf(hash, len(groups))]
	}
	for i, hash := range hashes {
		word := words[i%blockKeys]
		marks := tagged(word, hash) | word&overflowBit(hash)
		passed[i%blockKeys/8] |= byte((marks|-marks)>>63) << (i % 8)
	}
}

// loadCandidates loads the entries and hashes of the first n candidates, and brings the
// first bytes of their keys into cache. Its result means nothing: it only keeps the
// compiler from dropping those loads.
//
//go:noinline
func (t *Table) loadCandidates(b *Batch, c *candidates, n int) (touched int32) {
	slots, entries := t.slots, c.entries[:n]
	for i, at := range c.slots[:n] {
		entries[i] = slots[at]
	}
	for i, e := range entries {
		r, row := t.rowOf(e)
		c.at[i%len(c.at)] = &r.Hashes[row]
	}
	for i, at := range c.at[:n] {
		c.hashes[i] = *at
	}
	if b.Offsets == nil {
		return 0
	}
	var starts [2 * blockKeys]int32
	for i, e := range entries {
		if r, row := t.rowOf(e); e != 0 {
			starts[i] = r.Offsets[row]
		}
	}
	for i, e := range entries {
		if r, _ := t.rowOf(e); int(starts[i]) < len(r.Bytes) {
			touched += int32(r.Bytes[starts[i]])
		}
	}
	return touched
}

// find returns the entry of row i's key.
func (t *Table) find(b *Batch, i int) entry {
	hash := b.Hashes[i]
	for g := groupOf(hash, len(t.groups)); ; g = t.after(g) { // it ends, since only full groups overflow
		if slot := t.search(g, b, i); slot != nil {
			return *slot
		}
		if t.groups[g]&overflowBit(hash) == 0 {
			return 0
		}
	}
}
