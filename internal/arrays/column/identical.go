package column

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Identical says whether two plain arrays of one type hold the same values bit
// for bit, so that NaN equals itself and the two zeros differ.
func Identical(a, b arrow.Array) bool {
	return a.Len() == b.Len() && identical(a, b, 0, 0, a.Len())
}

// IdenticalRows is Identical for row i of some columns and row k of others.
func IdenticalRows(a []arrow.Array, i int, b []arrow.Array, k int) bool {
	for c := range a {
		if !identical(a[c], b[c], i, k, 1) {
			return false
		}
	}
	return true
}

// MarkDifferent sets differs[i] where row i of a and b is not Identical.
func MarkDifferent(a, b arrow.Array, differs []bool) {
	const run = 64 // most runs are equal, or else known to differ
	for start := 0; start < len(differs); start += run {
		marks := differs[start:min(start+run, len(differs))]
		if !slices.Contains(marks, false) || identical(a, b, start, start, len(marks)) {
			continue
		}
		for i, known := range marks {
			marks[i] = known || !identical(a, b, start+i, start+i, 1)
		}
	}
}

// identical compares n rows of a from i with n rows of b from k.
func identical(a, b arrow.Array, i, k, n int) bool {
	if n == 0 {
		return true
	}
	width := Width(a.DataType())
	if width > 0 && a.NullN() == 0 && b.NullN() == 0 {
		return bytes.Equal(Values(a.Data())[i*width:(i+n)*width], Values(b.Data())[k*width:(k+n)*width])
	}
	if id := a.DataType().ID(); (id == arrow.STRING || id == arrow.BINARY) && a.NullN() == 0 && b.NullN() == 0 {
		x, y := Offsets[int32](a.Data())[i:i+n+1], Offsets[int32](b.Data())[k:k+n+1]
		for row := range x {
			if x[row]-x[0] != y[row]-y[0] {
				return false
			}
		}
		return bytes.Equal(Bytes(a.Data())[x[0]:x[n]], Bytes(b.Data())[y[0]:y[n]])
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
