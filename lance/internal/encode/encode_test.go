package encode

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var seeds = flag.Int("seeds", 300, "number of random files to write and read back")

var versions = []file.Version{file.V2_0, file.V2_1, file.V2_2}

func schemaOf(fields ...arrow.Field) *schema.Schema {
	return must(schema.FromArrow(arrow.NewSchema(fields, nil)))
}

func nullable(t arrow.DataType) arrow.Field { return arrow.Field{Name: "c", Type: t, Nullable: true} }

func fromJSON(t arrow.DataType, text string) arrow.Array {
	a, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(text))
	return must(a, err)
}

func batchOf(columns ...arrow.Array) arrow.RecordBatch {
	var fields []arrow.Field
	for _, a := range columns {
		fields = append(fields, nullable(a.DataType()))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

func write(s *schema.Schema, version file.Version, options Options, rows arrow.RecordBatch, step int64) ([]byte, error) {
	var out bytes.Buffer
	w, err := NewWriter(&out, s, version, options)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	for i := int64(0); i < rows.NumRows(); i += step {
		if err := w.Write(rows.NewSlice(i, min(i+step, rows.NumRows()))); err != nil {
			return nil, err
		}
	}
	result, err := w.Close()
	if err == nil && (result.Rows != rows.NumRows() || result.Size != int64(out.Len())) {
		err = fmt.Errorf("%d rows in %d bytes are reported as %+v", rows.NumRows(), out.Len(), result)
	}
	return out.Bytes(), err
}

func open(data []byte) *file.Reader {
	return must(file.Open(bytes.NewReader(data), int64(len(data)), "test.lance"))
}

// difference compares values, ignoring field names and whatever lies under a NULL.
func difference(got, want arrow.Array) string {
	if got.Len() != want.Len() {
		return fmt.Sprintf("%d rows, want %d", got.Len(), want.Len())
	}
	if array.Equal(got, want) {
		return ""
	}
	for i := range got.Len() {
		if g, w := got.ValueStr(i), want.ValueStr(i); g != w {
			return fmt.Sprintf("row %d is %.200s, want %.200s", i, g, w)
		}
	}
	return ""
}

func checkFile(t *testing.T, data []byte, s *schema.Schema, rows arrow.RecordBatch) {
	t.Helper()
	f := must(decode.NewFile(open(data)))
	for i, want := range rows.Columns() {
		got, err := f.ReadAll(s.Fields[i].Name)
		if err != nil {
			t.Fatalf("%s: %v", s.Fields[i].Declared(), err)
		}
		if d := difference(got, want); d != "" {
			t.Fatalf("%s: %s", s.Fields[i].Declared(), d)
		}
		var offsets []uint32
		for row := want.Len() / 3; row < want.Len(); row += 1 + want.Len()/7 {
			offsets = append(offsets, uint32(row))
		}
		got = must(must(f.Column(s.Fields[i].Name)).Take(offsets))
		if d := difference(got, must(column.Take(want, offsets))); d != "" {
			t.Fatalf("%s: fetched %s", s.Fields[i].Declared(), d)
		}
	}
}

func TestRandomRoundTrips(t *testing.T) {
	for seed := range *seeds {
		if testing.Short() && seed%8 > 0 {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := maker{rand.New(rand.NewPCG(uint64(seed), 0)), versions[seed%3]}
			a, b, n := m.field("a", 3), m.field("b", 0), pick(m, 0, 1, 70, 1024, 2500, 5000)
			s, rows := schemaOf(a, b), batchOf(array.MakeFromData(m.data(a, n)), array.MakeFromData(m.data(b, n)))
			budget, step := pick[int64](m, 0, 0, 40<<10, 1<<20), pick[int64](m, 33, 1000, 5000)
			data, err := write(s, m.version, Options{Workers: 1, BufferBytes: budget}, rows, step)
			if err != nil {
				t.Fatal(err)
			}
			checkFile(t, data, s, rows)
			if again, err := write(s, m.version, Options{Workers: 5, BufferBytes: budget}, rows, step); !bytes.Equal(again, data) {
				t.Fatalf("five workers wrote other bytes than one, error %v", err)
			}
		})
	}
}

func stringsOf(n int, value func(i int) string) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range n {
		b.Append(value(i))
	}
	return b.NewArray()
}

func integersOf(n int, value func(i int) int64) arrow.Array {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	for i := range n {
		b.Append(value(i))
	}
	return b.NewArray()
}

