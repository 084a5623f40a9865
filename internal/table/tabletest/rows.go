package tabletest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/source"
)

// TypeNames are the types that SchemaOf knows.
var TypeNames = map[string]arrow.DataType{
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64, "uint64": arrow.PrimitiveTypes.Uint64,
	"double": arrow.PrimitiveTypes.Float64, "string": arrow.BinaryTypes.String,
	"x":   arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}),
	"xy":  arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, arrow.Field{Name: "y", Type: arrow.PrimitiveTypes.Int64, Nullable: true}),
	"xs":  arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true})),
	"xys": arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, arrow.Field{Name: "y", Type: arrow.PrimitiveTypes.Int64, Nullable: true})),
}

// SchemaOf reads "k:int64!,v:string", where ! means NOT NULL.
func SchemaOf(columns string) *arrow.Schema {
	var fields []arrow.Field
	for _, column := range strings.Split(columns, ",") {
		name, typ, _ := strings.Cut(column, ":")
		typ, required := strings.CutSuffix(typ, "!")
		fields = append(fields, arrow.Field{Name: name, Type: TypeNames[typ], Nullable: !required})
	}
	return arrow.NewSchema(fields, nil)
}

// BatchOf makes a batch from rows, each a JSON array.
func BatchOf(t testing.TB, schema *arrow.Schema, rows ...string) arrow.RecordBatch {
	t.Helper()
	cells := make([][]string, schema.NumFields())
	for _, row := range rows {
		var values []json.RawMessage
		if err := json.Unmarshal([]byte(row), &values); err != nil {
			t.Fatalf("%s: %v", row, err)
		}
		for c, value := range values {
			cells[c] = append(cells[c], string(value))
		}
	}
	arrays := make([]arrow.Array, len(cells))
	for c := range cells {
		var err error
		text := "[" + strings.Join(cells[c], ",") + "]"
		arrays[c], _, err = array.FromJSON(memory.DefaultAllocator, schema.Field(c).Type, strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(len(rows)))
}

// SourceOf makes a source that can be read once.
func SourceOf(t testing.TB, schema *arrow.Schema, batches ...arrow.RecordBatch) graft.Source {
	t.Helper()
	return source.FromReader(Must(array.NewRecordReader(schema, batches))(t))
}

// RowsOf makes a source from columns as in SchemaOf, and rows as in BatchOf.
func RowsOf(t testing.TB, columns string, rows ...string) graft.Source {
	t.Helper()
	schema := SchemaOf(columns)
	return SourceOf(t, schema, BatchOf(t, schema, rows...))
}

// KV is the columns that most cases need.
const KV = "k:int64,v:string"
