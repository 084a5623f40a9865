package column

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/names"
)

// Extend returns t with the struct children that only other has, after its own and nullable.
// It looks into structs and lists at any depth. A type that gains nothing is returned itself.
func Extend(t, other arrow.DataType) arrow.DataType {
	children, offered := Children(t), Children(other)
	switch {
	case t.ID() == arrow.STRUCT && other.ID() == arrow.STRUCT:
		own, extended := names.Of(children), append([]arrow.Field{}, children...)
		for _, f := range offered {
			i, ambiguous := names.Find(own, f.Name)
			switch {
			case ambiguous != nil: // which the cast reports
			case i < 0:
				extended = append(extended, Nullable(f))
			case IsExtensible(extended[i]):
				extended[i].Type = Extend(extended[i].Type, f.Type)
			}
		}
		if result := arrow.StructOf(extended...); !arrow.TypeEqual(result, t) {
			return result
		}
	case isList(t) && isList(other) && IsExtensible(children[0]):
		item := children[0]
		item.Type = Extend(item.Type, offered[0].Type)
		if !arrow.TypeEqual(item.Type, children[0].Type) {
			return ListLike(t, item)
		}
	}
	return t
}

func isList(t arrow.DataType) bool { return arrow.IsListLike(t.ID()) && t.ID() != arrow.MAP }

// IsExtensible says whether Extend could add anything to a field. The children of an
// extension type, such as a blob, are fixed.
func IsExtensible(f arrow.Field) bool {
	if f.Metadata.FindKey(ExtensionName) >= 0 {
		return false
	}
	return f.Type.ID() == arrow.STRUCT || isList(f.Type) && IsExtensible(Children(f.Type)[0])
}

// AddedChildren calls visit with each child that Extend has added to t, and its path.
func AddedChildren(path string, t, extended arrow.DataType, visit func(path string, child arrow.Field)) {
	own := Children(t)
	for i, f := range Children(extended) {
		switch {
		case i >= len(own):
			visit(path+"."+f.Name, f)
		case t.ID() == arrow.STRUCT:
			AddedChildren(path+"."+f.Name, own[i].Type, f.Type, visit)
		default: // a list's item has no name of the user's
			AddedChildren(path, own[i].Type, f.Type, visit)
		}
	}
}
