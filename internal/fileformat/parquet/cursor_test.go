package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// expectRuns reads runs of each column, mostly forward and sometimes back.
func expectRuns(t *testing.T, data []byte, want arrow.RecordBatch) {
	t.Helper()
	f, random, rows := must(Open(bytes.NewReader(data), int64(len(data)))), rand.New(rand.NewPCG(1, 2)), want.NumRows()
	for c := range f.columns {
		cursor, schema := f.Cursor(bytes.NewReader(data), c), arrow.NewSchema(want.Schema().Fields()[c:c+1], nil)
		for i, start := 0, int64(0); i < 20 && rows > 0; i++ {
			start = (start + random.Int64N(1+rows/3)*random.Int64N(2)) % rows
			end := min(rows, start+1+random.Int64N(300))
			got := must(cursor.Read(start, int(end-start)))
			expectRows(t, []arrow.RecordBatch{array.NewRecordBatch(arrow.NewSchema(f.schema.Fields()[c:c+1], nil), []arrow.Array{got}, end-start)},
				array.NewRecordBatch(schema, []arrow.Array{array.NewSlice(want.Column(c), start, end)}, end-start))
			start = end
		}
		if _, err := cursor.Read(rows, 1); err == nil {
			t.Fatal("a row past the end was read")
		}
		cursor.Close()
	}
}

func TestCursorOnFilesOfOtherWriters(t *testing.T) {
	for _, path := range fixtures() {
		family, _, _ := strings.Cut(path, "-")
		expectRuns(t, must(os.ReadFile(path)), must(must(ipc.NewReader(bytes.NewReader(must(os.ReadFile(family+".arrows"))))).Read()))
	}
}

// The columns make dictionaries that last, that fill up, and that never pay.
func TestManyPagesInEachCodec(t *testing.T) {
	const rows = 70_000
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "few", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "growing", Type: arrow.BinaryTypes.String},
		{Name: "hex", Type: arrow.BinaryTypes.String}, {Name: "random", Type: arrow.PrimitiveTypes.Int64},
		{Name: "list", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true},
	}, nil)
	b, random := array.NewRecordBuilder(memory.DefaultAllocator, schema), rand.New(rand.NewPCG(3, 4))
	for i := range rows {
		b.Field(0).(*array.StringBuilder).AppendValues([]string{fmt.Sprint("value ", i%37)}, []bool{i%11 > 0})
		b.Field(1).(*array.StringBuilder).Append(fmt.Sprint("a longer value ", i/8))
		b.Field(2).(*array.StringBuilder).Append(fmt.Sprintf("%x", random.Uint64()))
		b.Field(3).(*array.Int64Builder).Append(int64(random.Uint64()))
		list := b.Field(4).(*array.ListBuilder)
		list.Append(i%7 > 0)
		if i%7 > 0 {
			list.ValueBuilder().(*array.Int32Builder).AppendValues([]int32{1, int32(i % 100), 3}[:i%4], []bool{true, true, false}[:i%4])
		}
	}
	want := b.NewRecordBatch()
	for _, name := range []string{"none", "snappy", "gzip", "lz4", "zstd"} {
		var out bytes.Buffer
		codec, _ := CodecNamed(name, 1)
		w := must(NewWriter(&out, schema, WriterOptions{Codec: codec, Workers: len(name) % 3, GroupBytes: 1 << 20}))
		must(0, w.Write(want.NewSlice(0, rows-1000).Columns()))
		must(0, w.Write(want.NewSlice(rows-1000, rows).Columns()))
		must(0, w.Close())
		expectRuns(t, out.Bytes(), want)
		if name == "zstd" {
			expectRows(t, must(readAll(out.Bytes(), 0)), want)
		}
	}
}

// Pages of any mix of bytes follow each other, so codes are kept, outgrown and made anew.
func TestLiteralFrames(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	codec, _ := CodecNamed("zstd", 1)
	c := compressor{Codec: codec}
	for range 150 {
		page := make([]byte, []int{1, 1024, 16 << 10, 128 << 10, 128<<10 + 1024}[random.IntN(5)]+random.IntN(5))
		symbols, skew, first := []int{1, 2, 16, 129, 256}[random.IntN(5)], random.IntN(12), random.IntN(2)*48
		for i := range page {
			page[i] = byte(first + random.IntN(symbols)>>random.IntN(1+skew))
		}
		code, size := newHuffman(page)
		frame, ok := appendLiteralFrame(nil, page, code)
		if !ok || code != nil && len(page) >= 1024 && len(frame) > size+400 {
			t.Fatalf("%d bytes of %d symbols became %d, and not %d", len(page), symbols, len(frame), size)
		}
		for _, frame := range [][]byte{frame, c.compress(nil, page, len(page)/8)} {
			if !bytes.Equal(must(decompress(codecZstd, nil, frame, len(page))), page) {
				t.Fatalf("%d bytes of %d symbols changed", len(page), symbols)
			}
		}
	}
}

// No sample of this page has a repeat.
func TestRepeatsOfLargeValuesAreFound(t *testing.T) {
	value := make([]byte, 2*sampleBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	codec, _ := CodecNamed("zstd", 1)
	c := compressor{Codec: codec}
	for range 2 {
		if size := len(c.compress(nil, bytes.Repeat(value, 4), 4)); size > 2*len(value) {
			t.Fatalf("four copies of %d bytes take %d", len(value), size)
		}
	}
}
