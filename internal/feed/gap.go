package feed

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Gap is a field that rows of a source may lack: a key of JSON, a child of a
// struct, or a column that only some files have. It is the index of a column,
// then that of a struct's child at each level. Lists and maps are single values.
//
// An absent field reads as NULL. Its mask, a boolean column, tells the two apart:
//
//	true   the row lacks the field, or a struct around it
//	false  the row has the field, perhaps as an explicit NULL
//	NULL   a struct around it is an explicit NULL
type Gap []int

// Within says whether g is outer or lies inside it.
func (g Gap) Within(outer Gap) bool {
	return len(outer) <= len(g) && slices.Equal(g[:len(outer)], outer)
}

// Child returns the path of a child of g.
func (g Gap) Child(index int) Gap { return append(slices.Clip(g), index) }

// FindGap returns the index of a path among gaps, or -1.
func FindGap(gaps []Gap, path Gap) int {
	return slices.IndexFunc(gaps, func(g Gap) bool { return slices.Equal(g, path) })
}

// NearestGap returns the index of the innermost of gaps that holds a path, or -1.
func NearestGap(gaps []Gap, path Gap) int {
	for depth := len(path); depth > 0; depth-- {
		if i := FindGap(gaps, path[:depth]); i >= 0 {
			return i
		}
	}
	return -1
}

// ChildGaps lists the paths of all that a field of type t holds in structs, each
// parent before its children.
func ChildGaps(path Gap, t arrow.DataType) (gaps []Gap) {
	parent, ok := t.(*arrow.StructType)
	if !ok {
		return nil
	}
	for i, child := range parent.Fields() {
		gaps = append(gaps, path.Child(i))
		gaps = append(gaps, ChildGaps(path.Child(i), child.Type)...)
	}
	return gaps
}

// FieldOf describes a column that Feed.Read takes: a field of schema, or a mask.
func FieldOf(schema *arrow.Schema, column int) arrow.Field {
	if column < schema.NumFields() {
		return schema.Field(column)
	}
	return arrow.Field{Name: "absent", Type: arrow.FixedWidthTypes.Boolean, Nullable: true}
}

// UniformMask is the mask of a field that all of some rows lack, or none.
func UniformMask(rows int, absent bool) arrow.Array {
	return column.New(arrow.FixedWidthTypes.Boolean, rows, nil, column.Bitmap(rows, absent))
}

// IsAbsent reads one row of a mask.
func IsAbsent(mask *array.Boolean, row int) bool { return mask.IsValid(row) && mask.Value(row) }

// LackingMask is the mask of a child that a struct's type does not have at all.
// The struct is at children within values, and parentMask is its own mask.
func LackingMask(values arrow.Array, children []int, parentMask arrow.Array) arrow.Array {
	rows := values.Len()
	valid := column.Bitmap(rows, true)
	for depth := 0; ; depth++ {
		if values.DataType().ID() == arrow.NULL {
			clear(valid)
			break
		}
		if values.NullN() > 0 {
			bitutil.BitmapAnd(valid, values.NullBitmapBytes(), 0, int64(values.Data().Offset()), valid, 0, int64(rows))
		}
		if depth == len(children) {
			break
		}
		values = values.(*array.Struct).Field(children[depth])
	}
	parent := parentMask.(*array.Boolean)
	for row := range rows {
		if IsAbsent(parent, row) {
			bitutil.SetBit(valid, row)
		}
	}
	return column.New(arrow.FixedWidthTypes.Boolean, rows, valid, column.Bitmap(rows, true))
}

// CountMask counts the rows of a mask that lack the field, and those that have it.
func CountMask(mask arrow.Array) (lacking, having int) {
	flags := mask.(*array.Boolean)
	for row := range flags.Len() {
		if IsAbsent(flags, row) {
			lacking++
		}
	}
	return lacking, flags.Len() - flags.NullN() - lacking
}
