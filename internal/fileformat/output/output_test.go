package output

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func written(format string, batch arrow.RecordBatch) *bytes.Buffer {
	out := new(bytes.Buffer)
	w := must(New(format, out, batch.Schema()))
	must(0, errors.Join(w.Write(batch), w.Close()))
	return out
}

func fromJSON(rows string, fields ...arrow.Field) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	return must(batch, err)
}

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

var awkward = []string{"", " ", `\N`, `\x00`, "null", `"`, "a,b", "a;b|c", "x\r\ny\r", "\ufeff", "=1", "é\t\x00", "sep=", "c0", "1"}

func appendRandom(r *rand.Rand, b array.Builder) {
	if r.IntN(4) == 0 || b.Type().ID() == arrow.NULL {
		b.AppendNull()
		return
	}
	n := int64(r.Uint64()) >> (r.IntN(2) * r.IntN(64))
	switch b := b.(type) {
	case *array.StringBuilder:
		b.Append(awkward[r.IntN(len(awkward))])
	case *array.BinaryBuilder:
		b.AppendString(awkward[r.IntN(len(awkward))] + "\xff"[:n&1])
	case *array.BooleanBuilder:
		b.Append(n < 0)
	case *array.Float64Builder:
		b.Append(float64(n) / float64(r.IntN(4)) * []float64{1e-300, 1, 1e280}[r.IntN(3)])
	case *array.Float32Builder:
		b.Append(float32(n) / 7)
	case *array.Int8Builder:
		b.Append(int8(n))
	case *array.Uint64Builder:
		b.Append(uint64(n))
	case *array.Date32Builder:
		b.Append(arrow.Date32(n))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(n))
	case *array.DurationBuilder:
		b.Append(arrow.Duration(n))
	case *array.Decimal128Builder:
		must(0, b.AppendValueFromString(fmt.Sprintf("%d.%03d", n, r.IntN(1000))))
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			appendRandom(r, b.FieldBuilder(i))
		}
	case *array.MapBuilder:
		b.Append(true)
		b.KeyBuilder().(*array.StringBuilder).Append(awkward[r.IntN(len(awkward))])
		appendRandom(r, b.ItemBuilder())
	case array.ListLikeBuilder:
		b.Append(true)
		for i := 0; i < r.IntN(4) || (i < 3 && b.Type().ID() == arrow.FIXED_SIZE_LIST); i++ {
			appendRandom(r, b.ValueBuilder())
		}
	}
}

func TestRoundTripsChangeNothing(t *testing.T) {
	p, str := arrow.PrimitiveTypes, arrow.BinaryTypes.String
	types := []arrow.DataType{
		str, str, arrow.Null, arrow.BinaryTypes.Binary, arrow.FixedWidthTypes.Boolean, p.Float64, p.Int8, p.Uint64, p.Date32,
		&arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "Asia/Tokyo"}, &arrow.TimestampType{Unit: arrow.Millisecond},
		arrow.FixedWidthTypes.Duration_s, &arrow.Decimal128Type{Precision: 30, Scale: 3}, arrow.FixedSizeListOf(3, p.Float32),
		arrow.LargeListOf(arrow.StructOf(field("a", str), field("b", arrow.ListOf(p.Float64)))), arrow.MapOf(str, arrow.BinaryTypes.Binary),
	}
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		fields := make([]arrow.Field, 1+r.IntN(3))
		for i := range fields {
			fields[i] = field(fmt.Sprint([]string{"c", " a,\"", "x;y"}[r.IntN(3)], i), types[r.IntN(len(types))])
		}
		b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
		for i := range 40 * len(fields) {
			appendRandom(r, b.Field(i%len(fields)))
		}
		want := b.NewRecordBatch().NewSlice(3, 40)
		hint := func(name string, _ ...string) arrow.DataType {
			if found, ok := want.Schema().FieldsByName(name); ok {
				return found[0].Type
			}
			return nil
		}
		for _, format := range []string{"csv", "jsonl", "arrow", "parquet"} {
			source, err := files.OpenStream(t.Context(), written(format, want), files.Options{Format: format}, hint)
			if err != nil {
				t.Fatalf("seed %d, %s: %v", seed, format, err)
			}
			var rows int64
			for got, err := range source.Read(t.Context(), 0, []int{0, 1, 2}[:len(fields)], feed.ReadLimit{}) {
				if err != nil {
					t.Fatalf("seed %d, %s: %v", seed, format, err)
				}
				for i, values := range got.Columns() {
					if values.String() != want.Column(i).String() ||
						got.ColumnName(i) != fields[i].Name || !arrow.TypeEqual(values.DataType(), fields[i].Type) {
						t.Fatalf("seed %d, %s, %v:\n got %v\nwant %v", seed, format, got.Schema().Field(i), values, want.Column(i))
					}
				}
				rows += got.NumRows()
			}
			if rows != want.NumRows() {
				t.Fatalf("seed %d, %s: %d rows", seed, format, rows)
			}
		}
	}
}

func TestText(t *testing.T) {
	labels := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	batch := fromJSON(`[{"n": -100, "s": "=1"}, {"s": ""}, {}, {"n": 2, "s": "日本\u001b`+strings.Repeat("x", 41)+`"}]`,
		field("n", arrow.PrimitiveTypes.Int8), field("s", labels))
	x := strings.Repeat("x", 41)
	for format, want := range map[string]string{
		"csv":   "n,s\n-100,\"'=1\"\n,\"\"\n\\N,\n2,\"日本\x1b" + x + "\"\n",
		"jsonl": `{"n":-100,"s":"=1"}` + "\n" + `{"n":null,"s":""}` + "\n" + `{"n":null,"s":null}` + "\n" + `{"n":2,"s":"日本\u001b` + x + "\"}\n",
		"table": "   n  s\n----  " + strings.Repeat("-", 48) + "\n-100  =1\nNULL\nNULL  NULL\n   2  日本\\x1b" + x[2:] + "…\n",
	} {
		if got := written(format, batch).String(); got != want {
			t.Errorf("%s:\n got %q\nwant %q", format, got, want)
		}
	}
	if got := must(ipc.NewReader(written("arrow", batch))).Schema(); !got.Equal(batch.Schema()) || got.Equal(column.PlainSchema(got)) {
		t.Errorf("arrow output has the schema %v", got)
	}
}
