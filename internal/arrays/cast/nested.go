package cast

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

func asError(err error) *Error {
	refused, _ := errors.AsType[*Error](err)
	return refused
}

// inChild moves an *Error from a struct's child to the struct.
func inChild(err error, name string) error {
	if refused := asError(err); refused != nil {
		refused.Path = "." + name + refused.Path
	}
	return err
}

// inItem moves an *Error from the items that offsets span to their list.
func inItem(err error, offsets []int64) error {
	if refused := asError(err); refused != nil {
		item := offsets[0] + int64(refused.Row)
		refused.Row = sort.Search(len(offsets), func(i int) bool { return offsets[i] > item }) - 1
		refused.Path = fmt.Sprintf("[%d]%s", item-offsets[refused.Row], refused.Path)
	}
	return err
}

// itemsOf returns a list's offsets, and the items from the first to the last.
func itemsOf(list array.ListLike) ([]int64, arrow.Array) {
	var offsets []int64
	switch d := list.Data(); {
	case d.DataType().ID() == arrow.FIXED_SIZE_LIST:
		offsets = strided(d.Len(), d.Offset(), int(d.DataType().(*arrow.FixedSizeListType).Len()))
	case column.IsLarge(d.DataType()):
		offsets = column.Offsets[int64](d)
	default:
		offsets = make([]int64, d.Len()+1)
		for i, at := range column.Offsets[int32](d) {
			offsets[i] = int64(at)
		}
	}
	return offsets, array.NewSlice(list.ListValues(), offsets[0], offsets[len(offsets)-1])
}

// masked makes NULL whatever lies under a NULL of a list, where it may be
// anything and must not fail a cast.
func masked(child, parent arrow.Array, offsets []int64) arrow.Array {
	if parent.NullN() == 0 || child.NullN() == child.Len() {
		return child
	}
	d := child.Data()
	valid := make([]byte, (d.Offset()+d.Len()+7)/8)
	if child.NullN() == 0 {
		bitutil.SetBitsTo(valid, int64(d.Offset()), int64(d.Len()), true)
	} else {
		copy(valid, child.NullBitmapBytes())
	}
	for i := range parent.Len() {
		if parent.IsNull(i) {
			bitutil.SetBitsTo(valid, int64(d.Offset())+offsets[i]-offsets[0], offsets[i+1]-offsets[i], false)
		}
	}
	return column.WithValidity(d, valid)
}

func convertStruct(values *array.Struct, to *arrow.StructType) (arrow.Array, error) {
	pairs, err := pairChildren(values.DataType().(*arrow.StructType), to)
	if err != nil {
		return nil, err
	}
	return convertChildren(values, to, pairs)
}

func convertChildren(values *array.Struct, to *arrow.StructType, pairs []int) (arrow.Array, error) {
	children := make([]arrow.ArrayData, len(pairs))
	for i, f := range to.Fields() {
		if pairs[i] < 0 {
			children[i] = column.Nulls(f.Type, values.Len()).Data()
			continue
		}
		child := values.Field(pairs[i])
		if !sameLayout(child.DataType(), f.Type) {
			child = column.Child(values, pairs[i]) // see masked
		}
		child, err := convert(child, f.Type)
		if err != nil {
			return nil, inChild(err, f.Name)
		}
		children[i] = child.Data()
	}
	return assemble(values, to, children), nil
}

func convertList(values array.ListLike, to arrow.ListLikeType) (arrow.Array, error) {
	offsets, items := itemsOf(values)
	if !sameLayout(items.DataType(), to.Elem()) {
		items = masked(items, values, offsets)
	}
	var err error
	if values.DataType().ID() == arrow.MAP && to.ID() == arrow.MAP {
		items, err = convertChildren(items.(*array.Struct), to.Elem().(*arrow.StructType), []int{0, 1})
	} else {
		items, err = convert(items, to.Elem())
	}
	if err != nil {
		return nil, inItem(err, offsets)
	}
	if fixed, ok := to.(*arrow.FixedSizeListType); ok {
		return toFixedList(values, offsets, items, fixed)
	}
	if to.ID() == arrow.MAP {
		items, offsets, err = withoutHidden(values, offsets, items)
		if err != nil {
			return nil, err
		}
		// Arrow cannot represent a NULL entry or key at all.
		keys := items.(*array.Struct).Field(0)
		for i := 0; i < items.Len() && items.NullN()+keys.NullN() > 0; i++ {
			if items.IsNull(i) || keys.IsNull(i) {
				return nil, inItem(&Error{Row: i, Value: "NULL", Reason: "is not allowed as a key of a map"}, offsets)
			}
		}
	}
	rebased, err := offsetsFor(offsets, to)
	if err != nil {
		return nil, err
	}
	return assemble(values, to, []arrow.ArrayData{items.Data()}, rebased), nil
}

