package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/sql"
)

// maxFixedSize is the limit on the items or bytes of one value of a fixed-size type.
const maxFixedSize = 1 << 20

// typeNames holds SQL's and Arrow's names. Where they clash, as for int8, Arrow's wins.
var typeNames = []struct {
	typ   arrow.DataType
	names []string
}{
	{boolean, []string{"boolean", "bool"}},
	{&arrow.Int8Type{}, []string{"tinyint", "int8"}},
	{&arrow.Int16Type{}, []string{"smallint", "int16", "short"}},
	{&arrow.Int32Type{}, []string{"integer", "int", "int32"}},
	{&arrow.Int64Type{}, []string{"bigint", "int64", "long"}},
	{&arrow.Uint8Type{}, []string{"utinyint", "uint8"}},
	{&arrow.Uint16Type{}, []string{"usmallint", "uint16"}},
	{&arrow.Uint32Type{}, []string{"uinteger", "uint32"}},
	{&arrow.Uint64Type{}, []string{"ubigint", "uint64"}},
	{hugeInt, []string{"hugeint"}},
	{&arrow.Float16Type{}, []string{"float16", "halffloat"}},
	{&arrow.Float32Type{}, []string{"float", "real", "float32", "float4"}},
	{&arrow.Float64Type{}, []string{"double", "double precision", "float64", "float8"}},
	{&arrow.Decimal128Type{Precision: 18, Scale: 3}, []string{"decimal", "numeric", "decimal128", "decimal256"}},
	{&arrow.StringType{}, []string{"varchar", "text", "string", "utf8", "char"}},
	{&arrow.LargeStringType{}, []string{"large_string", "large_utf8"}},
	{&arrow.BinaryType{}, []string{"blob", "binary", "varbinary", "bytea"}},
	{&arrow.LargeBinaryType{}, []string{"large_binary"}},
	{&arrow.FixedSizeBinaryType{ByteWidth: 16}, []string{"uuid", "fixed_size_binary"}},
	{&arrow.Date32Type{}, []string{"date", "date32"}},
	{&arrow.Date64Type{}, []string{"date64"}},
	{&arrow.Time32Type{Unit: arrow.Second}, []string{"time_s"}},
	{&arrow.Time32Type{Unit: arrow.Millisecond}, []string{"time_ms"}},
	{&arrow.Time64Type{Unit: arrow.Microsecond}, []string{"time", "time without time zone", "time_us"}},
	{&arrow.Time64Type{Unit: arrow.Nanosecond}, []string{"time_ns"}},
	{&arrow.TimestampType{Unit: arrow.Second}, []string{"timestamp_s"}},
	{&arrow.TimestampType{Unit: arrow.Millisecond}, []string{"timestamp_ms"}},
	{&arrow.TimestampType{Unit: arrow.Microsecond}, []string{"timestamp", "timestamp without time zone", "datetime", "timestamp_us"}},
	{&arrow.TimestampType{Unit: arrow.Nanosecond}, []string{"timestamp_ns"}},
	{&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}, []string{"timestamptz", "timestamp with time zone"}},
	{&arrow.DurationType{Unit: arrow.Second}, []string{"duration_s"}},
	{&arrow.DurationType{Unit: arrow.Millisecond}, []string{"duration_ms"}},
	{&arrow.DurationType{Unit: arrow.Microsecond}, []string{"interval", "duration", "duration_us"}},
	{&arrow.DurationType{Unit: arrow.Nanosecond}, []string{"duration_ns"}},
}

func typeNamed(written *sql.Type, place sql.Place) (arrow.DataType, error) {
	var t arrow.DataType
	for _, entry := range typeNames {
		if slices.Contains(entry.names, written.Name) {
			t = entry.typ
		}
	}
	if t == nil {
		var known []string
		for _, entry := range typeNames {
			known = append(known, entry.names...)
		}
		return nil, place.Errorf("there is no type %.60q%s", written.Name, names.Hint(known, written.Name))
	}
	t, err := withArguments(t, written, place)
	if err != nil {
		return nil, err
	}
	if len(written.Lists) > text.MaxDepth {
		return nil, place.Errorf("lists nest deeper than the limit of %d", text.MaxDepth)
	}
	items := int64(1)
	if fixed, ok := t.(*arrow.FixedSizeBinaryType); ok {
		items = int64(fixed.ByteWidth)
	}
	for _, size := range written.Lists {
		if size < 0 {
			t = arrow.ListOf(t)
			continue
		}
		items *= int64(size)
		if items == 0 || items > maxFixedSize {
			return nil, place.Errorf("a list of fixed size holds from 1 to %d items; write [] for a list of any length", maxFixedSize)
		}
		t = arrow.FixedSizeListOf(int32(size), t)
	}
	return t, nil
}

// withArguments applies the numbers in parentheses.
func withArguments(t arrow.DataType, written *sql.Type, place sql.Place) (arrow.DataType, error) {
	args, kind := written.Arguments, class.Of(t)
	switch {
	case len(args) == 0:
		return t, nil
	case kind == class.Decimal && t != hugeInt:
		precision, scale := args[0], append(args[1:len(args):len(args)], 0)[0]
		if len(args) > 2 || precision < 1 || precision > maxDigits || scale > precision {
			return nil, place.Errorf("write decimal(precision, scale) with a precision from 1 to %d and a scale no greater", maxDigits)
		}
		return column.Decimal(precision, scale), nil
	case len(args) > 1:
	case kind == class.Text: // the length is not enforced
		return t, nil
	case written.Name == "fixed_size_binary" && args[0] > 0 && args[0] <= maxFixedSize:
		return &arrow.FixedSizeBinaryType{ByteWidth: args[0]}, nil
	case t.ID() == arrow.TIMESTAMP && args[0] <= 9:
		return timestamp(arrow.TimeUnit((args[0]+2)/3), zoneOf(t)), nil
	}
	return nil, place.Errorf("type %s does not take these numbers; remove the parentheses", written.Name)
}
