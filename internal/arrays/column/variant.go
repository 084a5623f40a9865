package column

import "github.com/apache/arrow-go/v18/arrow"

// IsVariant says whether a type is a struct of just the two children of a variant, in either
// order: value and metadata, both binary and NOT NULL. pypaimon goes by the same rule.
func IsVariant(t arrow.DataType) bool {
	parts, isStruct := t.(*arrow.StructType)
	has := func(name string) bool {
		f, found := parts.FieldByName(name)
		return found && !f.Nullable && (f.Type.ID() == arrow.BINARY || f.Type.ID() == arrow.LARGE_BINARY)
	}
	return isStruct && parts.NumFields() == 2 && has("value") && has("metadata")
}
