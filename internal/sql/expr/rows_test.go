package expr

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/sql"
)

// batch is a table side that counts how often its columns are asked for.
type batch struct {
	fields  []arrow.Field
	columns []arrow.Array
	reads   int
}

func (b *batch) Len() int { return b.columns[0].Len() }

func (b *batch) Column(ref Ref) (arrow.Array, error) {
	b.reads++
	return b.columns[ref.Index], nil
}

func (b *batch) put(name string, values arrow.Array) {
	b.fields = append(b.fields, arrow.Field{Name: name, Type: values.DataType(), Nullable: true})
	b.columns = append(b.columns, values)
}

// add parses the values, of which the empty one is NULL, into an array with an offset.
func (b *batch) add(name string, t arrow.DataType, values ...string) {
	const offset = 3
	builder := text.NewBuilder(t, text.Style{})
	for _, v := range append(make([]string, offset), values...) {
		if v == "" {
			builder.AppendNull()
		} else if err := builder.Append([]byte(v)); err != nil {
			panic(err)
		}
	}
	b.put(name, array.NewSlice(builder.Finish(), offset, offset+int64(len(values))))
}

func (b *batch) slice(from, to int64) *batch {
	part := &batch{}
	for i, values := range b.columns {
		part.put(b.fields[i].Name, array.NewSlice(values, from, to))
	}
	return part
}

func (b *batch) scope() *Scope {
	return &Scope{Fields: [2][]arrow.Field{b.fields}, Now: time.Date(2025, 3, 4, 5, 6, 7, 123456789, time.UTC)}
}

func (b *batch) bind(source string) (Expr, error) {
	n, err := sql.ParseExpression(source)
	if err != nil {
		return nil, err
	}
	return Bind(n, b.scope())
}

func (b *batch) mustBind(t testing.TB, source string) Expr {
	t.Helper()
	e, err := b.bind(source)
	if err != nil {
		t.Fatalf("%.200s: %v", source, err)
	}
	return e
}

func (b *batch) eval(source string) (arrow.Array, error) {
	e, err := b.bind(source)
	if err != nil {
		return nil, err
	}
	return e.Eval(b)
}

func spell(values arrow.Array) string {
	words := make([]string, values.Len())
	for i := range words {
		words[i] = "NULL"
		if !text.IsNull(values, i) {
			words[i] = string(text.Format(values)(nil, i))
		}
	}
	return strings.Join(words, " ")
}

func structOf(a string, x arrow.DataType, b string, y arrow.DataType) arrow.DataType {
	return arrow.StructOf(arrow.Field{Name: a, Type: x, Nullable: true}, arrow.Field{Name: b, Type: y, Nullable: true})
}

// sample has four rows of every kind of type. The last is NULL.
func sample() *batch {
	b, p := &batch{}, arrow.PrimitiveTypes
	b.add("i", int32Type, "0", "2", "-7", "")
	b.add("i8", p.Int8, "127", "-128", "1", "")
	b.add("i64", int64Type, "-1", "9223372036854775807", "9007199254740993", "")
	b.add("u8", p.Uint8, "0", "255", "1", "")
	b.add("u64", p.Uint64, "18446744073709551615", "9223372036854775807", "1", "")
	b.add("h", arrow.FixedWidthTypes.Float16, "0.1", "2", "NaN", "")
	b.add("f", float32Type, "0.1", "-0.0", "NaN", "")
	b.add("x", float64Type, "0.1", "9223372036854775808", "9007199254740992", "")
	b.add("d", column.Decimal(5, 2), "0.10", "2.00", "-2.55", "")
	b.add("d32", &arrow.Decimal32Type{Precision: 5, Scale: 1}, "0.1", "2", "-2.5", "")
	b.add("hundreds", column.Decimal(38, -2), "0", "200", "-1e39", "")
	b.add("huge", column.Decimal(76, -76), "0", "1e151", "-1e76", "")
	b.add("b", boolean, "true", "false", "true", "")
	b.add("v", utf8Type, "a", "héllo", "50%", "")
	b.add("big", arrow.BinaryTypes.LargeString, "a", "hello", "7", "")
	b.add("raw", arrow.BinaryTypes.Binary, "a", `\x00ff`, "b", "")
	b.add("pair", &arrow.FixedSizeBinaryType{ByteWidth: 2}, "ab", `\x00ff`, "aa", "")
	b.add("day", dateType, "2024-01-31", "99999-01-01", "1969-12-31", "")
	b.add("day64", arrow.FixedWidthTypes.Date64, "2024-01-31", "2000-01-01", "1970-01-01", "")
	b.add("ns", timestamp(arrow.Nanosecond, ""), "2024-01-31 00:00:00.000000001", "2262-01-01", "1969-12-31", "")
	b.add("sec", timestamp(arrow.Second, "Asia/Tokyo"), "2024-01-31", "300000-01-01", "1969-12-30 23:59:59", "")
	b.add("clock", arrow.FixedWidthTypes.Time32s, "00:00:00", "12:00:00", "23:30:00", "")
	b.add("wait", arrow.FixedWidthTypes.Duration_ms, "0s", "1h", "-1500ms", "")
	b.add("vec", arrow.FixedSizeListOf(2, float32Type), "[0.1,2]", "[NaN,-0.0]", "[1,null]", "")
	b.add("l", arrow.LargeListOf(float64Type), "[0.1,2]", "[NaN,0]", "[1,null]", "")
	b.add("p", structOf("x", int32Type, "y", utf8Type), `{"x":1,"y":"a"}`, `{"x":2}`, `{}`, "")
	b.add("q", structOf("Y", arrow.BinaryTypes.LargeString, "x", p.Uint64), `{"x":1,"Y":"a"}`, `{"x":2,"Y":"b"}`, "", "")
	b.add("m", arrow.MapOf(utf8Type, int32Type), `{"a":1}`, `{"a":1}`, `{}`, "")
	b.add("m2", arrow.MapOf(utf8Type, float64Type), `{"a":1}`, `{"a":null}`, `{}`, "")
	b.put("nothing", array.NewNull(4))
	// Under its NULLs lie values that would overflow and divide by zero.
	b.put("trap", column.New(int32Type, 4, []byte{1}, arrow.GetBytes([]int32{1, 0, -1 << 31, 1<<31 - 1})))
	b.put("ptrap", column.NewNested(structOf("x", int32Type, "y", arrow.Null), 4, []byte{2},
		[]arrow.ArrayData{b.columns[0].Data(), column.Nulls(arrow.Null, 4).Data()}))
	return b
}
