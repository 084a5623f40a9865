package column

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Children returns the child fields of a nested type, and nil for any other.
func Children(t arrow.DataType) []arrow.Field {
	if nested, ok := t.(arrow.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// Width returns the bytes that a value of a fixed-width type takes, and 0 for
// booleans and all other types.
func Width(t arrow.DataType) int {
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		return fixed.BitWidth() / 8
	}
	return 0
}

// UnpackedWidth is Width, but counts a byte for a boolean, as Flags does.
func UnpackedWidth(t arrow.DataType) int {
	if t.ID() == arrow.BOOL {
		return 1
	}
	return Width(t)
}

// Values returns the bytes of the rows of a fixed-width array.
func Values(d arrow.ArrayData) []byte {
	if d.Len() == 0 {
		return nil
	}
	width := Width(d.DataType())
	return bufferOf(d, 1)[d.Offset()*width : (d.Offset()+d.Len())*width]
}

// ValuesOf returns the rows of a fixed-width array as numbers.
func ValuesOf[T arrow.FixedWidthType](a arrow.Array) []T { return arrow.GetData[T](Values(a.Data())) }

// Offsets returns the Len()+1 offsets of a string, binary or list array.
func Offsets[O int32 | int64](d arrow.ArrayData) []O {
	if d.Len() == 0 {
		return []O{0}
	}
	return arrow.GetData[O](bufferOf(d, 1))[d.Offset() : d.Offset()+d.Len()+1]
}

// Bytes returns the buffer that the offsets of a string or binary array index.
func Bytes(d arrow.ArrayData) []byte { return bufferOf(d, 2) }

// Nulls returns n NULLs of a plain type.
func Nulls(t arrow.DataType, n int) arrow.Array { return array.MakeFromData(blank(t, n, true)) }

// blank returns n zero values, or NULLs. Children that may not be NULL are zero.
func blank(t arrow.DataType, n int, null bool) arrow.ArrayData {
	var valid []byte
	if null {
		valid = make([]byte, (n+7)/8)
	}
	var body [][]byte
	items := 0
	switch t.ID() {
	case arrow.NULL:
		return array.NewNull(n).Data()
	case arrow.BOOL:
		body = [][]byte{make([]byte, (n+7)/8)}
	case arrow.STRING, arrow.BINARY:
		body = [][]byte{make([]byte, 4*(n+1)), {}}
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		body = [][]byte{make([]byte, 8*(n+1)), {}}
	case arrow.LIST, arrow.MAP:
		body = [][]byte{make([]byte, 4*(n+1))}
	case arrow.LARGE_LIST:
		body = [][]byte{make([]byte, 8*(n+1))}
	case arrow.STRUCT:
		items = n
	case arrow.FIXED_SIZE_LIST:
		items, null = n*int(t.(*arrow.FixedSizeListType).Len()), false
	default:
		body = [][]byte{make([]byte, n*Width(t))}
	}
	var children []arrow.ArrayData
	for _, f := range Children(t) {
		children = append(children, blank(f.Type, items, null && f.Nullable))
	}
	return newData(t, n, valid, body, children)
}

// Size returns the bytes that the rows of a plain array take. For a slice it
// counts the slice alone.
func Size(a arrow.Array) int64 { return SizeOf(a.Data(), 0, a.Len()) }

// SizeOf returns the bytes that n rows from start take.
func SizeOf(d arrow.ArrayData, start, n int) int64 {
	if n == 0 {
		return 0
	}
	size := int64(n+7) / 8
	from, to := d.Offset()+start, d.Offset()+start+n
	switch t := d.DataType(); t.ID() {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		o := Offsets[int32](d)
		size, from, to = size+4*int64(n), int(o[start]), int(o[start+n])
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST:
		o := Offsets[int64](d)
		size, from, to = size+8*int64(n), int(o[start]), int(o[start+n])
	case arrow.FIXED_SIZE_LIST:
		items := int(t.(*arrow.FixedSizeListType).Len())
		from, to = from*items, to*items
	default:
		size += int64(n * Width(t))
	}
	if arrow.IsBaseBinary(d.DataType().ID()) {
		size += int64(to - from)
	}
	for _, child := range d.Children() {
		size += SizeOf(child, from, to-from)
	}
	return size
}

// BatchSize is the Size of all columns of a batch.
func BatchSize(b arrow.RecordBatch) (size int64) {
	for _, a := range b.Columns() {
		size += Size(a)
	}
	return size
}

// IsLarge says whether a type's offsets have 64 bits.
func IsLarge(t arrow.DataType) bool {
	return t.ID() == arrow.LARGE_STRING || t.ID() == arrow.LARGE_BINARY || t.ID() == arrow.LARGE_LIST
}

// Tick is the number of nanoseconds that a temporal type counts as 1.
func Tick(t arrow.DataType) int64 {
	switch t.ID() {
	case arrow.DATE32:
		return int64(24 * time.Hour)
	case arrow.DATE64:
		return int64(time.Millisecond)
	}
	if counted, ok := t.(arrow.TemporalWithUnit); ok {
		return int64(counted.TimeUnit().Multiplier())
	}
	return int64(time.Second)
}

// RowID stands, where a column is given by its index, for the row id.
const RowID = -1
