package column

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Identical says whether two plain arrays of one type hold the same values bit
// for bit, so that NaN equals itself and the two zeros differ.
func Identical(a, b arrow.Array) bool {
	return a.Len() == b.Len() && identical(a, b, 0, 0, a.Len())
}

// identical compares n rows of a from i with n rows of b from k.
func identical(a, b arrow.Array, i, k, n int) bool {
	width := Width(a.DataType())
	if width > 0 && a.NullN() == 0 && b.NullN() == 0 {
		return bytes.Equal(Values(a.Data())[i*width:(i+n)*width], Values(b.Data())[k*width:(k+n)*width])
	}
	if width == 0 && len(Children(a.DataType())) == 0 {
		return array.SliceEqual(a, int64(i), int64(i+n), b, int64(k), int64(k+n))
	}
	for ; n > 0; i, k, n = i+1, k+1, n-1 {
		if a.IsNull(i) != b.IsNull(k) || a.IsValid(i) && !identicalRow(a, b, i, k, width) {
			return false
		}
	}
	return true
}

func identicalRow(a, b arrow.Array, i, k, width int) bool {
	switch a := a.(type) {
	case *array.Struct:
		for f := range a.NumField() {
			if !identical(a.Field(f), b.(*array.Struct).Field(f), i, k, 1) {
				return false
			}
		}
		return true
	case array.ListLike:
		from, to := a.ValueOffsets(i)
		otherFrom, otherTo := b.(array.ListLike).ValueOffsets(k)
		return to-from == otherTo-otherFrom && identical(a.ListValues(), b.(array.ListLike).ListValues(), int(from), int(otherFrom), int(to-from))
	}
	return bytes.Equal(Values(a.Data())[i*width:(i+1)*width], Values(b.Data())[k*width:(k+1)*width])
}
