package schema

import (
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

const (
	extensionNameKey = "ARROW:extension:name"
	extensionDataKey = "ARROW:extension:metadata"

	arrowJSON = "arrow.json"
	lanceJSON = "lance.json"
	bfloat16  = "lance.bfloat16"
)

// simpleTypes are the types whose string has no free parameter.
var simpleTypes = []struct {
	name string
	typ  arrow.DataType
}{
	{"null", arrow.Null},
	{"bool", arrow.FixedWidthTypes.Boolean},
	{"int8", arrow.PrimitiveTypes.Int8},
	{"int16", arrow.PrimitiveTypes.Int16},
	{"int32", arrow.PrimitiveTypes.Int32},
	{"int64", arrow.PrimitiveTypes.Int64},
	{"uint8", arrow.PrimitiveTypes.Uint8},
	{"uint16", arrow.PrimitiveTypes.Uint16},
	{"uint32", arrow.PrimitiveTypes.Uint32},
	{"uint64", arrow.PrimitiveTypes.Uint64},
	{"halffloat", arrow.FixedWidthTypes.Float16},
	{"float", arrow.PrimitiveTypes.Float32},
	{"double", arrow.PrimitiveTypes.Float64},
	{"string", arrow.BinaryTypes.String},
	{"binary", arrow.BinaryTypes.Binary},
	{"large_string", arrow.BinaryTypes.LargeString},
	{"large_binary", arrow.BinaryTypes.LargeBinary},
	{"date32:day", arrow.FixedWidthTypes.Date32},
	{"date64:ms", arrow.FixedWidthTypes.Date64},
	{"time32:s", arrow.FixedWidthTypes.Time32s},
	{"time32:ms", arrow.FixedWidthTypes.Time32ms},
	{"time64:us", arrow.FixedWidthTypes.Time64us},
	{"time64:ns", arrow.FixedWidthTypes.Time64ns},
	{"duration:s", arrow.FixedWidthTypes.Duration_s},
	{"duration:ms", arrow.FixedWidthTypes.Duration_ms},
	{"duration:us", arrow.FixedWidthTypes.Duration_us},
	{"duration:ns", arrow.FixedWidthTypes.Duration_ns},
}

// arrowTypes is a type in both its Arrow forms.
type arrowTypes struct{ declared, plain arrow.DataType }

func same(t arrow.DataType) arrowTypes { return arrowTypes{t, t} }

// resolve works out the Arrow forms of f and its descendants.
func (f *Field) resolve(depth int) error {
	if depth > MaxDepth {
		return tooDeep(f.Name)
	}
	declared, plain := make([]arrow.Field, len(f.Children)), make([]arrow.Field, len(f.Children))
	for i, child := range f.Children {
		if err := child.resolve(depth + 1); err != nil {
			return err
		}
		declared[i], plain[i] = child.declared, child.plain
	}
	logical := f.proto.GetLogicalType()
	t := arrowTypes{nestedType(logical, declared), nestedType(logical, plain)}
	if t.plain == nil && len(f.Children) == 0 {
		t = leafType(logical, depth)
	}
	if t.plain == nil || t.declared == nil {
		return fault.Unsupported("column %q has the type %.80q with %d child fields, which graft does not know", f.Path(), logical, len(f.Children))
	}
	metadata := map[string][]byte{}
	maps.Copy(metadata, f.proto.GetMetadata())
	if f.IsJSON() {
		metadata[extensionNameKey], metadata[extensionDataKey] = []byte(arrowJSON), nil
	} else if name := f.extensionName(); name != "" {
		metadata[extensionNameKey] = []byte(name)
	}
	f.declared, f.plain = arrowFields(f.Name, f.Nullable, t, metadata)
	return nil
}

func tooDeep(name string) error {
	return fault.Unsupported("field %q is nested more than %d levels deep", name, MaxDepth)
}

// arrowFields may change metadata.
func arrowFields(name string, nullable bool, t arrowTypes, metadata map[string][]byte) (declared, plain arrow.Field) {
	plain = arrow.Field{Name: name, Type: t.plain, Nullable: nullable, Metadata: arrowMetadata(metadata)}
	declared = plain
	declared.Type = t.declared
	if known := arrow.GetExtensionType(string(metadata[extensionNameKey])); known != nil {
		if extension, err := known.Deserialize(t.declared, string(metadata[extensionDataKey])); err == nil {
			delete(metadata, extensionNameKey)
			delete(metadata, extensionDataKey)
			declared.Type, declared.Metadata = extension, arrowMetadata(metadata)
		}
	}
	return declared, plain
}

// nestedType returns nil unless logical names a parent of such children.
func nestedType(logical string, children []arrow.Field) arrow.DataType {
	if logical == "struct" {
		return arrow.StructOf(children...)
	}
	if len(children) != 1 {
		return nil
	}
	item := children[0]
	switch logical {
	case "list", "list.struct":
		return arrow.ListOfField(item)
	case "large_list", "large_list.struct":
		return arrow.LargeListOfField(item)
	case "map":
		if entry, ok := item.Type.(*arrow.StructType); ok && entry.NumFields() == 2 && !entry.Field(0).Nullable {
			return arrow.MapOfFields(entry.Field(0), entry.Field(1))
		}
	}
	if text, ok := strings.CutPrefix(logical, "fixed_size_list:struct:"); ok {
		if size, ok := number(text, 1, math.MaxInt32); ok {
			return arrow.FixedSizeListOfField(size, item)
		}
	}
	return nil
}

// leafType returns nil types unless logical names a type without child fields.
func leafType(logical string, depth int) arrowTypes {
	for _, simple := range simpleTypes {
		if simple.name == logical {
			return same(simple.typ)
		}
	}
	if depth > MaxDepth {
		return arrowTypes{}
	}
	kind, rest, _ := strings.Cut(logical, ":")
	switch kind {
	case "json":
		return same(arrow.BinaryTypes.String)
	case "fixed_size_binary":
		if width, ok := number(rest, 0, math.MaxInt32); ok {
			return same(&arrow.FixedSizeBinaryType{ByteWidth: int(width)})
		}
	case "timestamp":
		return same(timestampType(rest))
	case "decimal":
		return same(decimalType(rest))
	case "dict":
		rest, _ = cutLast(rest)
		valueName, indexName := cutLast(rest)
		value, index := leafType(valueName, depth+1).plain, leafType(indexName, depth+1).plain
		if value != nil && index != nil && arrow.IsInteger(index.ID()) {
			return arrowTypes{&arrow.DictionaryType{IndexType: index, ValueType: value}, value}
		}
	case "fixed_size_list":
		return vectorType(rest, depth)
	}
	return arrowTypes{}
}

func vectorType(text string, depth int) arrowTypes {
	itemName, sizeText := cutLast(text)
	item, metadata := leafType(itemName, depth+1), map[string][]byte{}
	if itemName == bfloat16 {
		item = same(&arrow.FixedSizeBinaryType{ByteWidth: 2})
		metadata[extensionNameKey], metadata[extensionDataKey] = []byte(bfloat16), nil
	}
	size, ok := number(sizeText, 1, math.MaxInt32)
	if !ok || item.plain == nil || itemName == "json" {
		return arrowTypes{}
	}
	declared, plain := arrowFields("item", true, item, metadata)
	return arrowTypes{arrow.FixedSizeListOfField(size, declared), arrow.FixedSizeListOfField(size, plain)}
}

func timestampType(text string) arrow.DataType {
	unitName, zone, ok := strings.Cut(text, ":")
	if zone == "-" {
		zone = ""
	}
	for _, unit := range arrow.TimeUnitValues {
		if ok && unit.String() == unitName {
			return &arrow.TimestampType{Unit: unit, TimeZone: zone}
		}
	}
	return nil
}

func decimalType(text string) arrow.DataType {
	text, scaleText := cutLast(text)
	bits, precisionText := cutLast(text)
	precision, okPrecision := number(precisionText, 1, 76)
	scale, okScale := number(scaleText, math.MinInt8, math.MaxInt8)
	switch {
	case !okPrecision || !okScale:
	case bits == "128" && precision <= 38:
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	case bits == "256":
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	}
	return nil
}

func cutLast(text string) (before, after string) {
	i := strings.LastIndexByte(text, ':')
	return text[:max(i, 0)], text[i+1:]
}

func number(text string, least, most int64) (int32, bool) {
	n, err := strconv.ParseInt(text, 10, 32)
	return int32(n), err == nil && least <= n && n <= most
}
