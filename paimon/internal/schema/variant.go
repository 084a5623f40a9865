package schema

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

// A VARIANT is read and written as the struct in which Parquet keeps it. graft does not decode
// the two children.

var variantType = arrow.StructOf(
	arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary},
	arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary},
)

// variantChildren have the ids that Paimon gives them in every file.
func variantChildren() []Field {
	bytes := &Type{Name: "BYTES", Arrow: arrow.BinaryTypes.Binary}
	return []Field{{ID: 0, Name: "value", Type: bytes}, {ID: 1, Name: "metadata", Type: bytes}}
}

// checkUnshredded refuses the type in which a file holds a VARIANT, unless that is the two
// children. A shredded file has parts of each value in a further one.
func checkUnshredded(stored arrow.DataType) error {
	if t, ok := stored.(*arrow.StructType); ok && (t.NumFields() != 2 || t.FieldIndices("value") == nil || t.FieldIndices("metadata") == nil) {
		return fault.Unsupported("its VARIANT values are shredded, which graft cannot read; use the other columns, or unset variant.shreddingSchema and variant.inferShreddingSchema and rewrite the rows with Paimon")
	}
	return nil
}
