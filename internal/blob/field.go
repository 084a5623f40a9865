package blob

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/names"
)

// What marks a field as a blob. The keys of a blob's settings start with MetadataKey too.
const (
	MetadataKey   = column.BlobKey
	ExtensionName = "lance.blob.v2"
)

// The children of a blob of version 2. A table may have only the first two.
const (
	dataChild = iota
	uriChild
	positionChild
	sizeChild
)

var children = []arrow.Field{
	dataChild:     {Name: "data", Type: arrow.BinaryTypes.LargeBinary, Nullable: true},
	uriChild:      {Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
	positionChild: {Name: "position", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	sizeChild:     {Name: "size", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
}

// The two types of version 2.
var (
	withRanges    = arrow.StructOf(children...)
	withoutRanges = arrow.StructOf(children[:positionChild]...)
)

// Version returns 1 or 2 for a plain field that is a blob, and 0 for any other.
func Version(f arrow.Field) int {
	if f.Type.ID() == arrow.LARGE_BINARY && f.Metadata.FindKey(MetadataKey) >= 0 {
		return 1
	}
	if name, _ := f.Metadata.GetValue(column.ExtensionName); name != ExtensionName || f.Type.ID() != arrow.STRUCT {
		return 0
	}
	have := column.Children(f.Type)
	same := func(a, b arrow.Field) bool { return a.Name == b.Name && a.Type.ID() == b.Type.ID() }
	if slices.EqualFunc(have, children, same) || slices.EqualFunc(have, children[:positionChild], same) {
		return 2
	}
	return 0
}

// Parts returns the type whose children can be assigned in a field. A blob of version 1 has
// none of its own, and takes those of version 2.
func Parts(f arrow.Field) arrow.DataType {
	if Version(f) == 1 {
		return withRanges
	}
	return f.Type
}

// In says whether a field is a blob or holds one at any depth.
func In(f arrow.Field) bool {
	return Version(f) > 0 || slices.ContainsFunc(column.Children(f.Type), In)
}

// Upgraded returns f with each blob of version 1 as one of version 2.
func Upgraded(f arrow.Field) arrow.Field {
	switch {
	case Version(f) == 1:
		metadata := f.Metadata.ToMap()
		delete(metadata, MetadataKey)
		metadata[column.ExtensionName] = ExtensionName
		f.Type = withoutRanges
		f.Metadata = arrow.MetadataFrom(metadata)
	case Version(f) == 0 && In(f) && isContainer(f.Type):
		fields := column.Children(f.Type)
		for i := range fields {
			fields[i] = Upgraded(fields[i])
		}
		f.Type = column.WithChildren(f.Type, fields)
	}
	return f
}

// isContainer says whether blobs may lie in a type.
func isContainer(t arrow.DataType) bool {
	return t.ID() == arrow.STRUCT || t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST
}

// destinations returns, for each child of from, the child of to into which a cast puts it.
// It is nil for a child that has none.
func destinations(from, to arrow.DataType) []*arrow.Field {
	have, want := column.Children(from), column.Children(to)
	found := make([]*arrow.Field, len(have))
	switch {
	case from.ID() == arrow.STRUCT && to.ID() == arrow.STRUCT:
		pairs, _ := names.Pair(names.Of(want), names.Of(have)) // the cast reports ambiguous names
		for i, c := range pairs {
			if c >= 0 {
				found[c] = &want[i]
			}
		}
	case arrow.IsListLike(from.ID()) && arrow.IsListLike(to.ID()) && from.ID() != arrow.MAP:
		found[0] = &want[0]
	}
	return found
}

// Fits says whether each blob in from goes into a blob when from is stored in to.
func Fits(from, to arrow.Field) bool {
	if Version(from) > 0 || Version(to) > 0 {
		return Version(to) > 0 && (Version(from) > 0 || !In(from))
	}
	have := column.Children(from.Type)
	for i, destination := range destinations(from.Type, to.Type) {
		if In(have[i]) && (destination == nil || !Fits(have[i], *destination)) {
			return false
		}
	}
	return true
}

// Paths lists the ways, through structs, to the values in from that become blobs when from
// is stored in to.
func Paths(from arrow.DataType, to arrow.Field) (paths [][]int) {
	if Version(to) > 0 {
		return [][]int{{}}
	}
	if from.ID() != arrow.STRUCT {
		return nil
	}
	for i, destination := range destinations(from, to.Type) {
		if destination == nil {
			continue
		}
		for _, rest := range Paths(column.Children(from)[i].Type, *destination) {
			paths = append(paths, append([]int{i}, rest...))
		}
	}
	return paths
}
