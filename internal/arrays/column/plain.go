package column

import (
	"maps"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
)

// The field metadata keys that name an extension type.
const (
	ExtensionName     = "ARROW:extension:name"
	ExtensionMetadata = "ARROW:extension:metadata"
)

// BlobKey is the field metadata key that marks a blob of Lance's version 1. Those of any blob's
// settings start with it.
const BlobKey = "lance-encoding:blob"

// Plain returns the type in which graft handles values of t: a dictionary or
// run-end encoding becomes its value type, a view becomes an ordinary string,
// binary or list, and an extension becomes its storage type.
func Plain(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case arrow.ExtensionType:
		return Plain(t.StorageType())
	case *arrow.DictionaryType:
		return Plain(t.ValueType)
	case *arrow.RunEndEncodedType:
		return Plain(t.Encoded())
	case *arrow.StringViewType:
		return arrow.BinaryTypes.String
	case *arrow.BinaryViewType:
		return arrow.BinaryTypes.Binary
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType, *arrow.ListViewType, *arrow.LargeListViewType:
		return ListLike(t, PlainField(Children(t)[0]))
	case *arrow.MapType:
		plain := arrow.MapOfFields(PlainField(t.KeyField()), PlainField(t.ItemField()))
		plain.KeysSorted = t.KeysSorted
		return plain
	case *arrow.StructType:
		return arrow.StructOf(plainFields(t.Fields())...)
	}
	return t
}

// PlainField is Plain for a field. An extension's name moves to the metadata.
func PlainField(f arrow.Field) arrow.Field {
	if ext, ok := f.Type.(arrow.ExtensionType); ok {
		metadata := f.Metadata.ToMap()
		metadata[ExtensionName], metadata[ExtensionMetadata] = ext.ExtensionName(), ext.Serialize()
		f.Metadata = arrow.MetadataFrom(metadata)
	}
	f.Type = Plain(f.Type)
	return f
}

func plainFields(fields []arrow.Field) []arrow.Field {
	plain := make([]arrow.Field, len(fields))
	for i, f := range fields {
		plain[i] = PlainField(f)
	}
	return plain
}

// PlainSchema is Plain for every field of a schema.
func PlainSchema(s *arrow.Schema) *arrow.Schema {
	metadata := s.Metadata()
	return arrow.NewSchema(plainFields(s.Fields()), &metadata)
}

// ToPlain returns the values of a in its Plain type, sharing what it can.
func ToPlain(a arrow.Array) (arrow.Array, error) {
	switch a := a.(type) {
	case array.ExtensionArray:
		return ToPlain(a.Storage())
	case *array.Dictionary:
		return expand(a.Dictionary(), a.Len(), a.IsNull, a.GetValueIndex)
	case *array.RunEndEncoded:
		return expand(a.Values(), a.Len(), func(int) bool { return false }, a.GetPhysicalIndex)
	case *array.StringView:
		return unview(a, a.Value)
	case *array.BinaryView:
		return unview(a, a.ValueString)
	case *array.ListView:
		return unviewList[int32](a)
	case *array.LargeListView:
		return unviewList[int64](a)
	case array.Union:
		return nil, fault.Unsupported("union columns are not supported; split the column into one for each type")
	}
	return mapChildren(a, Plain(a.DataType()), func(child arrow.Array, _ arrow.DataType) (arrow.Array, error) {
		return ToPlain(child)
	})
}

// mapChildren rebuilds a as type t, with every child passed through convert.
func mapChildren(a arrow.Array, t arrow.DataType, convert func(arrow.Array, arrow.DataType) (arrow.Array, error)) (arrow.Array, error) {
	d, fields := a.Data(), Children(t)
	if len(fields) == 0 {
		return a, nil
	}
	children := make([]arrow.ArrayData, len(fields))
	for i, f := range fields {
		child, err := convert(array.MakeFromData(d.Children()[i]), f.Type)
		if err != nil {
			return nil, err
		}
		children[i] = child.Data()
	}
	return Retype(d, t, children...), nil
}

// expand looks up n rows in values.
func expand(values arrow.Array, n int, isNull func(int) bool, index func(int) int) (arrow.Array, error) {
	values, err := ToPlain(values)
	if err != nil {
		return nil, err
	}
	picks := make([]Pick, n)
	for i := range picks {
		if isNull(i) {
			picks[i].Chunk = 1
			continue
		}
		at := index(i)
		if at < 0 || at >= values.Len() {
			return nil, fault.Input("dictionary index %d is outside its %d values; write the source again", at, values.Len())
		}
		picks[i].Row = uint32(at)
	}
	return Gather([]arrow.Array{values, Nulls(values.DataType(), 1)}, picks)
}

func unview(a arrow.Array, value func(int) string) (arrow.Array, error) {
	offsets, bytes := make([]int32, a.Len()+1), []byte{}
	for i := range a.Len() {
		if a.IsValid(i) {
			bytes = append(bytes, value(i)...)
		}
		if !fits[int32](len(bytes)) {
			return nil, ErrTooLarge
		}
		offsets[i+1] = int32(len(bytes))
	}
	return New(Plain(a.DataType()), a.Len(), Validity(a), arrow.GetBytes(offsets), bytes), nil
}