// MapChildren returns a struct or a list with what change makes of each of its children,
// which may be of another type. A child has only the rows of values, and is NULL under a NULL.
// An *Error of change is moved from the child to values.
func MapChildren(values arrow.Array, change func(i int, child arrow.Array) (arrow.Array, error)) (arrow.Array, error) {
	t := values.DataType()
	fields := column.Children(t)
	if parent, ok := values.(*array.Struct); ok {
		children := make([]arrow.ArrayData, len(fields))
		for i := range fields {
			child, err := change(i, column.Child(parent, i))
			if err != nil {
				return nil, inChild(err, fields[i].Name)
			}
			children[i] = child.Data()
			fields[i].Type = child.DataType()
		}
		return assemble(values, column.WithChildren(t, fields), children), nil
	}
	offsets, items := itemsOf(values.(array.ListLike))
	items, err := change(0, masked(items, values, offsets))
	if err != nil {
		return nil, inItem(err, offsets)
	}
	fields[0].Type = items.DataType()
	t = column.WithChildren(t, fields)
	if t.ID() == arrow.FIXED_SIZE_LIST {
		return assemble(values, t, []arrow.ArrayData{items.Data()}), nil
	}
	rebased, err := offsetsFor(offsets, t)
	if err != nil {
		return nil, err
	}
	return assemble(values, t, []arrow.ArrayData{items.Data()}, rebased), nil
}

// withoutHidden drops the items of NULL lists.
func withoutHidden(list arrow.Array, offsets []int64, items arrow.Array) (arrow.Array, []int64, error) {
	if list.NullN() == 0 {
		return items, offsets, nil
	}
	if items.Len() > math.MaxInt32 {
		return nil, nil, column.ErrTooLarge
	}
	kept, packed := make([]uint32, 0, items.Len()), make([]int64, len(offsets))
	for i := range list.Len() {
		for at := offsets[i]; at < offsets[i+1] && list.IsValid(i); at++ {
			kept = append(kept, uint32(at-offsets[0]))
		}
		packed[i+1] = int64(len(kept))
	}
	items, err := column.Take(items, kept)
	return items, packed, err
}

func toFixedList(values arrow.Array, offsets []int64, items arrow.Array, to *arrow.FixedSizeListType) (arrow.Array, error) {
	size, regular := int64(to.Len()), true
	for i := range values.Len() {
		if n := offsets[i+1] - offsets[i]; n != size {
			if values.IsValid(i) {
				return nil, refuse(values, i, fmt.Sprintf("has %d items, not %d", n, size))
			}
			regular = false
		}
	}
	if !regular {
		if items.Len() > math.MaxInt32 {
			return nil, column.ErrTooLarge
		}
		// A fixed-size list takes up items even when it is NULL. Their values do not matter, so
		// they are those of another row.
		picks := make([]uint32, 0, int64(values.Len())*size)
		for i := range values.Len() {
			var start int64
			if values.IsValid(i) {
				start = offsets[i] - offsets[0]
			}
			for k := range size {
				picks = append(picks, uint32(start+k))
			}
		}
		var err error
		items, err = column.Take(items, picks)
		if err != nil {
			return nil, err
		}
	}
	return assemble(values, to, []arrow.ArrayData{items.Data()}), nil
}

// CheckNulls returns an *Error for a NULL in a field, or in a child at any depth,
// that is NOT NULL. Children of a NULL do not count. values has the field's type.
func CheckNulls(values arrow.Array, field arrow.Field) error {
	if !mayHaveNull(values, field) {
		return nil
	}
	live := make([]bool, values.Len())
	for i := range live {
		live[i] = true
	}
	return findNull(values, field, live)
}

// mayHaveNull reports whether any NOT NULL array has a NULL, wherever it lies.
func mayHaveNull(values arrow.Array, field arrow.Field) bool {
	if !field.Nullable && values.NullN() > 0 {
		return true
	}
	switch a := values.(type) {
	case array.ListLike:
		return mayHaveNull(a.ListValues(), field.Type.(arrow.ListLikeType).ElemField())
	case *array.Struct:
		for i, f := range column.Children(field.Type) {
			if mayHaveNull(a.Field(i), f) {
				return true
			}
		}
	}
	return false
}

// findNull looks at the live rows, which are those that have no NULL above them.
func findNull(values arrow.Array, field arrow.Field, live []bool) error {
	if values.NullN() > 0 {
		live = slices.Clone(live)
		for i := range live {
			if live[i] && (values.NullN() == len(live) || values.IsNull(i)) {
				if !field.Nullable {
					return &Error{Row: i, Value: "NULL", Reason: "is not allowed in a NOT NULL column"}
				}
				live[i] = false
			}
		}
	}
	switch a := values.(type) {
	case array.ListLike:
		offsets, items := itemsOf(a)
		liveItems := make([]bool, items.Len())
		for i, alive := range live {
			for at := offsets[i]; alive && at < offsets[i+1]; at++ {
				liveItems[at-offsets[0]] = true
			}
		}
		return inItem(findNull(items, field.Type.(arrow.ListLikeType).ElemField(), liveItems), offsets)
	case *array.Struct:
		for i, f := range column.Children(field.Type) {
			if err := findNull(a.Field(i), f, live); err != nil {
				return inChild(err, f.Name)
			}
		}
	}
	return nil
}
