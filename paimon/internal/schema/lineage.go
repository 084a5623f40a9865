package schema

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// The columns in which a file of an append table keeps the lineage of rows that were
// first written to another: each row's id, and the snapshot that last changed it.
var (
	RowID          = lineageField(math.MaxInt32-5, "_ROW_ID")
	SequenceNumber = lineageField(math.MaxInt32-1, "_SEQUENCE_NUMBER")
)

func lineageField(id int, name string) Field {
	return Field{ID: id, Name: name, Type: &Type{Arrow: arrow.PrimitiveTypes.Int64, Nullable: true, Name: "BIGINT", Text: "BIGINT"}}
}

// TracksRows says whether rows have ids.
func (s *Schema) TracksRows() bool { return s.Enabled("row-tracking.enabled") }

// WithLineage returns the schema with RowID and SequenceNumber as its last fields.
func (s *Schema) WithLineage() *Schema {
	wider := *s
	wider.Fields = append(slices.Clone(s.Fields), RowID, SequenceNumber)
	wider.Arrow = arrow.NewSchema(append(s.Arrow.Fields(), RowID.Arrow(), SequenceNumber.Arrow()), nil)
	wider.WithRules = wider.Arrow
	return &wider
}
