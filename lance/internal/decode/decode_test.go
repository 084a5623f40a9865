package decode

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
)

var fixtureDir = flag.String("fixtures", "testdata", "folder filled by testdata/make_files.py")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openReader(data []byte) (*file.Reader, error) {
	return file.Open(bytes.NewReader(data), int64(len(data)), "test.lance")
}

func openBytes(data []byte) (*File, error) {
	reader, err := openReader(data)
	if err != nil {
		return nil, err
	}
	return NewFile(reader)
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name+".lance"))) }

func fixtureNames() (names []string) {
	for _, path := range must(filepath.Glob("testdata/*.lance")) {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".lance"))
	}
	return names
}

// expected loads the values that belong to NAME.VERSION.lance from NAME.arrow.
func expected(path string) map[string]arrow.Array {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	data := must(os.ReadFile(filepath.Join(filepath.Dir(path), name+".arrow")))
	batch := must(must(ipc.NewFileReader(bytes.NewReader(data))).RecordBatchAt(0))
	columns := map[string]arrow.Array{}
	for i, values := range batch.Columns() {
		columns[batch.ColumnName(i)] = must(column.ToPlain(values))
	}
	return columns
}

func checkEqual(t *testing.T, what string, got arrow.Array, err error, want arrow.Array) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	if got.Len() != want.Len() || !arrow.TypeEqual(got.DataType(), want.DataType()) {
		t.Fatalf("%s: got %d of %s, want %d of %s", what, got.Len(), got.DataType(), want.Len(), want.DataType())
	}
	if array.Equal(got, want) {
		return
	}
	for i := range int64(got.Len()) {
		g, w := array.NewSlice(got, i, i+1), array.NewSlice(want, i, i+1)
		if !array.Equal(g, w) && g.String() != w.String() { // NaN equals only as text
			t.Fatalf("%s: row %d is %.300v, want %.300v", what, i, g.String(), w.String())
		}
	}
}

func checkColumn(t *testing.T, c *Column, want arrow.Array) {
	random, rows := rand.New(rand.NewPCG(1, 2)), want.Len()
	slice := func(start, n int) arrow.Array { return array.NewSlice(want, int64(start), int64(start+n)) }
	whole, err := c.Read(0, rows)
	checkEqual(t, "whole", whole, err, want)
	for start := 0; start < rows; {
		n := min(random.IntN(rows/5+2), rows-start)
		got, err := c.Borrow(int64(start), n)
		checkEqual(t, "scan", got, err, slice(start, n))
		start += n
	}
	for range 10 {
		start := random.IntN(rows + 1)
		n := random.IntN(min(rows-start, 70) + 1)
		got, err := c.Read(int64(start), n)
		checkEqual(t, "range", got, err, slice(start, n))
	}
	for _, share := range []float64{0, 0.002, 0.05, 0.2, 0.6} {
		var offsets []uint32
		for row := range uint32(rows) {
			for random.Float64() < share {
				offsets = append(offsets, row)
			}
		}
		got, err := c.Take(offsets)
		if err == nil {
			_, err = c.Borrow(0, rows) // must not disturb what was taken
		}
		checkEqual(t, "take", got, err, must(column.Take(want, offsets)))
	}
	checkEqual(t, "first result after later reads", whole, nil, want)
}

// descriptorsOf returns a column of version 1 blobs, if its descriptors lead to the payloads.
func descriptorsOf(t *testing.T, f *File, name string, payloads arrow.Array) arrow.Array {
	descriptors := must(f.ReadAll(name)).(*array.Struct)
	positions, sizes := column.ValuesOf[uint64](descriptors.Field(0)), column.ValuesOf[uint64](descriptors.Field(1))
	got := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.LargeBinary)
	for i := range descriptors.Len() {
		if descriptors.IsNull(i) {
			got.AppendNull()
		} else {
			got.Append(must(f.Reader.Bytes(must(f.Reader.Span(positions[i], sizes[i])))))
		}
	}
	checkEqual(t, "payloads", got.NewArray(), nil, payloads)
	return descriptors
}

func TestFilesWrittenByLance(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(*fixtureDir, "*.lance")))
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			f, err := openBytes(must(os.ReadFile(path)))
			if err != nil {
				t.Fatal(err)
			}
			want := expected(path)
			for _, field := range f.Schema.Fields {
				t.Run(field.Name, func(t *testing.T) {
					c, err := f.Column(field.Name)
					if err != nil {
						t.Fatal(err)
					}
					if field.IsBlob() {
						want[field.Name] = descriptorsOf(t, f, field.Name, want[field.Name])
					}
					checkColumn(t, c, want[field.Name])
				})
			}
		})
	}
}
