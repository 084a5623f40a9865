// Package schema is the field tree of a Lance table or file.
//
// Lance stores a schema as a flat list of fields, parents first. Each has an id
// that survives renames, the id of its parent (-1 at the top) and its type as a
// string such as "timestamp:us:UTC". Structs, lists, maps and fixed-size lists
// of structs have child fields; any other fixed-size list is a leaf whose type
// string spells out the item.
//
// Every field has two Arrow forms. The declared one is what a user sees. The
// plain one, in which dictionaries and extension types are replaced by the type
// of their values, is what graft computes with.
//
// Schemas and fields are immutable and may be shared between goroutines.
package schema

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// MaxDepth is the deepest nesting of types that graft accepts.
const MaxDepth = 64

// Schema is a list of top-level fields.
type Schema struct {
	Fields   []*Field
	Metadata map[string][]byte

	all             []*Field
	byID            map[int32]*Field
	declared, plain *arrow.Schema
}

// Field is a node of the tree.
type Field struct {
	ID       int32
	Name     string
	Nullable bool
	Parent   *Field // nil at the top
	Children []*Field

	proto           *pb.Field
	declared, plain arrow.Field
	// describes is the version of the blob whose descriptor the field is, or 0.
	describes int
}

// FromProto builds the tree from the list in a manifest or file descriptor.
func FromProto(fields []*pb.Field, metadata map[string][]byte) (*Schema, error) {
	s := &Schema{Metadata: metadata, byID: make(map[int32]*Field, len(fields))}
	for _, p := range fields {
		f := &Field{ID: p.GetId(), Name: p.GetName(), Nullable: p.GetNullable(), proto: p}
		if f.ID < 0 || s.byID[f.ID] != nil {
			return nil, fault.Damaged("field %q has the negative or repeated id %d", f.Name, f.ID)
		}
		f.Parent = s.byID[p.GetParentId()]
		switch {
		case p.GetParentId() == -1:
			s.Fields = append(s.Fields, f)
		case f.Parent != nil:
			f.Parent.Children = append(f.Parent.Children, f)
		default:
			return nil, fault.Damaged("field %q has the unknown parent %d", f.Name, p.GetParentId())
		}
		s.byID[f.ID] = f
	}
	declared, plain := make([]arrow.Field, len(s.Fields)), make([]arrow.Field, len(s.Fields))
	for i, f := range s.Fields {
		if err := f.resolve(1); err != nil {
			return nil, err
		}
		declared[i], plain[i] = f.declared, f.plain
		s.all = f.appendTree(s.all)
	}
	meta := arrowMetadata(metadata)
	s.declared, s.plain = arrow.NewSchema(declared, &meta), arrow.NewSchema(plain, &meta)
	return s, nil
}

// Proto lists every field, parents first. The messages must not be changed.
func (s *Schema) Proto() []*pb.Field {
	fields := make([]*pb.Field, len(s.all))
	for i, f := range s.all {
		fields[i] = f.proto
	}
	return fields
}

// Declared returns the schema as a user sees it.
func (s *Schema) Declared() *arrow.Schema { return s.declared }

// Plain returns the schema in plain types.
func (s *Schema) Plain() *arrow.Schema { return s.plain }

// All lists every field, parents first.
func (s *Schema) All() []*Field { return s.all }

// ByID returns the field at any depth with this id, or nil.
func (s *Schema) ByID(id int32) *Field { return s.byID[id] }

// ByName returns the top-level field with exactly this name, or nil.
func (s *Schema) ByName(name string) *Field {
	if found := s.plain.FieldIndices(name); len(found) > 0 {
		return s.Fields[found[0]]
	}
	return nil
}

// PrimaryKey lists the fields of the declared key in key order: those with a
// position first, then the others by id.
func (s *Schema) PrimaryKey() []*Field {
	var key []*Field
	for _, f := range s.all {
		if f.proto.GetUnenforcedPrimaryKey() || f.proto.GetUnenforcedPrimaryKeyPosition() > 0 {
			key = append(key, f)
		}
	}
	slices.SortFunc(key, func(a, b *Field) int {
		// Position 0, which means none, wraps around to the end.
		return cmp.Or(
			cmp.Compare(a.proto.GetUnenforcedPrimaryKeyPosition()-1, b.proto.GetUnenforcedPrimaryKeyPosition()-1),
			cmp.Compare(a.ID, b.ID))
	})
	return key
}

// Proto returns the field's own message, which must not be changed.
func (f *Field) Proto() *pb.Field { return f.proto }

// Declared returns the field as a user sees it. An extension type that is not
// registered with Arrow shows as its storage type, named in the metadata.
func (f *Field) Declared() arrow.Field { return f.declared }

// Plain returns the field in plain types.
func (f *Field) Plain() arrow.Field { return f.plain }

// Meta returns one value of the field's metadata, or "".
func (f *Field) Meta(key string) string { return string(f.proto.GetMetadata()[key]) }

// Path joins the names from the top-level field down to f with dots.
func (f *Field) Path() string {
	if f.Parent == nil {
		return f.Name
	}
	return f.Parent.Path() + "." + f.Name
}

// Tree lists f and its descendants, parents first.
func (f *Field) Tree() []*Field { return f.appendTree(nil) }

func (f *Field) appendTree(list []*Field) []*Field {
	list = append(list, f)
	for _, child := range f.Children {
		list = child.appendTree(list)
	}
	return list
}

// IsJSON reports whether files hold the field as JSONB in large binary values.
// Its Arrow forms are JSON text.
func (f *Field) IsJSON() bool { return f.proto.GetLogicalType() == "json" }

// IsPacked reports whether f is a struct whose children share one column.
func (f *Field) IsPacked() bool {
	return f.describes > 0 || f.plain.Type.ID() == arrow.STRUCT && (isTrue(f.Meta("packed")) || isTrue(f.Meta("lance-encoding:packed")))
}

func (f *Field) extensionName() string {
	return cmp.Or(f.proto.GetExtensionName(), f.Meta(extensionNameKey))
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "1", "yes", "on", "y"}, strings.ToLower(text))
}

func arrowMetadata(metadata map[string][]byte) arrow.Metadata {
	keys := slices.Sorted(maps.Keys(metadata))
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = string(metadata[key])
	}
	return arrow.NewMetadata(keys, values)
}
