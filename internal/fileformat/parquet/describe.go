package parquet

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// step is one Arrow array on the way from a column to a leaf.
type step struct {
	child    int // its place in its parent
	optional bool
}

// describe adds a plain field to the file's schema, and its leaves to the last
// column. steps ends with the field's own, unless the field is the column.
func (w *Writer) describe(f arrow.Field, path []string, steps []step, at level) error {
	if len(path) > maxDepth {
		return fault.Unsupported("it nests more than %d levels deep", maxDepth)
	}
	if len(steps) == 0 {
		steps = []step{{}}
	}
	e := element{name: f.Name, physical: typeGroup}
	text, _ := f.Metadata.GetValue(FieldIDKey)
	if id, err := strconv.ParseInt(text, 10, 32); err == nil {
		e.id = new(int(id))
	}
	if f.Nullable || f.Type.ID() == arrow.NULL {
		e.repetition, steps[len(steps)-1].optional = optional, true
		at.def++
	}
	path = append(slices.Clip(path), f.Name)
	children := column.Children(f.Type)
	switch t := f.Type.(type) {
	case *arrow.MapType:
		e.children, e.logical.kind = 1, logicalMap
		w.meta.elements = append(w.meta.elements, e, element{name: "key_value", physical: typeGroup, repetition: repeated, children: 2})
		children, path, steps, at = []arrow.Field{t.KeyField(), t.ItemField()}, append(path, "key_value"), append(steps, step{}), at.inList()
		children[0].Name, children[0].Nullable, children[1].Name = "key", false, "value"
	case arrow.ListLikeType:
		e.children, e.logical.kind = 1, logicalList
		w.meta.elements = append(w.meta.elements, e, element{name: "list", physical: typeGroup, repetition: repeated, children: 1})
		children, path, at = []arrow.Field{t.ElemField()}, append(path, "list"), at.inList()
		children[0].Name = "element"
	case *arrow.StructType:
		e.children = len(children)
		if e.children == 0 {
			return fault.Unsupported("Parquet has no struct without children; write Arrow instead")
		}
		w.meta.elements = append(w.meta.elements, e)
	default:
		stored := describeLeaf(&e, f)
		if stored == nil {
			return fault.Unsupported("Parquet has no type for %v; write Arrow instead", f.Type)
		}
		leaves := &w.columns[len(w.columns)-1]
		*leaves = append(*leaves, &leafWriter{steps: steps, element: e, stored: stored, top: at, order: orderOf(e), codec: compressor{Codec: w.Codec}})
		w.meta.elements, w.paths = append(w.meta.elements, e), append(w.paths, path)
	}
	for i, child := range children {
		if err := w.describe(child, path, append(slices.Clone(steps), step{child: i}), at); err != nil {
			return err
		}
	}
	return nil
}

// describeLeaf sets the types of e, and returns the Arrow type that has the bytes
// which the file holds, or nil.
func describeLeaf(e *element, f arrow.Field) arrow.DataType {
	stored, width := f.Type, column.Width(f.Type)
	extension, _ := f.Metadata.GetValue(column.ExtensionName)
	e.physical = typeInt32
	if width == 8 {
		e.physical = typeInt64
	}
	switch t := f.Type.(type) {
	case *arrow.NullType:
		e.logical.kind = logicalNull
	case *arrow.BooleanType:
		e.physical = typeBool
	case *arrow.Int32Type, *arrow.Int64Type, *arrow.DurationType:
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		e.logical = logical{kind: logicalInteger, bits: 8 * width, signed: arrow.IsSignedInteger(t.ID())}
		stored = integerType(max(8*width, 32), e.logical.signed)
	case *arrow.Float16Type:
		e.physical, e.length, e.logical.kind = typeFixed, 2, logicalFloat16
	case *arrow.Float32Type:
		e.physical = typeFloat
	case *arrow.Float64Type:
		e.physical = typeDouble
	case *arrow.StringType, *arrow.LargeStringType:
		e.physical, e.logical.kind = typeBytes, logicalString
		if extension == extensionOf(logicalJSON) {
			e.logical.kind = logicalJSON
		}
	case *arrow.BinaryType, *arrow.LargeBinaryType:
		e.physical = typeBytes
	case *arrow.FixedSizeBinaryType:
		e.physical, e.length = typeFixed, width
		if extension == extensionOf(logicalUUID) && width == 16 {
			e.logical.kind = logicalUUID
		}
	case *arrow.Date32Type, *arrow.Date64Type:
		e.physical, e.logical.kind, stored = typeInt32, logicalDate, arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		e.logical, stored = logical{kind: logicalTime, unit: int(arrow.Millisecond)}, arrow.FixedWidthTypes.Time32ms
	case *arrow.Time64Type:
		e.logical = logical{kind: logicalTime, unit: int(t.Unit)}
	case *arrow.TimestampType:
		unit := max(t.Unit, arrow.Millisecond)
		e.logical, stored = logical{kind: logicalTimestamp, unit: int(unit), utc: t.TimeZone != ""}, &arrow.TimestampType{Unit: unit}
	case arrow.DecimalType:
		return describeDecimal(e, t)
	default:
		return nil
	}
	return stored
}

