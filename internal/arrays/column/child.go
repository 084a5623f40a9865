package column

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// StructOf makes a struct of children, which is NULL where nullLike is. That may be nil.
func StructOf(t arrow.DataType, rows int, children []arrow.ArrayData, nullLike arrow.Array) arrow.Array {
	var valid []byte
	if nullLike != nil {
		valid = Validity(nullLike)
	}
	return NewNested(t, rows, valid, children)
}

// Child returns a child of a struct, which is NULL wherever the struct is.
func Child(parent *array.Struct, index int) arrow.Array {
	child := parent.Field(index)
	if parent.NullN() == 0 || child.DataType().ID() == arrow.NULL {
		return child
	}
	d := child.Data()
	valid := Bitmap(d.Offset()+d.Len(), false)
	bitutil.CopyBitmap(parent.NullBitmapBytes(), parent.Data().Offset(), d.Len(), valid, d.Offset())
	if child.NullN() > 0 {
		for i, bits := range child.NullBitmapBytes()[:len(valid)] {
			valid[i] &= bits
		}
	}
	return WithValidity(d, valid)
}

// WithValidity gives d other validity bits. Like its own, they start d.Offset() bits before its first row.
func WithValidity(d arrow.ArrayData, valid []byte) arrow.Array {
	nulls := d.Len() - bitutil.CountSetBits(valid, d.Offset(), d.Len())
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, d.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(d.DataType(), d.Len(), buffers, d.Children(), nulls, d.Offset()))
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
