package schema

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
)

// Fit turns the values that a file holds for a field, which then had the type
// was, into values of the type that it has now.
func Fit(a arrow.Array, was, now *Type) (arrow.Array, error) {
	if !KeepsValues(was, now) {
		return convert(a, was, now)
	}
	if now.Name == "VARIANT" {
		if err := checkUnshredded(a.DataType()); err != nil {
			return nil, err
		}
	}
	if now.Children == nil {
		return fitStored(a, now)
	}
	var err error
	d, held := a.Data(), column.Children(a.DataType())
	children := make([]arrow.ArrayData, len(now.Children))
	switch id := now.Arrow.ID(); {
	case id == arrow.STRUCT && d.DataType().ID() == id:
		for i, f := range now.Children {
			old, at := WithID(was.Children, f.ID), -1
			if old >= 0 {
				at = slices.IndexFunc(held, func(h arrow.Field) bool { return h.Name == was.Children[old].Name })
			}
			if at < 0 {
				children[i] = column.Nulls(f.Type.Arrow, d.Offset()+d.Len()).Data()
				continue
			}
			children[i], err = fitData(d.Children()[at], was.Children[old], f)
			if err != nil {
				return nil, err
			}
		}
		return column.Retype(d, now.Arrow, children...), nil
	case id == arrow.MAP && d.DataType().ID() == id:
		entries := d.Children()[0]
		for i, f := range now.Children {
			children[i], err = fitData(entries.Children()[i], was.Children[i], f)
			if err != nil {
				return nil, err
			}
		}
		return column.Retype(d, now.Arrow, column.Retype(entries, now.Arrow.(*arrow.MapType).Elem(), children...).Data()), nil
	case id != arrow.STRUCT && id != arrow.MAP && len(held) == 1 && d.DataType().ID() != arrow.STRUCT && d.DataType().ID() != arrow.MAP:
		items, err := fitData(d.Children()[0], was.Children[0], now.Children[0])
		if err != nil {
			return nil, err
		}
		shape := column.ListLike(d.DataType(), now.Children[0].Arrow())
		a, err = cast.To(column.Retype(d, shape, items), now.Arrow)
		if err == nil {
			return a, nil
		}
	case d.DataType().ID() == arrow.NULL:
		return column.Nulls(now.Arrow, d.Len()), nil
	}
	return nil, fault.Unsupported("it is stored as %v, which graft cannot read as %v", d.DataType(), now.Arrow)
}

func fitData(d arrow.ArrayData, was, now Field) (arrow.ArrayData, error) {
	a, err := Fit(array.MakeFromData(d), was.Type, now.Type)
	if err != nil {
		return nil, err
	}
	return a.Data(), nil
}

// fitStored gives scalar values the Arrow type of t, from that of the Parquet reader.
func fitStored(a arrow.Array, t *Type) (arrow.Array, error) {
	fitted, err := cast.To(a, t.Arrow)
	if err != nil {
		return nil, fault.Unsupported("a stored value is no %v (%v); compact the table with Paimon", t.Arrow, err)
	}
	return fitted, nil
}

// Stored is Field.Arrow with the ids that Paimon gives the nodes of a Parquet file.
func (f Field) Stored() arrow.Field { return f.stored(f.ID, f.ID, 1) }

// stored takes the id of the nearest field above, and the depth below it of the
// children.
func (f Field) stored(id, owner, depth int) arrow.Field {
	const base, perField = (1<<31 - 1) / 4, 1 << 10
	field, step := f.Arrow(), owner*perField+depth
	field.Metadata = arrow.NewMetadata([]string{parquet.FieldIDKey}, []string{strconv.Itoa(id)})
	switch children := f.Type.Children; field.Type.ID() {
	case arrow.STRUCT:
		fields := make([]arrow.Field, len(children))
		for i, child := range children {
			fields[i] = child.Stored()
		}
		field.Type = arrow.StructOf(fields...)
	case arrow.MAP:
		key := children[0].stored(base-step, owner, depth+1)
		key.Nullable = false
		field.Type = arrow.MapOfFields(key, children[1].stored(base+step, owner, depth+1))
	case arrow.LIST, arrow.FIXED_SIZE_LIST:
		field.Type = arrow.ListOfField(children[0].stored(base+step, owner, depth+1))
	}
	return field
}
