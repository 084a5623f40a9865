package row

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Bounds collects the statistics of one column of a file.
type Bounds struct {
	Type *schema.Type
	// Low and High are NULL while there is no other value.
	Low, High Value
	Nulls     int64
	// Unordered says that no bounds hold, because of a NaN.
	Unordered bool
}

// Bounded says whether graft keeps bounds for a type. Not all readers can hold a
// bound in nanoseconds.
func Bounded(t *schema.Type) bool {
	return Supports(t) && t.Arrow.ID() != arrow.BINARY && (t.Arrow.ID() != arrow.TIMESTAMP || t.Precision <= 6)
}

// NewBounds starts with no values.
func NewBounds(t *schema.Type) *Bounds {
	return &Bounds{Type: t, Low: Value{Null: true}, High: Value{Null: true}}
}

// Include adds a value.
func (b *Bounds) Include(v Value) {
	if v.Null {
		b.Nulls++
		return
	}
	v.Bytes = slices.Clone(v.Bytes)
	if b.Low.Null || Compare(v, b.Low, b.Type) < 0 {
		b.Low = v
	}
	if b.High.Null || Compare(v, b.High, b.Type) > 0 {
		b.High = v
	}
}

// Add adds the values of an array.
func (b *Bounds) Add(a arrow.Array) {
	b.Nulls += int64(a.NullN())
	if a.NullN() == a.Len() {
		return
	}
	a, _ = column.DropNulls(a) // a part of an array is not too large
	var low, high int
	switch a := a.(type) {
	case *array.Boolean:
		for i := range a.Len() {
			if a.Value(i) != a.Value(0) {
				high = i
				break
			}
		}
	case *array.String:
		low, high = extremeStrings(a)
	case *array.Decimal128:
		values := a.Values()
		for i, v := range values {
			if v.Less(values[low]) {
				low = i
			} else if v.Greater(values[high]) {
				high = i
			}
		}
	case *array.Float32:
		low, high = extremeFloats(b, a.Float32Values())
	case *array.Float64:
		low, high = extremeFloats(b, a.Float64Values())
	default:
		switch data := column.Values(a.Data()); column.Width(a.DataType()) {
		case 1:
			low, high = extremes(arrow.GetData[int8](data))
		case 2:
			low, high = extremes(arrow.GetData[int16](data))
		case 4:
			low, high = extremes(arrow.GetData[int32](data))
		default:
			low, high = extremes(arrow.GetData[int64](data))
		}
	}
	b.Include(At(a, low, b.Type))
	b.Include(At(a, high, b.Type))
}

func extremes[T int8 | int16 | int32 | int64](values []T) (low, high int) {
	least, most := values[0], values[0]
	for i, v := range values {
		if v < least {
			low, least = i, v
		} else if v > most {
			high, most = i, v
		}
	}
	return low, high
}

func extremeFloats[T float32 | float64](b *Bounds, values []T) (low, high int) {
	least, most := values[0], values[0]
	for i, v := range values {
		switch {
		case v > least && v < most:
		case math.IsNaN(float64(v)):
			b.Unordered = true
		case v < least:
			low, least = i, v
		case v > most:
			high, most = i, v
		}
	}
	if least == 0 || most == 0 { // some readers tell the zeros apart
		b.Include(Value{})
		b.Include(Value{Int: -1 << (b.Type.Arrow.(arrow.FixedWidthDataType).BitWidth() - 1)})
	}
	return low, high
}

func extremeStrings(a *array.String) (low, high int) {
	least, most := a.Value(0), a.Value(0)
	for i := range a.Len() {
		if v := a.Value(i); v < least {
			low, least = i, v
		} else if v > most {
			high, most = i, v
		}
	}
	return low, high
}

// Truncate cuts the bounds of a string column to n characters. They become
// unordered if no string that short lies above all values.
func (b *Bounds) Truncate(n int) {
	if b.Type.Arrow.ID() != arrow.STRING || b.Low.Null {
		return
	}
	head := func(text []byte) []rune { return bytes.Runes(text[:min(len(text), utf8.UTFMax*(min(n, len(text))+1))]) }
	if low := head(b.Low.Bytes); len(low) > n {
		b.Low.Bytes = []byte(string(low[:n]))
	}
	high := head(b.High.Bytes)
	if len(high) <= n {
		return
	}
	for high = high[:n]; len(high) > 0; high = high[:len(high)-1] {
		high[len(high)-1]++
		if utf8.ValidRune(high[len(high)-1]) {
			b.High.Bytes = []byte(string(high))
			return
		}
	}
	b.Unordered = true
}
