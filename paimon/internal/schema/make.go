package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
)

type object = map[string]any

// Reserved says whether Paimon keeps a column name for itself.
func Reserved(name string) bool {
	return strings.HasPrefix(name, "_KEY_") || slices.Contains([]string{"_ROW_ID", "_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "rowkind"}, name)
}

// Keys name the columns of a table's partition key and of its primary key.
type Keys struct{ Partition, Primary []string }

// New makes the first schema of a table. The columns of its primary key cannot be NULL.
func New(fields []arrow.Field, keys Keys, options map[string]string) (*Schema, error) {
	fields = slices.Clone(fields)
	for i, f := range fields {
		fields[i].Nullable = f.Nullable && !slices.Contains(keys.Primary, f.Name)
	}
	return finish(object{
		"version": 3, "id": 0, "fields": []any{}, "options": options,
		"partitionKeys": append([]string{}, keys.Partition...), "primaryKeys": append([]string{}, keys.Primary...),
	}, -1, markBlobs(fields, &Schema{Options: options, PrimaryKeys: keys.Primary}))
}

// Extend makes the schema after s, which has further columns.
func (s *Schema) Extend(fields []arrow.Field) (*Schema, error) {
	var file object
	decoder := json.NewDecoder(bytes.NewReader(s.Text))
	decoder.UseNumber()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	}
	number, _ := file["highestFieldId"].(json.Number)
	highest, err := number.Int64()
	if err != nil {
		return nil, fault.Damaged("schema %d does not state its highest field id", s.ID)
	}
	file["id"] = s.ID + 1
	return finish(file, int(highest), markBlobs(fields, s))
}

func finish(file object, highestID int, added []arrow.Field) (*Schema, error) {
	fields, _ := file["fields"].([]any)
	for _, f := range added {
		if Reserved(f.Name) {
			return nil, fault.Input("Paimon keeps the name %q for itself; rename that column", f.Name)
		}
		described, err := describe(f, &highestID)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		if blob.Version(f) > 0 {
			described["type"] = "BLOB" + notNull(f)
		}
		fields = append(fields, described)
	}
	file["fields"], file["highestFieldId"], file["timeMillis"] = fields, highestID, time.Now().UnixMilli()
	text, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return nil, err
	}
	s, err := Parse(text)
	if err != nil {
		return nil, fault.Input("these columns make no Paimon schema: %v", err)
	}
	return s, nil
}

func describe(f arrow.Field, highestID *int) (object, error) {
	*highestID++
	id := *highestID
	t, err := describeType(f, highestID)
	return object{"id": id, "name": f.Name, "type": t}, err
}

// scalarNames gives each Arrow type the narrowest of Paimon's that holds its values.
var scalarNames = map[arrow.Type]string{
	arrow.BOOL: "BOOLEAN", arrow.INT8: "TINYINT", arrow.INT16: "SMALLINT", arrow.INT32: "INT", arrow.INT64: "BIGINT",
	arrow.UINT8: "SMALLINT", arrow.UINT16: "INT", arrow.UINT32: "BIGINT", arrow.UINT64: "DECIMAL(20, 0)",
	arrow.FLOAT16: "FLOAT", arrow.FLOAT32: "FLOAT", arrow.FLOAT64: "DOUBLE",
	arrow.NULL: "STRING", arrow.STRING: "STRING", arrow.LARGE_STRING: "STRING",
	arrow.BINARY: "BYTES", arrow.LARGE_BINARY: "BYTES", arrow.FIXED_SIZE_BINARY: "BYTES",
	arrow.DATE32: "DATE", arrow.DATE64: "DATE", arrow.TIME32: "TIME(3)", arrow.TIME64: "TIME(3)",
}

var vectorElements = []string{"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE"}

func notNull(f arrow.Field) string { return map[bool]string{false: " NOT NULL"}[f.Nullable] }

func describeType(f arrow.Field, highestID *int) (_ any, err error) {
	suffix := notNull(f)
	if name, ok := scalarNames[f.Type.ID()]; ok {
		return name + suffix, nil
	}
	nested := object{}
	switch t := f.Type.(type) {
	case *arrow.TimestampType:
		return fmt.Sprintf("TIMESTAMP(%d)%s%s", 3*int(t.Unit), map[bool]string{true: " WITH LOCAL TIME ZONE"}[t.TimeZone != ""], suffix), nil
	case arrow.DecimalType:
		scale := max(t.GetScale(), 0)
		if precision := max(t.GetPrecision()-t.GetScale(), 0) + scale; precision <= 38 {
			return fmt.Sprintf("DECIMAL(%d, %d)%s", precision, scale, suffix), nil
		}
	case *arrow.MapType:
		nested["type"] = "MAP" + suffix
		nested["key"], err = describeType(t.KeyField(), highestID)
		if err == nil {
			nested["value"], err = describeType(t.ItemField(), highestID)
		}
		return nested, err
	case arrow.ListLikeType:
		nested["type"] = "ARRAY" + suffix
		if fixed, ok := t.(*arrow.FixedSizeListType); ok && fixed.Len() > 0 && slices.Contains(vectorElements, scalarNames[t.Elem().ID()]) {
			nested["type"], nested["length"] = "VECTOR"+suffix, fixed.Len()
		}
		nested["element"], err = describeType(t.ElemField(), highestID)
		return nested, err
	case *arrow.StructType:
		if column.IsVariant(t) {
			return "VARIANT" + suffix, nil
		}
		children := make([]object, t.NumFields())
		for i, child := range column.Children(t) {
			children[i], err = describe(child, highestID)
			if err != nil {
				return nil, err
			}
		}
		if len(children) > 0 {
			return object{"type": "ROW" + suffix, "fields": children}, nil
		}
	}
	return nil, fault.Unsupported("Paimon has no type for %v; cast it, or leave it out", f.Type)
}
