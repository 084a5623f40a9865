package text

import (
	"encoding/binary"
	"math"
	"slices"
)

// Cell is the place of a field in a window of a delimited file, without its quotes.
type Cell struct {
	Start, End uint16
	Quoted     bool
	Escaped    bool // it has doubled quotes
}

// Cells is one column of some rows: every Stride-th of All, from the first on.
type Cells struct {
	Text   []byte
	All    []Cell
	Stride int
	// Plain marks the first bytes of the cells that stand for themselves.
	Plain *[256]bool
}

// AppendCells adds cells as long as each is NULL for being empty, or is plain and has the common
// spelling, and returns how many that were. Such values cannot fail, and tell a Context nothing.
func (b *Builder) AppendCells(c Cells) int {
	first := b.rows
	for at := 0; at < len(c.All); at += c.Stride {
		switch {
		case b.copies:
			at = b.copyCells(c, at)
		case b.common.kind != uncommon:
			at = b.parseCells(c, at)
		}
		if at >= len(c.All) || c.All[at].Quoted || c.All[at].Start != c.All[at].End {
			break
		}
		b.AppendNull()
	}
	return b.rows - first
}

// copyCells adds the plain cells from an index on, and returns the index at which it stops.
func (b *Builder) copyCells(c Cells, at int) int {
	if len(b.data)+len(c.Text) > math.MaxInt32 {
		return at
	}
	data, offsets := b.data, b.offsets
	for ; at < len(c.All); at += c.Stride {
		cell := c.All[at]
		if cell.Escaped || cell.Start == cell.End || !c.Plain[c.Text[cell.Start]] {
			break
		}
		data = append(data, c.Text[cell.Start:cell.End]...)
		offsets = append(offsets, int32(len(data)))
	}
	b.rows += len(offsets) - len(b.offsets)
	b.data, b.offsets = data, offsets
	return at
}

// parseCells is copyCells for a type that has a common spelling.
func (b *Builder) parseCells(c Cells, at int) int {
	const widest = 16
	data, rows := b.data, 0
	for ; at < len(c.All); at += c.Stride {
		cell := c.All[at]
		// With the text that follows, the last digits too can be read as a whole word.
		rest := c.Text[cell.Start:]
		value, length := b.common.read(rest, &b.style)
		if length == 0 || length != int(cell.End-cell.Start) || !c.Plain[rest[0]] {
			break
		}
		data = slices.Grow(data, widest)
		room := data[len(data) : len(data)+widest]
		binary.LittleEndian.PutUint64(room, value)
		binary.LittleEndian.PutUint64(room[8:], uint64(int64(value)>>63)) // a decimal's upper half
		data = data[:len(data)+b.width]
		rows++
	}
	b.data = data
	b.rows += rows
	return at
}
