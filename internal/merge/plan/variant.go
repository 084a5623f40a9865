package plan

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
)

// variantFinder takes a struct of value and metadata. It looks only at the frame of the
// metadata, which is enough to tell a variant from text or other bytes.
func variantFinder(parts *array.Struct) finder {
	values, metadata := parts.Field(0).(*array.Binary), parts.Field(1).(*array.Binary)
	return func(row int) *cast.Error {
		// A NULL child is reported as that of any struct.
		if values.IsNull(row) || metadata.IsNull(row) || values.ValueLen(row) > 0 && isVariantMetadata(metadata.Value(row)) {
			return nil
		}
		return &cast.Error{Value: cast.Text(parts, row), Reason: "is not in the binary encoding of a VARIANT; take the value from another VARIANT column"}
	}
}

// isVariantMetadata checks the version, and that the dictionary of keys lies within the bytes.
// Those are a header, a count, one more offset than that, and the keys.
func isVariantMetadata(data []byte) bool {
	const version = 1
	if len(data) == 0 || data[0]&0x0f != version {
		return false
	}
	width, size := int64(data[0]>>6)+1, int64(len(data))
	number := func(place int64) (n int64) {
		for i := range width {
			n |= int64(data[1+place*width+i]) << (8 * i)
		}
		return n
	}
	if 1+width > size {
		return false
	}
	count := number(0)
	keysStart := 1 + (count+2)*width
	return keysStart <= size && keysStart+number(count+1) <= size
}

// withVariants undoes column.Nullable for the children of the variants in original.
func withVariants(nullable, original arrow.DataType) arrow.DataType {
	if column.IsVariant(original) {
		return original
	}
	if m, isMap := nullable.(*arrow.MapType); isMap {
		item := m.ItemField()
		item.Type = withVariants(item.Type, original.(*arrow.MapType).ItemType())
		return arrow.MapOfFields(m.KeyField(), item)
	}
	children := column.Children(nullable)
	if len(children) == 0 {
		return nullable
	}
	for i, was := range column.Children(original) {
		children[i].Type = withVariants(children[i].Type, was.Type)
	}
	return column.WithChildren(nullable, children)
}
