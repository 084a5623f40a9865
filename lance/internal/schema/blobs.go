package schema

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// IsBlob reports whether the field itself is marked as a blob of either version.
func (f *Field) IsBlob() bool {
	_, marked := f.proto.GetMetadata()[blob.MetadataKey]
	return marked || f.extensionName() == blob.ExtensionName
}

// HasBlob reports whether f or one of its descendants is a blob.
func (f *Field) HasBlob() bool {
	return f.IsBlob() || slices.ContainsFunc(f.Children, (*Field).HasBlob)
}

// BlobVersion returns 1 or 2 for a blob or its descriptor, and 0 for any other field.
func (f *Field) BlobVersion() int {
	if f.describes > 0 {
		return f.describes
	}
	return blob.Version(f.plain)
}

// The children of a descriptor, by the version of its blob.
var descriptorChildren = [...][]*pb.Field{
	1: {
		{Name: "position", LogicalType: "uint64", Encoding: legacyPlain},
		{Name: "size", LogicalType: "uint64", Encoding: legacyPlain},
	},
	2: {
		{Name: "kind", LogicalType: "uint8", Encoding: legacyPlain},
		{Name: "position", LogicalType: "uint64", Encoding: legacyPlain},
		{Name: "size", LogicalType: "uint64", Encoding: legacyPlain},
		{Name: "blob_id", LogicalType: "uint32", Encoding: legacyPlain},
		{Name: "blob_uri", LogicalType: "string", Encoding: legacyVariable},
	},
}

// Stored returns the field as a file's pages hold it. There each blob is a descriptor: a
// packed struct that says where its payload is, and whose children have no ids.
func (f *Field) Stored() (*Field, error) {
	if !f.HasBlob() || f.describes > 0 {
		return f, nil
	}
	stored := *f
	stored.Children = nil
	if err := f.checkBlob(); err != nil {
		return nil, err
	}
	stored.describes = f.BlobVersion()
	for _, p := range descriptorChildren[stored.describes] {
		child := &Field{ID: -1, Name: p.Name, Parent: &stored, proto: p}
		if err := child.resolve(1); err != nil {
			return nil, err
		}
		stored.Children = append(stored.Children, child)
	}
	logical := "struct"
	for i := 0; stored.describes == 0 && i < len(f.Children); i++ {
		child, err := f.Children[i].Stored()
		if err != nil {
			return nil, err
		}
		stored.Children = append(stored.Children, child)
		logical = f.proto.GetLogicalType()
	}
	var fields []arrow.Field
	for _, child := range stored.Children {
		fields = append(fields, child.plain)
	}
	stored.plain = arrow.Field{Name: f.Name, Type: nestedType(logical, fields), Nullable: f.Nullable}
	stored.declared = stored.plain
	return &stored, nil
}

// checkBlob refuses a blob, or a field around one, that Lance does not write and read back.
func (f *Field) checkBlob() error {
	id := f.plain.Type.ID()
	switch {
	case f.IsBlob() && f.BlobVersion() == 0:
		return fault.Unsupported("column %q is marked as a blob, but its type %s is neither large binary nor Lance's struct of data and uri; leave the column out", f.Path(), f.plain.Type)
	case !f.IsBlob() && (f.IsPacked() || id != arrow.STRUCT && id != arrow.LIST && id != arrow.LARGE_LIST):
		return fault.Unsupported("column %q has blobs inside a map, a fixed-size list or a packed struct, which graft does not support; leave the column out", f.Path())
	}
	for above := f.Parent; above != nil && f.BlobVersion() == 1; above = above.Parent {
		if above.plain.Type.ID() != arrow.STRUCT {
			return fault.Unsupported("column %q has blobs of version 1 inside a list, which graft does not support; leave the column out", above.Path())
		}
	}
	return nil
}

// FileProto is Proto for the descriptor of a data file. That shows a blob of version 2 as
// the struct that is stored, and one of version 1 as it is declared.
func (s *Schema) FileProto() (fields []*pb.Field) {
	var last int32
	for _, f := range s.all {
		last = max(last, f.ID)
	}
	for _, f := range s.all {
		if f.Parent != nil && f.Parent.BlobVersion() == 2 {
			continue
		}
		if f.BlobVersion() != 2 {
			fields = append(fields, f.proto)
			continue
		}
		marks := map[string][]byte{blob.MetadataKey: []byte("true"), "lance-encoding:packed": []byte("true")}
		fields = append(fields, &pb.Field{Name: f.Name, Id: f.ID, ParentId: f.proto.GetParentId(), LogicalType: "struct", Nullable: f.Nullable, Metadata: marks})
		for _, p := range descriptorChildren[2] {
			last++
			fields = append(fields, &pb.Field{Name: p.Name, Id: last, ParentId: f.ID, LogicalType: p.LogicalType, Encoding: p.Encoding})
		}
	}
	return fields
}
