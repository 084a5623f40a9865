package column

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// New makes an array of n rows, which shares its buffers with the caller. valid has a
// set bit for each row that is not NULL, and may be nil if no row is. The other buffers
// are in Arrow's order: offsets come before the bytes that they index.
func New(t arrow.DataType, n int, valid []byte, buffers ...[]byte) arrow.Array {
	return NewNested(t, n, valid, nil, buffers...)
}

// NewNested is New for a type that has children.
func NewNested(t arrow.DataType, n int, valid []byte, children []arrow.ArrayData, buffers ...[]byte) arrow.Array {
	return array.MakeFromData(newData(t, n, valid, buffers, children))
}

func newData(typ arrow.DataType, n int, valid []byte, body [][]byte, children []arrow.ArrayData) arrow.ArrayData {
	buffers, nulls := make([]*memory.Buffer, 1, 3), 0
	if valid != nil {
		nulls = n - bitutil.CountSetBits(valid, 0, n)
	}
	if nulls > 0 {
		buffers[0] = memory.NewBufferBytes(valid)
	}
	for _, b := range body {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.NewData(typ, n, buffers, children, nulls, 0)
}

// FromValues makes an array of a fixed-width type without NULLs, which shares the memory of values.
func FromValues[T arrow.FixedWidthType](t arrow.DataType, values []T) arrow.Array {
	data := arrow.GetBytes(values)
	return New(t, len(data)/Width(t), nil, data)
}

// Retype gives d another type and other children. It keeps its rows and its buffers.
func Retype(d arrow.ArrayData, t arrow.DataType, children ...arrow.ArrayData) arrow.Array {
	return array.MakeFromData(array.NewData(t, d.Len(), d.Buffers(), children, d.NullN(), d.Offset()))
}

// Bitmap returns n bits that are all set or all clear.
func Bitmap(n int, set bool) []byte {
	bits := make([]byte, (n+7)/8)
	if set {
		bitutil.SetBitsTo(bits, 0, int64(n), true)
	}
	return bits
}

// Validity returns a copy of an array's validity bits that starts at its first row, or
// nil if it has no NULL.
func Validity(a arrow.Array) []byte {
	if a.NullN() == 0 {
		return nil
	}
	return copyBits([][]byte{a.NullBitmapBytes()}, []int{a.Data().Offset()}, []span{{count: a.Len()}}, a.Len())
}

// Flags returns a byte for each boolean, which is 0 or 1.
func Flags(a *array.Boolean) []byte {
	flags := make([]byte, a.Len())
	for i := range flags {
		if a.Value(i) {
			flags[i] = 1
		}
	}
	return flags
}

// AppendBits packs flags, each 0 or 1, into bits, the lowest first.
func AppendBits(dst, flags []byte) []byte {
	dst = slices.Grow(dst, (len(flags)+7)/8)
	for ; len(flags) >= 8; flags = flags[8:] {
		// The product gathers the lowest bit of each byte in its highest byte.
		dst = append(dst, byte(binary.LittleEndian.Uint64(flags)*0x0102040810204080>>56))
	}
	if len(flags) > 0 {
		var last byte
		for i, flag := range flags {
			last |= flag << i
		}
		dst = append(dst, last)
	}
	return dst
}