// describeDecimal brings the scale between 0 and the precision, as Parquet wants.
func describeDecimal(e *element, t arrow.DecimalType) arrow.DataType {
	scale := max(t.GetScale(), 0)
	precision := max(t.GetPrecision()-t.GetScale(), 0) + scale
	e.logical = logical{kind: logicalDecimal, precision: int(precision), scale: int(scale)}
	switch {
	case precision <= 9:
		e.physical = typeInt32
		return &arrow.Decimal32Type{Precision: precision, Scale: scale}
	case precision <= 18:
		e.physical = typeInt64
		return &arrow.Decimal64Type{Precision: precision, Scale: scale}
	case precision <= 38:
		e.physical, e.length = typeFixed, 16
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	case precision <= 76:
		e.physical, e.length = typeFixed, 32
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	}
	return nil
}

// encoder returns a function that appends a run of values in the plain encoding,
// but a boolean as a byte.
func (l *leafWriter) encoder(values arrow.Array) (func(dst []byte, from, to int) []byte, error) {
	values, err := cast.To(values, l.stored)
	if err != nil {
		return nil, err
	}
	switch a := values.(type) {
	case *array.Null:
		return nil, nil
	case *array.Boolean:
		return func(dst []byte, from, to int) []byte {
			for i := from; i < to; i++ {
				dst = append(dst, 0)
				if a.Value(i) {
					dst[len(dst)-1] = 1
				}
			}
			return dst
		}, nil
	case *array.String, *array.Binary:
		return sizedEncoder[int32](a.Data()), nil
	case *array.LargeString, *array.LargeBinary:
		return sizedEncoder[int64](a.Data()), nil
	}
	data, width := column.Values(values.Data()), column.Width(l.stored)
	bigEndian := l.element.logical.kind == logicalDecimal && l.element.physical == typeFixed
	return func(dst []byte, from, to int) []byte {
		at := len(dst)
		for dst = append(dst, data[from*width:to*width]...); bigEndian && at < len(dst); at += width {
			slices.Reverse(dst[at : at+width])
		}
		return dst
	}, nil
}

func sizedEncoder[O int32 | int64](d arrow.ArrayData) func(dst []byte, from, to int) []byte {
	offsets, data := column.Offsets[O](d), column.Bytes(d)
	return func(dst []byte, from, to int) []byte {
		at := len(dst)
		room := int(offsets[to]-offsets[from]) + 4*(to-from) + shortValue
		dst = slices.Grow(dst, room)[:at+room]
		return dst[:putSized(dst, at, data, offsets[from:to+1])]
	}
}

// putSized puts each value behind its size, from dst[at] on, and returns where they end.
// dst needs room for shortValue more bytes.
func putSized[O int32 | int64](dst []byte, at int, data []byte, offsets []O) int {
	start := int(offsets[0])
	for _, next := range offsets[1:] {
		n := int(next) - start
		to := (*[4 + shortValue]byte)(dst[at : at+4+shortValue : at+4+shortValue])
		binary.LittleEndian.PutUint32(to[:], uint32(n))
		if n <= shortValue && start+shortValue <= len(data) { // as in copyValue
			from := (*[shortValue]byte)(data[start : start+shortValue : start+shortValue])
			*(*[16]byte)(to[4:]), *(*[16]byte)(to[20:]) = [16]byte(from[:]), [16]byte(from[16:])
		} else {
			copy(dst[at+4:], data[start:next])
		}
		at += 4 + n
		start += n
	}
	return at
}
