package text

import (
	"encoding/hex"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Formatter appends row i of an array to dst. It is for one goroutine.
type Formatter func(dst []byte, i int) []byte

// Format returns the Formatter of a plain array's rows that are not NULL.
func Format(values arrow.Array) Formatter {
	switch a := values.(type) {
	case interface{ Value(int) string }:
		return func(dst []byte, i int) []byte { return append(dst, a.Value(i)...) }
	case interface{ Value(int) []byte }:
		return func(dst []byte, i int) []byte { return hex.AppendEncode(append(dst, hexPrefix...), a.Value(i)) }
	case *array.Boolean:
		return func(dst []byte, i int) []byte { return strconv.AppendBool(dst, a.Value(i)) }
	case *array.Float16:
		return func(dst []byte, i int) []byte { return AppendFloat(dst, FromHalf(a.Value(i).Uint16()), 16) }
	case *array.Float32:
		return func(dst []byte, i int) []byte { return AppendFloat(dst, float64(a.Value(i)), 32) }
	case *array.Float64:
		return func(dst []byte, i int) []byte { return AppendFloat(dst, a.Value(i), 64) }
	case *array.Struct:
		return formatStruct(a)
	case *array.Map:
		return formatMap(a)
	case array.ListLike:
		return formatList(a)
	}
	if format := formatFixed(values); format != nil {
		return format
	}
	return func(dst []byte, i int) []byte { return append(dst, values.ValueStr(i)...) }
}

// FormatUUID is Format for 16-byte values that are known to be UUIDs.
func FormatUUID(values *array.FixedSizeBinary) Formatter {
	return func(dst []byte, i int) []byte {
		v := values.Value(i)
		for _, group := range [...][]byte{v[:4], v[4:6], v[6:8], v[8:10]} {
			dst = append(hex.AppendEncode(dst, group), '-')
		}
		return hex.AppendEncode(dst, v[10:])
	}
}

// formatFixed formats the types that are stored as integers.
func formatFixed(values arrow.Array) Formatter {
	width, data := column.UnpackedWidth(values.DataType()), values.Data()
	if width == 0 || values.Len() == 0 || data.Buffers()[1] == nil {
		return nil
	}
	raw := data.Buffers()[1].Bytes()[data.Offset()*width:]
	unsigned := func(i int) (v uint64) {
		for k, b := range raw[i*width : (i+1)*width] {
			v |= uint64(b) << (8 * k)
		}
		return v
	}
	signed := func(i int) int64 { return int64(unsigned(i)<<(64-8*width)) >> (64 - 8*width) }
	switch t := values.DataType().(type) {
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, signed(i), 10) }
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		return func(dst []byte, i int) []byte { return strconv.AppendUint(dst, unsigned(i), 10) }
	case arrow.DecimalType:
		scale := int(t.GetScale())
		return func(dst []byte, i int) []byte { return AppendDecimal(dst, raw[i*width:(i+1)*width], scale) }
	case *arrow.Date32Type:
		return func(dst []byte, i int) []byte { return appendDate(dst, signed(i)) }
	case *arrow.Date64Type:
		return func(dst []byte, i int) []byte {
			if days, rest := FloorDiv(signed(i), secondsPerDay*1000); rest == 0 {
				return appendDate(dst, days)
			}
			return appendTimestamp(dst, signed(i), arrow.Millisecond, false)
		}
	case *arrow.TimestampType:
		return func(dst []byte, i int) []byte { return appendTimestamp(dst, signed(i), t.Unit, t.TimeZone != "") }
	case *arrow.DurationType:
		return func(dst []byte, i int) []byte {
			return append(strconv.AppendInt(dst, signed(i), 10), t.Unit.String()...)
		}
	case arrow.TemporalWithUnit:
		unit := t.TimeUnit()
		return func(dst []byte, i int) []byte { return appendClock(dst, signed(i), unit) }
	}
	return nil
}

// IsNull is values.IsNull, except that it is also right for the null type.
func IsNull(values arrow.Array, i int) bool {
	return values.IsNull(i) || values.DataType().ID() == arrow.NULL
}

// FormatJSON returns a Formatter that writes every row as JSON, NULL included.
// What JSON cannot spell, such as NaN or a date, becomes a string.
func FormatJSON(values arrow.Array) Formatter {
	format := Format(values)
	switch t := values.DataType(); {
	case t.ID() == arrow.FLOAT16 || t.ID() == arrow.FLOAT32 || t.ID() == arrow.FLOAT64:
		format = quoteSpecial(format)
	case t.ID() == arrow.BOOL || arrow.IsInteger(t.ID()) || arrow.IsDecimal(t.ID()) || arrow.IsNested(t.ID()):
	default:
		format = Quoted(format)
	}
	return OrNull(values, format)
}

// OrNull writes null for the rows of values that are NULL, and format's text for
// the others.
func OrNull(values arrow.Array, format Formatter) Formatter {
	return func(dst []byte, i int) []byte {
		if IsNull(values, i) {
			return append(dst, "null"...)
		}
		return format(dst, i)
	}
}

// Quoted wraps what format writes in a JSON string.
func Quoted(format Formatter) Formatter {
	var scratch []byte
	return func(dst []byte, i int) []byte {
		scratch = format(scratch[:0], i)
		return appendJSONString(dst, scratch)
	}
}

func quoteSpecial(format Formatter) Formatter {
	quoted := Quoted(format)
	return func(dst []byte, i int) []byte {
		if longer := format(dst, i); isDigit(longer[len(longer)-1]) {
			return longer
		}
		return quoted(dst, i)
	}
}

func formatList(list array.ListLike) Formatter {
	item := FormatJSON(list.ListValues())
	return func(dst []byte, i int) []byte {
		dst = append(dst, '[')
		start, end := list.ValueOffsets(i)
		for k := start; k < end; k++ {
			if k > start {
				dst = append(dst, ',')
			}
			dst = item(dst, int(k))
		}
		return append(dst, ']')
	}
}

func formatMap(m *array.Map) Formatter {
	key, item := Quoted(Format(m.Keys())), FormatJSON(m.Items())
	return func(dst []byte, i int) []byte {
		dst = append(dst, '{')
		start, end := m.ValueOffsets(i)
		for k := start; k < end; k++ {
			if k > start {
				dst = append(dst, ',')
			}
			dst = item(append(key(dst, int(k)), ':'), int(k))
		}
		return append(dst, '}')
	}
}

func formatStruct(s *array.Struct) Formatter {
	fields := s.DataType().(*arrow.StructType).Fields()
	children := make([]Formatter, len(fields))
	for k := range fields {
		children[k] = FormatJSON(s.Field(k))
	}
	return FormatObject(fields, children)
}

// FormatObject writes a JSON object with one member for each field.
func FormatObject(fields []arrow.Field, members []Formatter) Formatter {
	keys := make([][]byte, len(fields))
	for k, f := range fields {
		if k > 0 {
			keys[k] = []byte{','}
		}
		keys[k] = append(appendJSONString(keys[k], []byte(f.Name)), ':')
	}
	return func(dst []byte, i int) []byte {
		dst = append(dst, '{')
		for k, member := range members {
			dst = member(append(dst, keys[k]...), i)
		}
		return append(dst, '}')
	}
}