func unviewList[O int32 | int64](a array.ListLike) (arrow.Array, error) {
	items, err := ToPlain(a.ListValues())
	if err != nil {
		return nil, err
	}
	offsets, total := make([]O, a.Len()+1), 0
	var spans []span
	for i := range a.Len() {
		if a.IsValid(i) {
			start, end := a.ValueOffsets(i)
			spans = appendSpan(spans, span{start: int(start), count: int(end - start)})
			total += int(end - start)
		}
		offsets[i+1] = O(total)
	}
	if !fits[O](total) {
		return nil, ErrTooLarge
	}
	child, err := NewChunks(items.DataType(), []arrow.Array{items}).copySpans(spans, total)
	if err != nil {
		return nil, err
	}
	return NewNested(Plain(a.DataType()), a.Len(), Validity(a), []arrow.ArrayData{child}, arrow.GetBytes(offsets)), nil
}

// Restore is the reverse of ToPlain for the types that a table can declare:
// dictionaries and extensions, at any depth.
func Restore(a arrow.Array, declared arrow.DataType) (arrow.Array, error) {
	switch t := declared.(type) {
	case arrow.ExtensionType:
		storage, err := Restore(a, t.StorageType())
		if err != nil {
			return nil, err
		}
		return array.NewExtensionArrayWithStorage(t, storage), nil
	case *arrow.DictionaryType:
		return dictionaryOf(a, t)
	}
	if len(Children(declared)) > 0 && !arrow.TypeEqual(a.DataType(), declared) {
		// The children of a slice hold other rows' values, which must not
		// count towards a dictionary.
		var err error
		a, err = toArray(NewChunks(a.DataType(), []arrow.Array{a}).copySpans(appendSpan(nil, span{count: a.Len()}), a.Len()))
		if err != nil {
			return nil, err
		}
	}
	return mapChildren(a, declared, Restore)
}

// dictionaryOf fails with ErrTooLarge if the index type cannot count the
// distinct values of a.
func dictionaryOf(a arrow.Array, t *arrow.DictionaryType) (arrow.Array, error) {
	width := Width(t.IndexType)
	bits := min(8*width, 32)
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	value, indices, seen := bytesAt(a), make([]byte, a.Len()*width), map[string]uint64{}
	var firsts []uint32
	for i := range a.Len() {
		if a.IsNull(i) {
			continue
		}
		index, ok := seen[string(value(i))]
		if !ok {
			index = uint64(len(firsts))
			if index>>bits != 0 {
				return nil, ErrTooLarge
			}
			seen[string(value(i))] = index
			firsts = append(firsts, uint32(i))
		}
		for b := range width {
			indices[i*width+b] = byte(index >> (8 * b))
		}
	}
	values, err := Take(a, firsts)
	if err != nil {
		return nil, err
	}
	codes := New(t.IndexType, a.Len(), Validity(a), indices)
	return array.NewDictionaryArray(t, codes, values), nil
}

// bytesAt returns a function that gives bytes that identify a row's value.
func bytesAt(a arrow.Array) func(int) []byte {
	if arrow.IsBaseBinary(a.DataType().ID()) || Width(a.DataType()) > 0 {
		return ByteValuesOf(a).At
	}
	return func(i int) []byte { return []byte(a.ValueStr(i)) }
}

// Nullable returns a plain field in which all but a map's keys may be NULL. Of
// the metadata it keeps only what names an extension type or describes a blob.
func Nullable(f arrow.Field) arrow.Field {
	switch t := f.Type.(type) {
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType:
		f.Type = ListLike(t, Nullable(Children(t)[0]))
	case *arrow.MapType:
		f.Type = arrow.MapOfFields(t.KeyField(), Nullable(t.ItemField()))
	case *arrow.StructType:
		children := t.Fields()
		for i := range children {
			children[i] = Nullable(children[i])
		}
		f.Type = arrow.StructOf(children...)
	}
	metadata := f.Metadata.ToMap()
	maps.DeleteFunc(metadata, func(key, _ string) bool {
		return key != ExtensionName && key != ExtensionMetadata && !strings.HasPrefix(key, BlobKey)
	})
	f.Nullable, f.Metadata = true, arrow.MetadataFrom(metadata)
	return f
}

// ListLike returns a list of items that is of the same kind as t: large, of the same fixed
// size, or else an ordinary list.
func ListLike(t arrow.DataType, item arrow.Field) arrow.DataType {
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), item)
	case *arrow.LargeListType, *arrow.LargeListViewType:
		return arrow.LargeListOfField(item)
	}
	return arrow.ListOfField(item)
}

// WithChildren returns a struct, or a list that is of the same kind as t, of other children.
// It returns a map as it is.
func WithChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
	switch t.ID() {
	case arrow.STRUCT:
		return arrow.StructOf(children...)
	case arrow.MAP:
		return t
	}
	return ListLike(t, children[0])
}

// CommonList returns the kind of list that can hold both a and b, with the given type of
// item. It returns nil if that type is nil.
func CommonList(a, b, item arrow.DataType) arrow.DataType {
	fixedA, _ := a.(*arrow.FixedSizeListType)
	fixedB, _ := b.(*arrow.FixedSizeListType)
	switch {
	case item == nil:
		return nil
	case fixedA != nil && fixedB != nil && fixedA.Len() == fixedB.Len():
		return arrow.FixedSizeListOf(fixedA.Len(), item)
	case IsLarge(a) || IsLarge(b):
		return arrow.LargeListOf(item)
	}
	return arrow.ListOf(item)
}

// Decimal returns the narrower of the 128-bit and the 256-bit decimal that has so many
// digits. It caps the precision, so the type may not hold every value asked of it.
func Decimal(precision, scale int) arrow.DataType {
	if precision <= 38 {
		return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
	}
	return &arrow.Decimal256Type{Precision: int32(min(precision, 76)), Scale: int32(scale)}
}