func TestSizes(t *testing.T) {
	const n = 60_000
	rng := rand.New(rand.NewPCG(1, 2))
	hex := func(int) string { return fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64()) }
	url := func(int) string { return fmt.Sprintf("https://example.com/users/%09d", rng.IntN(1e9)) }
	for name, c := range map[string]struct {
		values      arrow.Array
		bytesPerRow float64
	}{
		"sorted ids":   {integersOf(n, func(i int) int64 { return int64(i) }), 2},
		"runs":         {integersOf(n, func(i int) int64 { return int64(-i / 100) }), 0.12},
		"few integers": {integersOf(n, func(int) int64 { return -rng.Int64N(16) }), 0.6},
		"constant":     {stringsOf(n, func(int) string { return "same" }), 0.01},
		"all null":     {column.Nulls(stringType, n), 0.01},
		"categories":   {stringsOf(n, func(int) string { return fmt.Sprint("category-", rng.IntN(50)) }), 0.85},
		"hex":          {stringsOf(n, hex), 22},
		"hex, then URLs": {stringsOf(n, func(i int) string {
			if i < n/10 {
				return hex(i)
			}
			return url(i)
		}), 15},
		"huge and tiny": {stringsOf(12, func(i int) string { return strings.Repeat("lake", 1+i%2*250_000) }), 500},
	} {
		s, rows := schemaOf(nullable(c.values.DataType())), batchOf(c.values)
		data := must(write(s, file.V2_2, Options{BufferBytes: 4 << 20}, rows, 4096))
		checkFile(t, data, s, rows)
		if got := float64(len(data)) / float64(c.values.Len()); got > c.bytesPerRow {
			t.Errorf("%s: %.2f bytes a row, want at most %.2f", name, got, c.bytesPerRow)
		}
	}
}

func TestLongGapsBetweenValues(t *testing.T) {
	gap := strings.Repeat("[],", 140_000)
	for _, rows := range []arrow.RecordBatch{
		batchOf(fromJSON(arrow.ListOf(boolType), "[[true],"+gap+"[false,true],"+gap+"null]")),
		batchOf(fromJSON(arrow.ListOf(arrow.ListOf(int64Type)), "[[[1],"+gap+"[2,3]],[[4]]]")),
	} {
		for _, version := range versions {
			s := schemaOf(nullable(rows.Column(0).DataType()))
			checkFile(t, must(write(s, version, Options{}, rows, rows.NumRows())), s, rows)
		}
	}
}

