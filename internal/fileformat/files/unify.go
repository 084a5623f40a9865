package files

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
)

// uniteFields adds more to fields by name. It also returns the index in more of
// each united field, or -1. With first, no earlier file lacks the new fields.
func uniteFields(fields, more []arrow.Field, first bool, hint feed.Hint) ([]arrow.Field, []int, error) {
	sources, err := names.Pair(names.Of(fields), names.Of(more))
	if err != nil {
		return nil, nil, err
	}
	fields = slices.Clone(fields)
	used := make([]bool, len(more))
	for i, source := range sources {
		f := &fields[i]
		if source < 0 {
			f.Nullable = true
			continue
		}
		used[source] = true
		other := more[source]
		t := common(f.Type, other.Type)
		if t == nil {
			t = hintFor(hint, f.Name)
			if t == nil || cast.Check(f.Type, t) != nil || cast.Check(other.Type, t) != nil {
				return nil, nil, fault.Input("column %q is %v here but %v in an earlier file; give it one type, or use the files one at a time", f.Name, other.Type, f.Type)
			}
		}
		f.Type, f.Nullable = t, f.Nullable || other.Nullable
	}
	for source, f := range more {
		if !used[source] {
			f.Nullable = f.Nullable || !first
			fields, sources = append(fields, f), append(sources, source)
		}
	}
	return fields, sources, nil
}

// common returns a type for the values of both a and b, or nil.
func common(a, b arrow.DataType) arrow.DataType {
	either := func(ids ...arrow.Type) bool { return slices.Contains(ids, a.ID()) || slices.Contains(ids, b.ID()) }
	both := func(ids ...arrow.Type) bool { return slices.Contains(ids, a.ID()) && slices.Contains(ids, b.ID()) }
	switch {
	case arrow.TypeEqual(a, b) || b.ID() == arrow.NULL:
		return a
	case a.ID() == arrow.NULL:
		return b
	case both(arrow.STRING, arrow.LARGE_STRING):
		return arrow.BinaryTypes.LargeString
	case both(arrow.BINARY, arrow.LARGE_BINARY, arrow.FIXED_SIZE_BINARY):
		if either(arrow.LARGE_BINARY) {
			return arrow.BinaryTypes.LargeBinary
		}
		return arrow.BinaryTypes.Binary
	case both(arrow.DATE32, arrow.DATE64):
		return arrow.FixedWidthTypes.Date64
	case both(arrow.DATE32, arrow.DATE64, arrow.TIMESTAMP):
		t := new(arrow.TimestampType)
		for _, side := range []arrow.DataType{b, a} {
			if s, ok := side.(*arrow.TimestampType); ok {
				t.Unit = max(t.Unit, s.Unit)
				if s.TimeZone != "" {
					t.TimeZone = s.TimeZone
				}
			}
		}
		return t
	case both(arrow.TIME32, arrow.TIME64), both(arrow.DURATION):
		if a.(arrow.TemporalWithUnit).TimeUnit() > b.(arrow.TemporalWithUnit).TimeUnit() {
			return a
		}
		return b
	case both(arrow.STRUCT):
		if fields, _, err := uniteFields(column.Children(a), column.Children(b), false, nil); err == nil {
			return arrow.StructOf(fields...)
		}
		return nil
	case both(arrow.MAP):
		x, y := a.(*arrow.MapType), b.(*arrow.MapType)
		if key, item := common(x.KeyType(), y.KeyType()), common(x.ItemType(), y.ItemType()); key != nil && item != nil {
			return arrow.MapOf(key, item)
		}
		return nil
	case both(arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST):
		return column.CommonList(a, b, common(a.(arrow.ListLikeType).Elem(), b.(arrow.ListLikeType).Elem()))
	}
	return commonNumber(a, b)
}

func commonNumber(a, b arrow.DataType) arrow.DataType {
	if column.Width(a) < column.Width(b) {
		a, b = b, a
	}
	isFloat := func(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) || t.ID() == arrow.FLOAT16 }
	switch integers := arrow.IsInteger(a.ID()) && arrow.IsInteger(b.ID()); {
	case isFloat(a) && isFloat(b):
		return a
	case (isFloat(a) && arrow.IsInteger(b.ID())) || (isFloat(b) && arrow.IsInteger(a.ID())):
		return arrow.PrimitiveTypes.Float64
	case integers && arrow.IsSignedInteger(a.ID()) == arrow.IsSignedInteger(b.ID()):
		return a
	case integers && a.ID() != arrow.UINT64 && b.ID() != arrow.UINT64:
		return arrow.PrimitiveTypes.Int64
	}
	var whole, scale int32
	for _, t := range []arrow.DataType{a, b} {
		if d, ok := t.(arrow.DecimalType); ok {
			whole, scale = max(whole, d.GetPrecision()-d.GetScale()), max(scale, d.GetScale())
		} else if arrow.IsInteger(t.ID()) {
			whole = max(whole, 20)
		} else {
			return nil
		}
	}
	return column.Decimal(int(whole+scale), int(scale))
}
