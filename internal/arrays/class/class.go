// Package class groups the Arrow types that behave alike, such as the integers of every width.
package class

import "github.com/apache/arrow-go/v18/arrow"

// Class is a group of types. The order of the classes matters, because callers compare them.
type Class uint8

// The classes.
const (
	Other Class = iota
	Null
	Boolean
	Integer
	Decimal
	Float
	Text
	Binary
	Instant // dates and timestamps
	Time
	Duration
	Interval // lengths of time that count months
	List     // maps too
	Struct
)

// Of returns the class of a plain type.
func Of(t arrow.DataType) Class {
	switch id := t.ID(); id {
	case arrow.NULL:
		return Null
	case arrow.BOOL:
		return Boolean
	case arrow.DECIMAL32, arrow.DECIMAL64, arrow.DECIMAL128, arrow.DECIMAL256:
		return Decimal
	case arrow.FLOAT16, arrow.FLOAT32, arrow.FLOAT64:
		return Float
	case arrow.STRING, arrow.LARGE_STRING:
		return Text
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.FIXED_SIZE_BINARY:
		return Binary
	case arrow.DATE32, arrow.DATE64, arrow.TIMESTAMP:
		return Instant
	case arrow.TIME32, arrow.TIME64:
		return Time
	case arrow.DURATION:
		return Duration
	case arrow.INTERVAL_MONTH_DAY_NANO:
		return Interval
	case arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.MAP:
		return List
	case arrow.STRUCT:
		return Struct
	default:
		if arrow.IsInteger(id) {
			return Integer
		}
		return Other
	}
}

// IsNumeric holds for integers, decimals and floats.
func (c Class) IsNumeric() bool { return c >= Integer && c <= Float }

// IsBytes holds for text and binary.
func (c Class) IsBytes() bool { return c == Text || c == Binary }

// IsTemporal holds for the classes whose values count ticks of one unit of time.
func (c Class) IsTemporal() bool { return c >= Instant && c <= Duration }

// IsSpan holds for lengths of time.
func (c Class) IsSpan() bool { return c == Duration || c == Interval }

// ComparesWith says whether values of two classes can be compared.
func (c Class) ComparesWith(d Class) bool {
	return c == d || c.IsNumeric() && d.IsNumeric() || c.IsBytes() && d.IsBytes() || c.IsSpan() && d.IsSpan()
}
