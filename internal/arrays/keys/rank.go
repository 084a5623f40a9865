package keys

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
)

// Ranks returns a binary array whose values compare, as bytes, the way the
// values of a do. NULL is lowest, and all NaNs are equal and highest. The type
// must be Supported.
func Ranks(a arrow.Array) (arrow.Array, error) {
	size := column.Size(a) + 2*int64(a.Len())
	if size > math.MaxInt32 {
		return nil, column.ErrTooLarge
	}
	offsets, bytes := make([]int32, a.Len()+1), make([]byte, 0, size)
	appendRank, null := rankerOf(a), nullsOf(a)
	for i := range a.Len() {
		if !null.at(i) {
			bytes = appendRank(append(bytes, 1), i)
		}
		offsets[i+1] = int32(len(bytes))
	}
	return binaryArray(offsets, bytes), nil
}

func rankerOf(a arrow.Array) func(dst []byte, i int) []byte {
	id := a.DataType().ID()
	if class.Of(a.DataType()).IsBytes() {
		values := column.ByteValuesOf(a)
		return func(dst []byte, i int) []byte { return append(dst, values.At(i)...) }
	}
	values, width := canonical(a), column.UnpackedWidth(a.DataType())
	if arrow.IsFloating(id) {
		return floatRanker(values, width)
	}
	sign := byte(0x80)
	if arrow.IsUnsignedInteger(id) {
		sign = 0
	}
	return func(dst []byte, i int) []byte {
		for b := width - 1; b >= 0; b-- {
			dst = append(dst, values[i*width+b])
		}
		dst[len(dst)-width] ^= sign
		return dst
	}
}

func floatRanker(values []byte, width int) func([]byte, int) []byte {
	const sign = 1 << 63
	infinity := map[int]uint64{2: 0x1f << 58, 4: 0xff << 55, 8: 0x7ff << 52}[width]
	return func(dst []byte, i int) []byte {
		var bits uint64 // left-aligned
		for _, b := range values[i*width : (i+1)*width] {
			bits = bits>>8 | uint64(b)<<56
		}
		switch {
		case bits&^sign > infinity:
			bits = math.MaxUint64
		case bits&sign != 0:
			bits = ^bits
		default:
			bits |= sign
		}
		for b := range width {
			dst = append(dst, byte(bits>>(56-8*b)))
		}
		return dst
	}
}
