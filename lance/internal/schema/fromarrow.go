package schema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Values of Field.encoding. Only format 0.1 acts on them, but Lance still sets them.
const (
	legacyPlain      = 1
	legacyVariable   = 2
	legacyDictionary = 3
)

// FromArrow makes the schema of a new table or file, numbering the fields from
// 0, parents first. It takes declared or plain types. Views and run-end encoded
// types become the ordinary type with the same values.
func FromArrow(source *arrow.Schema) (*Schema, error) {
	for _, field := range source.Fields() {
		if strings.Contains(field.Name, ".") {
			return nil, fault.Input("column %q: Lance allows no dot in a column's name; rename it", field.Name)
		}
	}
	fields, err := appendFields(nil, source.Fields(), -1, "", 1)
	if err != nil {
		return nil, err
	}
	return FromProto(fields, protoMetadata(source.Metadata()))
}

func appendFields(list []*pb.Field, siblings []arrow.Field, parent int32, prefix string, depth int) ([]*pb.Field, error) {
	seen := make(map[string]bool, len(siblings))
	for _, field := range siblings {
		path := prefix + field.Name
		if depth > MaxDepth {
			return nil, tooDeep(field.Name)
		}
		if seen[field.Name] {
			return nil, fault.Input("column %q appears twice; rename one", path)
		}
		seen[field.Name] = true
		p, children := protoField(field, depth)
		if p.GetLogicalType() == "" {
			return nil, fault.Unsupported("column %q: Lance cannot store the type %s; cast it or leave it out", path, field.Type)
		}
		p.Id, p.ParentId = int32(len(list)), parent
		var err error
		list, err = appendFields(append(list, p), children, p.GetId(), path+".", depth+1)
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

// protoField leaves the logical type empty if Lance has none for the field.
func protoField(field arrow.Field, depth int) (*pb.Field, []arrow.Field) {
	t, metadata := storage(field)
	p := &pb.Field{Name: field.Name, Nullable: field.Nullable, Metadata: metadata}
	var children []arrow.Field
	p.LogicalType, children = logicalType(t, depth)
	name := string(metadata[extensionNameKey])
	if name == arrowJSON && (p.LogicalType == "string" || p.LogicalType == "large_string") {
		p.LogicalType, name = "json", lanceJSON
		metadata[extensionNameKey], metadata[extensionDataKey] = []byte(name), nil
	}
	p.ExtensionName = name

	switch t.(type) {
	case *arrow.StructType, *arrow.NullType:
	case *arrow.DictionaryType:
		p.Encoding, p.Dictionary = legacyDictionary, []byte{}
	case arrow.BinaryDataType:
		p.Encoding = legacyVariable
	default:
		p.Encoding = legacyPlain
	}
	position := func(key string) uint32 {
		n, _ := number(string(metadata[key]), 0, 1<<31-1)
		return uint32(max(n, 0))
	}
	p.UnenforcedPrimaryKeyPosition = position("lance-schema:unenforced-primary-key:position")
	p.UnenforcedPrimaryKey = p.UnenforcedPrimaryKeyPosition > 0 || isTrue(string(metadata["lance-schema:unenforced-primary-key"]))
	p.UnenforcedClusteringKeyPosition = position("lance-schema:unenforced-clustering-key:position")
	return p, children
}

// storage strips run-end encoding and moves an extension type into the metadata.
func storage(field arrow.Field) (arrow.DataType, map[string][]byte) {
	t, metadata := field.Type, protoMetadata(field.Metadata)
	for {
		switch wrapper := t.(type) {
		case arrow.ExtensionType:
			metadata[extensionNameKey] = []byte(wrapper.ExtensionName())
			metadata[extensionDataKey] = []byte(wrapper.Serialize())
			t = wrapper.StorageType()
		case *arrow.RunEndEncodedType:
			t = wrapper.Encoded()
		default:
			return t, metadata
		}
	}
}

// logicalType returns Lance's string for t, or "", and the child fields it gets.
func logicalType(t arrow.DataType, depth int) (string, []arrow.Field) {
	switch t := t.(type) {
	case *arrow.StructType:
		return "struct", t.Fields()
	case *arrow.MapType:
		return "map", []arrow.Field{{Name: "entries", Type: t.Elem()}}
	case *arrow.ListType:
		return listType("list", t.ElemField())
	case *arrow.ListViewType:
		return listType("list", t.ElemField())
	case *arrow.LargeListType:
		return listType("large_list", t.ElemField())
	case *arrow.LargeListViewType:
		return listType("large_list", t.ElemField())
	case *arrow.FixedSizeListType:
		if item, _ := storage(t.ElemField()); item.ID() == arrow.STRUCT && t.Len() > 0 {
			return fmt.Sprintf("fixed_size_list:struct:%d", t.Len()), t.Fields()
		}
	case *arrow.DictionaryType:
		// Lance cannot parse a dictionary whose value type has parameters.
		if value := leafName(t.ValueType, depth); value != "" && !strings.Contains(value, ":") {
			return "dict:" + value + ":" + leafName(t.IndexType, depth) + ":false", nil
		}
	}
	return leafName(t, depth), nil
}

func listType(name string, item arrow.Field) (string, []arrow.Field) {
	if t, _ := storage(item); t.ID() == arrow.STRUCT {
		name += ".struct"
	}
	return name, []arrow.Field{item}
}

func leafName(t arrow.DataType, depth int) string {
	switch t := t.(type) {
	case *arrow.StringViewType:
		return "string"
	case *arrow.BinaryViewType:
		return "binary"
	case *arrow.FixedSizeBinaryType:
		return "fixed_size_binary:" + strconv.Itoa(t.ByteWidth)
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal:128:%d:%d", t.Precision, t.Scale)
	case *arrow.Decimal256Type:
		return fmt.Sprintf("decimal:256:%d:%d", t.Precision, t.Scale)
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return fmt.Sprintf("timestamp:%s:-", t.Unit)
		}
		return fmt.Sprintf("timestamp:%s:%s", t.Unit, t.TimeZone)
	case *arrow.FixedSizeListType:
		return vectorName(t, depth)
	}
	for _, simple := range simpleTypes {
		if arrow.TypeEqual(simple.typ, t) {
			return simple.name
		}
	}
	return ""
}

func vectorName(t *arrow.FixedSizeListType, depth int) string {
	if t.Len() < 1 || depth >= MaxDepth {
		return ""
	}
	item, metadata := storage(t.ElemField())
	name := leafName(item, depth+1)
	if extension := string(metadata[extensionNameKey]); extension == bfloat16 && name == "fixed_size_binary:2" {
		name = bfloat16
	} else if extension != "" || name == "" {
		return ""
	}
	return fmt.Sprintf("fixed_size_list:%s:%d", name, t.Len())
}

func protoMetadata(metadata arrow.Metadata) map[string][]byte {
	out := make(map[string][]byte, metadata.Len())
	for i, key := range metadata.Keys() {
		out[key] = []byte(metadata.Values()[i])
	}
	return out
}
