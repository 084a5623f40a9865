package column

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Digest stands for the values of one row. It is the first half of a SHA-256, so that
// whoever supplies the values cannot make two rows share one.
type Digest [16]byte

// DigestType is the type of an array of Digests.
var DigestType = &arrow.FixedSizeBinaryType{ByteWidth: len(Digest{})}

// Digests returns the Digest of each of the rows of some plain columns. Rows of the same
// types have the same one just if they are Identical, however they are laid out.
func Digests(columns []arrow.Array, rows int) arrow.Array {
	layouts := make([]*layout, len(columns))
	for i, c := range columns {
		layouts[i] = layoutOf(c.Data())
	}
	digests := make([]byte, 0, rows*DigestType.ByteWidth)
	var encoded []byte
	for row := range rows {
		encoded = encoded[:0]
		for _, l := range layouts {
			encoded = l.appendRows(encoded, row, row+1)
		}
		sum := sha256.Sum256(encoded)
		digests = append(digests, sum[:DigestType.ByteWidth]...)
	}
	return New(DigestType, rows, nil, digests)
}

// layout has the buffers of an array, so that a row costs no call through an interface.
type layout struct {
	allNull bool
	// valid is nil if no row is NULL. It and bits, the values of booleans, start at offset.
	valid, bits []byte
	offset      int
	// Row i is the items from start(i) to start(i+1): bytes, or rows of each child.
	ends32   []int32
	ends64   []int64
	stride   int
	first    int
	bytes    []byte
	children []*layout
}

func layoutOf(d arrow.ArrayData) *layout {
	l := &layout{offset: d.Offset(), allNull: d.DataType().ID() == arrow.NULL}
	if l.allNull || d.Len() == 0 {
		return l
	}
	if valid := d.Buffers()[0]; valid != nil && d.NullN() != 0 {
		l.valid = valid.Bytes()
	}
	for _, child := range d.Children() {
		l.children = append(l.children, layoutOf(child))
	}
	switch t := d.DataType(); {
	case t.ID() == arrow.BOOL:
		l.bits = d.Buffers()[1].Bytes()
	case t.ID() == arrow.STRUCT:
		l.stride, l.first = 1, d.Offset()
	case t.ID() == arrow.FIXED_SIZE_LIST:
		l.stride = int(t.(*arrow.FixedSizeListType).Len())
		l.first = d.Offset() * l.stride
	case Width(t) > 0 || t.ID() == arrow.FIXED_SIZE_BINARY:
		l.stride, l.bytes = Width(t), Values(d)
	default:
		if IsLarge(t) {
			l.ends64 = Offsets[int64](d)
		} else {
			l.ends32 = Offsets[int32](d)
		}
		if l.children == nil {
			l.bytes = Bytes(d)
		}
	}
	return l
}

func (l *layout) start(row int) int {
	switch {
	case l.ends32 != nil:
		return int(l.ends32[row])
	case l.ends64 != nil:
		return int(l.ends64[row])
	}
	return l.first + row*l.stride
}

// appendRows encodes rows so that, given their number, the bytes can be read in one way only.
// What lies under a NULL is left out.
func (l *layout) appendRows(dst []byte, from, to int) []byte {
	const noNulls, someNulls = 0, 1
	if l.allNull || from == to {
		return dst
	}
	if l.valid == nil || bitutil.CountSetBits(l.valid, l.offset+from, to-from) == to-from {
		return l.appendValues(append(dst, noNulls), from, to)
	}
	dst = append(dst, someNulls)
	for row := from; row < to; row++ {
		dst = appendBit(dst, l.valid, l.offset+row)
		if bitutil.BitIsSet(l.valid, l.offset+row) {
			dst = l.appendValues(dst, row, row+1)
		}
	}
	return dst
}

func (l *layout) appendValues(dst []byte, from, to int) []byte {
	switch {
	case l.bits != nil:
		for row := from; row < to; row++ {
			dst = appendBit(dst, l.bits, l.offset+row)
		}
	case l.ends32 != nil || l.ends64 != nil:
		for row := from; row < to; row++ {
			dst = binary.AppendUvarint(dst, uint64(l.start(row+1)-l.start(row)))
		}
	}
	for _, child := range l.children {
		dst = child.appendRows(dst, l.start(from), l.start(to))
	}
	if l.bytes != nil {
		dst = append(dst, l.bytes[l.start(from):l.start(to)]...)
	}
	return dst
}

func appendBit(dst, bits []byte, i int) []byte { return append(dst, bits[i/8]>>(i%8)&1) }
