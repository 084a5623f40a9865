package decode

import (
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Locator finds the column that holds a field of a fragment. It reports false
// for a field that no file holds or that has no column of its own.
type Locator func(fieldID int32) (f *file.Reader, column int, ok bool)

// Column reads one top-level field of a fragment. It is for one goroutine.
//
// A read that would overflow 32-bit offsets fails with column.ErrTooLarge, and
// may be repeated with fewer rows.
type Column struct {
	// Limit, if above zero, does the same to a read of several rows that would decode
	// more bytes than this for one leaf.
	Limit int

	field  *schema.Field
	root   *node
	locate Locator
	rows   int64
	bytes  int64
	next   int64 // the row after the last range read
	chosen []span
	picks  []column.Pick
}

// NewColumn prepares to read a field from a fragment of so many physical rows.
// Parts of the field that no file holds read as NULL, and a blob reads as its
// descriptor (see schema.Field.Stored). It does no I/O.
func NewColumn(field *schema.Field, rows int64, locate Locator) (*Column, error) {
	stored, err := storedForm(field, locate)
	if err != nil {
		return nil, err
	}
	root, err := newNode(stored, nil, rows, locate)
	if err != nil {
		return nil, err
	}
	return &Column{field: field, root: root, locate: locate, rows: rows, bytes: root.storedBytes(), next: -1}, nil
}

// StoredBytes returns the size of the field's pages, which do not hold the bytes
// of blobs. Decoded values may be larger.
func (c *Column) StoredBytes() int64 { return c.bytes }

// Read returns n rows from start. Consecutive calls read ahead.
func (c *Column) Read(start int64, n int) (arrow.Array, error) { return c.readRange(start, n, false) }

// Borrow is Read without the allocation of buffers: the result is valid only
// until the next call on c.
func (c *Column) Borrow(start int64, n int) (arrow.Array, error) { return c.readRange(start, n, true) }

func (c *Column) readRange(start int64, n int, borrow bool) (arrow.Array, error) {
	if start < 0 || n < 0 || int64(n) > c.rows-start {
		return nil, fmt.Errorf("read of %d rows from row %d of %d", n, start, c.rows)
	}
	c.chosen = addSpan(c.chosen[:0], int(start), int(start)+n)
	sequential := start == c.next
	c.next = start + int64(n)
	return c.read(n, sequential, borrow)
}

// Take returns the rows at the offsets, which must ascend and may repeat.
func (c *Column) Take(offsets []uint32) (arrow.Array, error) {
	if len(offsets) == 0 {
		return c.Read(0, 0)
	}
	first, last := offsets[0], offsets[len(offsets)-1]
	if !slices.IsSorted(offsets) || int64(last) >= c.rows {
		return nil, fmt.Errorf("fetch of rows %d to %d of %d is out of order or out of range", first, last, c.rows)
	}
	covered := int(last-first) + 1
	if v := c.root.values; v.kind == kindFixed && v.width <= 16 && covered > len(offsets) && covered <= denseTake*len(offsets) {
		return c.takeDense(offsets)
	}
	c.chosen = append(c.chosen[:0], span{int(first), int(first) + 1})
	for _, offset := range offsets[1:] {
		if end := &c.chosen[len(c.chosen)-1].hi; int(offset) <= *end {
			*end = int(offset) + 1
		} else {
			c.chosen = append(c.chosen, span{int(offset), int(offset) + 1})
		}
	}
	distinct := total(c.chosen)
	values, err := c.read(distinct, false, false)
	if err != nil || distinct == len(offsets) {
		return values, err
	}
	picks := make([]uint32, len(offsets))
	for i := 1; i < len(picks); i++ {
		picks[i] = picks[i-1] + min(offsets[i]-offsets[i-1], 1)
	}
	return column.Take(values, picks)
}

// denseTake is the sparsest selection, as one row in so many, for which it is
// quicker to decode all small values and pick from them than to track spans.
const denseTake = 12

// takeDense decodes a stretch of rows at a time, so that they stay in cache.
func (c *Column) takeDense(offsets []uint32) (arrow.Array, error) {
	const stretch = 16 << 10
	var parts []arrow.Array
	for len(offsets) > 0 {
		first := offsets[0]
		n := sort.Search(len(offsets), func(i int) bool { return offsets[i]-first >= stretch })
		covered := int(offsets[n-1]-first) + 1
		c.chosen = addSpan(c.chosen[:0], int(first), int(first)+covered)
		values, err := c.read(covered, false, true)
		if err != nil {
			return nil, err
		}
		picks := resize(&c.picks, n)
		for i, offset := range offsets[:n] {
			picks[i] = column.Pick{Row: offset - first}
		}
		values, err = column.Gather([]arrow.Array{values}, picks)
		if err != nil {
			return nil, err
		}
		parts, offsets = append(parts, values), offsets[n:]
	}
	return column.Concat(parts)
}

// Release lets other columns have c's buffers. It can still be read.
func (c *Column) Release() { c.root.release() }

func (c *Column) read(n int, sequential, borrow bool) (arrow.Array, error) {
	limit := c.Limit
	if n <= 1 {
		limit = 0
	}
	if v := c.root.values; v.kind == kindFixed && (limit == 0 || n*v.width <= limit) {
		v.lastSize = n * v.width // which is better than a guess from the last read
	}
	if err := c.root.read(c.chosen, sequential, limit); err != nil {
		return nil, err
	}
	data, err := c.root.finish(n, borrow)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}
