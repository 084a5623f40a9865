package schema

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Type is one of Paimon's types.
type Type struct {
	// Arrow is the plain type of its values. It is nil for a type that graft does
	// not know, and for all that hold one.
	Arrow    arrow.DataType
	Nullable bool
	// Name is the type's first word, such as BIGINT or ROW.
	Name string
	// Text is all of a scalar type, such as VARCHAR(3).
	Text string
	// Length, if above zero, is the most characters or bytes of a value.
	Length int
	// Precision is that of a time or a timestamp.
	Precision int
	// Streams says that it is the type of a BLOB column whose payloads graft reads and writes.
	Streams bool
	// Children are the fields of a row or a variant, a list's element, or a map's key and
	// value. Only the fields have ids.
	Children []Field
}

// Field is a column, or a child of one.
type Field struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Type *Type  `json:"type"`
	// Default is as it was written, quotes included. Only that of a column has an effect.
	Default *string `json:"defaultValue"`
}

// Arrow describes the field. A type that graft does not know shows as bytes.
func (f Field) Arrow() arrow.Field {
	if f.Type.Arrow == nil {
		return arrow.Field{Name: f.Name, Type: arrow.BinaryTypes.LargeBinary, Nullable: f.Type.Nullable}
	}
	field := arrow.Field{Name: f.Name, Type: f.Type.Arrow, Nullable: f.Type.Nullable}
	if f.Type.Streams {
		field.Metadata = blobMetadata
	}
	return field
}

func (f Field) equals(other Field) bool {
	a, b := f.Type, other.Type
	return f.ID == other.ID && a.Name == b.Name && a.Precision == b.Precision && f.Arrow().Equal(other.Arrow()) && slices.EqualFunc(a.Children, b.Children, Field.equals)
}

var (
	errType  = errors.New("a type is malformed")
	typeText = regexp.MustCompile(`^([A-Z_]+) *(?:\( *(\d+) *(?:, *(\d+) *)?\))?(.*)$`)

	simpleTypes = map[string]arrow.DataType{
		"BOOLEAN": arrow.FixedWidthTypes.Boolean, "TINYINT": arrow.PrimitiveTypes.Int8, "SMALLINT": arrow.PrimitiveTypes.Int16,
		"INT": arrow.PrimitiveTypes.Int32, "INTEGER": arrow.PrimitiveTypes.Int32, "BIGINT": arrow.PrimitiveTypes.Int64,
		"FLOAT": arrow.PrimitiveTypes.Float32, "DOUBLE": arrow.PrimitiveTypes.Float64,
		"CHAR": arrow.BinaryTypes.String, "VARCHAR": arrow.BinaryTypes.String, "STRING": arrow.BinaryTypes.String,
		"BINARY": arrow.BinaryTypes.Binary, "VARBINARY": arrow.BinaryTypes.Binary, "BYTES": arrow.BinaryTypes.Binary,
		"DATE": arrow.FixedWidthTypes.Date32, "TIME": arrow.FixedWidthTypes.Time32ms, "BLOB": arrow.BinaryTypes.LargeBinary,
	}
)

// The limits of a type that graft reads.
const (
	maxDepth  = 60
	maxVector = 1 << 24
)

// UnmarshalJSON reads a scalar type's SQL text, or a nested type's object.
func (t *Type) UnmarshalJSON(data []byte) error {
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return err
	}
	parsed, err := parseType(tree, 0)
	if err == nil {
		*t = *parsed
	}
	return err
}

func parseType(tree any, depth int) (*Type, error) {
	object, _ := tree.(map[string]any)
	if object != nil {
		tree = object["type"]
	}
	text, _ := tree.(string)
	parts := typeText.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil || depth > maxDepth {
		return nil, errType
	}
	t := &Type{Name: parts[1], Nullable: !strings.HasSuffix(parts[4], "NOT NULL") && object["nullable"] != false}
	t.Text = strings.TrimSuffix(parts[0], " NOT NULL")
	number := func(text string, otherwise int) int {
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return int(n)
		}
		return otherwise
	}
	switch t.Name {
	case "DECIMAL", "NUMERIC", "DEC":
		precision, scale := number(parts[2], 10), number(parts[3], 0)
		if precision < 1 || precision > 38 || scale > precision {
			return nil, errType
		}
		t.Arrow = &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
	case "TIMESTAMP", "TIMESTAMP_LTZ":
		t.Precision = number(parts[2], 6)
		if t.Precision > 9 {
			return nil, errType
		}
		stamp := &arrow.TimestampType{Unit: arrow.TimeUnit((t.Precision + 2) / 3)}
		t.Arrow = stamp
		if t.Name == "TIMESTAMP_LTZ" || strings.Contains(parts[4], "LOCAL") {
			stamp.TimeZone = "UTC"
		}
	case "ARRAY", "VECTOR", "MULTISET", "MAP", "ROW":
		return t, t.parseNested(object, depth)
	case "VARIANT":
		t.Arrow = variantType
		t.Children = variantChildren()
	case "CHAR", "VARCHAR", "BINARY", "VARBINARY":
		t.Length = number(parts[2], 1)
		t.Arrow = simpleTypes[t.Name]
	case "TIME":
		t.Precision = number(parts[2], 0)
		fallthrough
	default:
		t.Arrow = simpleTypes[t.Name]
	}
	return t, nil
}

func (t *Type) parseNested(object map[string]any, depth int) error {
	child := func(name string, tree any) any { return map[string]any{"id": -1.0, "name": name, "type": tree} }
	children, _ := object["fields"].([]any)
	switch t.Name {
	case "ARRAY", "VECTOR":
		children = []any{child("item", object["element"])}
	case "MULTISET":
		children = []any{child("key", object["element"]), child("value", "INT NOT NULL")}
	case "MAP":
		children = []any{child("key", object["key"]), child("value", object["value"])}
	}
	var fields []arrow.Field
	known := len(children) > 0
	for _, each := range children {
		described, _ := each.(map[string]any)
		id, hasID := described["id"].(float64)
		name, hasName := described["name"].(string)
		inner, err := parseType(described["type"], depth+1)
		if err != nil || !hasID || !hasName {
			return errType
		}
		f := Field{ID: int(id), Name: name, Type: inner}
		t.Children, fields, known = append(t.Children, f), append(fields, f.Arrow()), known && inner.Arrow != nil
	}
	switch length, _ := object["length"].(float64); {
	case !known:
	case t.Name == "ROW":
		t.Arrow = arrow.StructOf(fields...)
	case t.Name == "ARRAY":
		t.Arrow = arrow.ListOfField(fields[0])
	case t.Name != "VECTOR":
		fields[0].Nullable = false
		t.Arrow = arrow.MapOfFields(fields[0], fields[1])
	case length < 1 || length > maxVector || t.Children[0].Type.Children != nil:
		return errType
	default:
		t.Arrow = arrow.FixedSizeListOfField(int32(length), fields[0])
	}
	return nil
}
