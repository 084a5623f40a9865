package expr

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// vector is an argument of a kernel. Row i lies at index i&mask: the mask is 0
// for a constant, whose array has one value, and all ones otherwise.
type vector struct {
	arrow.Array
	mask int
}

func vectorOf(e Expr, rows Rows) (vector, error) {
	if c, ok := e.(*constant); ok {
		return vector{c.value, 0}, nil
	}
	a, err := e.Eval(rows)
	return vector{a, -1}, err
}

// validity returns a new bitmap of the rows that are not NULL.
func (v vector) validity(n int) []byte {
	if missing := v.NullN(); missing == 0 || missing == v.Len() {
		return column.Bitmap(n, missing == 0)
	}
	return column.Validity(v.Array)
}

// truths returns a new bitmap of a boolean's values.
func (v vector) truths(n int) []byte {
	if n == 0 {
		return nil
	}
	bits, offset := v.Data().Buffers()[1].Bytes(), v.Data().Offset()
	if v.mask == 0 {
		return column.Bitmap(n, bitutil.BitIsSet(bits, offset))
	}
	out := column.Bitmap(n, false)
	bitutil.CopyBitmap(bits, offset, n, out, 0)
	return out
}

// invert flips all bits. In every bitmap here, the bits past the last row mean nothing.
func invert(bits []byte) []byte {
	for i := range bits {
		bits[i] = ^bits[i]
	}
	return bits
}

// mark sets a bit that is clear, without a branch.
func mark(bits []byte, i int, value bool) {
	var bit byte
	if value {
		bit = 1
	}
	bits[i>>3] |= bit << (i & 7)
}

// marked lists the set bits among the first n.
func marked(bits []byte, n int) []uint32 {
	rows, k := make([]uint32, bitutil.CountSetBits(bits, 0, n)+1), 0
	for i := range n {
		rows[k] = uint32(i)
		k += int(bits[i>>3] >> (i & 7) & 1)
	}
	return rows[:k]
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type float interface{ float32 | float64 }

type number interface{ integer | float }

// storageOf is the number type in whose form a type's values are kept, or the
// type's own id.
func storageOf(t arrow.DataType) arrow.Type {
	switch t.ID() {
	case arrow.DATE32, arrow.TIME32, arrow.DECIMAL32:
		return arrow.INT32
	case arrow.DATE64, arrow.TIME64, arrow.TIMESTAMP, arrow.DURATION, arrow.DECIMAL64:
		return arrow.INT64
	}
	return t.ID()
}

// integersOf reads any array that is stored as integers. A uint64 keeps its bits.
func integersOf(a arrow.Array) func(int) int64 {
	switch storageOf(a.DataType()) {
	case arrow.INT8:
		return reader[int8, int64](a)
	case arrow.INT16:
		return reader[int16, int64](a)
	case arrow.INT32:
		return reader[int32, int64](a)
	case arrow.UINT8:
		return reader[uint8, int64](a)
	case arrow.UINT16:
		return reader[uint16, int64](a)
	case arrow.UINT32:
		return reader[uint32, int64](a)
	}
	return reader[int64, int64](a)
}

func reader[From, To number](a arrow.Array) func(int) To {
	values := column.ValuesOf[From](a)
	return func(i int) To { return To(values[i]) }
}
