package column

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// StructOf makes a struct of children, which is NULL where nullLike is. That may be nil.
func StructOf(t arrow.DataType, rows int, children []arrow.ArrayData, nullLike arrow.Array) arrow.Array {
	var valid []byte
	if nullLike != nil {
		valid = Validity(nullLike)
	}
	return NewNested(t, rows, valid, children)
}

// ReplaceChild returns a with what change makes of the struct child that path leads
// to. An empty path means a itself.
func ReplaceChild(a arrow.Array, path []int, change func(arrow.Array) (arrow.Array, error)) (arrow.Array, error) {
	if len(path) == 0 {
		return change(a)
	}
	parent := a.(*array.Struct)
	changed, err := ReplaceChild(parent.Field(path[0]), path[1:], change)
	if err != nil {
		return nil, err
	}
	children := make([]arrow.ArrayData, parent.NumField())
	for i := range children {
		children[i] = parent.Field(i).Data()
	}
	children[path[0]] = changed.Data()
	return StructOf(a.DataType(), a.Len(), children, a), nil
}