func TestHiddenValuesLeaveNoTrace(t *testing.T) {
	hide := func(a arrow.Array) arrow.RecordBatch {
		buffers := slices.Clone(a.Data().Buffers())
		buffers[0] = memory.NewBufferBytes([]byte{0b101})
		return batchOf(array.MakeFromData(array.NewData(a.DataType(), 3, buffers, a.Data().Children(), 1, 0)))
	}
	for _, c := range []struct {
		field    arrow.Field
		one, two string
	}{
		{nullable(int64Type), `[1,2,3]`, `[1,-9,3]`},
		{nullable(stringType), `["a","","c"]`, `["a","secret","c"]`},
		{arrow.Field{Name: "c", Type: stringType, Nullable: true, Metadata: jsonMeta}, `["1","2","3"]`, `["1","{","3"]`},
		{nullable(arrow.ListOfNonNullable(int64Type)), `[[1],[],[3]]`, `[[1],[null,8],[3]]`},
		{nullable(arrow.FixedSizeListOf(2, int64Type)), `[[1,2],[3,4],[5,6]]`, `[[1,2],[null,9],[5,6]]`},
	} {
		given := c.field.Type
		if given.ID() == arrow.LIST {
			given = arrow.ListOf(int64Type)
		}
		for _, version := range versions {
			one := must(write(schemaOf(c.field), version, Options{}, hide(fromJSON(given, c.one)), 3))
			two := must(write(schemaOf(c.field), version, Options{}, hide(fromJSON(given, c.two)), 3))
			if !bytes.Equal(one, two) {
				t.Errorf("%s in format %s: the files differ", c.field.Type, version)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	point := arrow.StructOf(arrow.Field{Name: "x", Type: int64Type, Nullable: true})
	with := func(t arrow.DataType, metadata arrow.Metadata) arrow.Field {
		return arrow.Field{Name: "c", Type: t, Nullable: true, Metadata: metadata}
	}
	small := nullable(&arrow.DictionaryType{IndexType: int8Type, ValueType: int64Type})
	for _, c := range []struct {
		field   arrow.Field
		version file.Version
		values  arrow.Array // nil if Check refuses the field
		message string
	}{
		{with(arrow.BinaryTypes.String, arrow.MetadataFrom(map[string]string{"lance-encoding:blob": "true"})), file.V2_2, nil, "a blob"},
		{nullable(arrow.MapOf(stringType, int64Type)), file.V2_1, nil, "a map"},
		{nullable(arrow.FixedSizeListOf(2, point)), file.V2_0, nil, "list of structs"},
		{nullable(arrow.FixedSizeListOf(2, stringType)), file.V2_2, nil, "the type"},
		{with(arrow.StructOf(nullable(stringType)), packedMeta), file.V2_1, nil, "packed struct"},
		{nullable(point), file.V2_0, fromJSON(point, `[{"x":1},null]`), "NULL struct"},
		{with(point, packedMeta), file.V2_2, fromJSON(point, `[{"x":null}]`), `"c.x" has a NULL`},
		{arrow.Field{Name: "c", Type: int64Type}, file.V2_0, fromJSON(int64Type, `[1,null]`), "NOT NULL"},
		{arrow.Field{Name: "c", Type: point}, file.V2_2, fromJSON(point, `[{"x":1},null]`), "NOT NULL"},
		{with(stringType, jsonMeta), file.V2_1, fromJSON(stringType, `["[1,"]`), `value "[1,": invalid JSON`},
		{small, file.V2_2, integersOf(129, func(i int) int64 { return int64(i) }), "more distinct values"},
		{small, file.V2_0, integersOf(12_900, func(i int) int64 { return int64(i / 100) }), "more distinct values"},
	} {
		s, class := schemaOf(c.field), fault.ErrUnsupported
		err := Check(s.Fields[0], c.version)
		if c.values != nil && err == nil {
			class = fault.ErrInput
			_, err = write(s, c.version, Options{BufferBytes: 64 << 10}, batchOf(c.values), 500)
		}
		if !errors.Is(err, class) || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%s in format %s: got %v, want %q", c.field.Type, c.version, err, c.message)
		}
	}
	if _, err := write(schemaOf(nullable(int8Type)), file.V2_2, Options{}, batchOf(fromJSON(int64Type, `[1]`)), 1); err == nil {
		t.Error("a batch of the wrong type was written")
	}
}

func TestProjectionAndExtras(t *testing.T) {
	table := schemaOf(arrow.Field{Name: "id", Type: int64Type}, nullable(arrow.ListOf(int64Type)))
	s := must(schema.FromProto(table.Proto()[1:], map[string][]byte{"kept": []byte("1")}))
	for version, fields := range map[file.Version][]int32{file.V2_0: {1, 2}, file.V2_2: {2}} {
		var out bytes.Buffer
		w := must(NewWriter(&out, s, version, Options{}))
		number := w.AddGlobal([]byte("centroids"))
		w.SetMetadata("added", []byte("2"))
		result := must(w.Close())
		if !slices.Equal(result.Fields, fields) || !slices.Equal(result.ColumnIndices, []int32{0, 1}[:len(fields)]) {
			t.Errorf("format %s: got %+v", version, result)
		}
		r := open(out.Bytes())
		if global := must(r.Global(number)); string(global) != "centroids" {
			t.Errorf("global buffer %d is %q", number, global)
		}
		if got := must(decode.NewFile(r)).Schema.Metadata; string(got["kept"])+string(got["added"]) != "12" || len(s.Metadata) != 1 {
			t.Errorf("the file's metadata is %q and the schema's %q", got, s.Metadata)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A bubble fails if any of its goroutines is left waiting.
func TestStoppingLeavesNoGoroutine(t *testing.T) {
	s, rows := schemaOf(nullable(int64Type)), batchOf(integersOf(4000, func(i int) int64 { return int64(-i) }))
	options := Options{Workers: 3, BufferBytes: 64 << 10}
	synctest.Test(t, func(t *testing.T) {
		w := must(NewWriter(io.Discard, s, file.V2_2, options))
		must(0, w.Write(rows))
		w.Abort()
		if _, err := w.Close(); err == nil || w.Write(rows) == nil {
			t.Error("an aborted writer went on")
		}

		full := errors.New("disk full")
		w = must(NewWriter(writerFunc(func([]byte) (int, error) { return 0, full }), s, file.V2_2, options))
		if err := w.Write(rows); !errors.Is(err, full) {
			t.Errorf("Write returned %v", err)
		}
		if _, err := w.Close(); !errors.Is(err, full) {
			t.Errorf("Close returned %v", err)
		}
	})
}

func TestVectorsAreNotCopied(t *testing.T) {
	items, vector := integersOf(64*500, func(i int) int64 { return int64(i) }), arrow.FixedSizeListOf(64, int64Type)
	rows := batchOf(array.MakeFromData(array.NewData(vector, 500, []*memory.Buffer{nil}, []arrow.ArrayData{items.Data()}, 0, 0)))
	for _, version := range versions {
		source, direct := column.Values(items.Data()), false
		w := must(NewWriter(writerFunc(func(p []byte) (int, error) {
			direct = direct || &p[0] == &source[0] && len(p) == len(source)
			return len(p), nil
		}), schemaOf(nullable(vector)), version, Options{}))
		must(0, w.Write(rows))
		must(w.Close())
		if !direct {
			t.Errorf("format %s: the vectors were copied", version)
		}
	}
}

func TestHeldRowsAreBounded(t *testing.T) {
	const budget = 1 << 20
	values := integersOf(100, func(i int) int64 { return int64(uint64(i) * 0x9e3779b97f4a7c15) })
	var fields []arrow.Field
	for i := range 300 {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: int64Type})
	}
	rows := batchOf(slices.Repeat([]arrow.Array{values}, len(fields))...)
	w := must(NewWriter(io.Discard, schemaOf(fields...), file.V2_0, Options{BufferBytes: budget}))
	defer w.Abort()
	for range 30 {
		must(0, w.Write(rows))
		if held := w.Rows()*8*rows.NumCols() - w.Size(); held > budget {
			t.Fatalf("%d bytes are held after %d rows", held, w.Rows())
		}
	}
}
