package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/pierrec/lz4/v4"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// readAll reads every column. A budget above 0 replaces that of every leaf,
// and one of 333 also sends every page through a temporary file.
func readAll(data []byte, budget int) (batches []arrow.RecordBatch, err error) {
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	columns := make([]int, len(f.columns))
	for i := range columns {
		columns[i] = i
	}
	for _, split := range f.Splits() {
		s := f.newScan(bytes.NewReader(data), split, columns, 1+budget%2, feed.ReadLimit{Bytes: int64(budget / 333)})
		for _, leaves := range s.leaves {
			for i := 0; i < len(leaves) && budget > 0; i++ {
				leaves[i].budget = budget
			}
		}
		for s.left > 0 && len(batches) < 1000 {
			batch, err := s.next()
			if err != nil {
				return nil, classify(err)
			}
			batches = append(batches, batch)
		}
		s.release()
	}
	return batches, nil
}

func expectRows(t *testing.T, batches []arrow.RecordBatch, want arrow.RecordBatch) {
	t.Helper()
	var row int64
	for _, batch := range batches {
		for i, got := range batch.Columns() {
			part := must(column.ToPlain(array.NewSlice(want.Column(i), row, row+batch.NumRows())))
			if !arrow.TypeEqual(got.DataType(), part.DataType()) {
				t.Fatalf("column %s is %v, want %v", want.ColumnName(i), got.DataType(), part.DataType())
			}
			// array.Equal would also compare what lies under a NULL struct.
			spellGot, spellWant := text.FormatJSON(got), text.FormatJSON(part)
			for k := range got.Len() {
				if a, b := spellGot(nil, k), spellWant(nil, k); !bytes.Equal(a, b) {
					t.Fatalf("column %s, row %d: got %s, want %s", want.ColumnName(i), row+int64(k), a, b)
				}
			}
		}
		row += batch.NumRows()
	}
	if row != want.NumRows() {
		t.Fatalf("read %d rows, want %d", row, want.NumRows())
	}
}

func fixtures() []string { return must(filepath.Glob("testdata/*.parquet")) }

func write(batch arrow.RecordBatch) []byte {
	var out bytes.Buffer
	w := must(NewWriter(&out, batch.Schema(), WriterOptions{}))
	must(0, errors.Join(w.Write(batch.Columns()), w.Close()))
	return out.Bytes()
}

func TestFilesOfOtherWriters(t *testing.T) {
	if len(fixtures()) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range fixtures() {
		family, _, _ := strings.Cut(path, "-")
		want := must(must(ipc.NewReader(bytes.NewReader(must(os.ReadFile(family + ".arrows"))))).Read())
		// Small budgets make the leaves end their runs at different rows.
		for _, budget := range []int{0, 1, 50, 333} {
			t.Run(fmt.Sprint(filepath.Base(path), "/", budget), func(t *testing.T) {
				expectRows(t, must(readAll(must(os.ReadFile(path)), budget)), want)
				expectRows(t, must(readAll(write(want), budget)), want)
			})
		}
	}
}

func TestSkewedValuesGiveBoundedBatches(t *testing.T) {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range 30_000 {
		if i < 300 {
			b.Append(strings.Repeat("x", 100_000))
		} else {
			b.Append("y")
		}
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil)
	want := array.NewRecordBatch(schema, []arrow.Array{b.NewArray()}, 30_000)
	batches := must(readAll(write(want), 0))
	expectRows(t, batches, want)
	for _, batch := range batches {
		if size := column.BatchSize(batch); size > batchBytes*3/2 {
			t.Errorf("a batch has %d bytes", size)
		}
	}
}

func TestNullVectorsGiveBoundedBatches(t *testing.T) {
	vectors := column.Nulls(arrow.FixedSizeListOf(1024, arrow.PrimitiveTypes.Float32), 8000)
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: vectors.DataType(), Nullable: true}}, nil)
	if batches := must(readAll(write(array.NewRecordBatch(schema, []arrow.Array{vectors}, 8000)), 0)); len(batches) != 4 {
		t.Errorf("32 MB came in %d batches", len(batches))
	}
}

func TestOlderListsAndMaps(t *testing.T) {
	group := func(name string, repetition, kind, children int) element {
		return element{name: name, physical: typeGroup, repetition: repetition, children: children, logical: logical{kind: kind}}
	}
	leaf := func(name string, repetition int) element {
		return element{name: name, physical: typeInt32, repetition: repetition}
	}
	list := group("l", optional, logicalList, 1)
	for want, elements := range map[string][]element{
		"list<l: int32>":                  {leaf("l", repeated)},
		"list<array: int32>":              {list, leaf("array", repeated)},
		"list<array: struct<x: int32>>":   {list, group("array", repeated, 0, 1), leaf("x", required)},
		"list<l_tuple: struct<x: int32>>": {list, group("l_tuple", repeated, 0, 1), leaf("x", required)},
		"list<x: int32, nullable>":        {list, group("bag", repeated, 0, 1), leaf("x", optional)},
		"list<array: list<array: int32>>": {list, group("array", repeated, logicalList, 1), leaf("array", repeated)},
		"map<int32, int32, items_nullable>": {
			group("m", optional, logicalMap, 1), group("map", repeated, logicalMap, 2), leaf("k", required), leaf("v", optional),
		},
	} {
		columns := must(parseSchema(&footer{elements: append([]element{group("root", required, 0, 1)}, elements...)}, nil, false))
		if got := columns[0].field.Type.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAcceptedTypesAreAsWideAsTheirValues(t *testing.T) {
	accepted := 0
	for physical := range typeFixed + 1 {
		for kind := range logicalGeography + 1 {
			for size := range 130 {
				e := element{physical: physical, length: size, logical: logical{kind: kind, bits: size, unit: size}}
				raw, _ := leafTypes(e)
				if raw == nil || kind == logicalNull || physical == typeBool || physical == typeInt96 {
					continue
				}
				accepted++
				if max(column.Width(raw), 0) != e.width() {
					t.Errorf("%+v is read as %v", e, raw)
				}
			}
		}
	}
	if accepted == 0 {
		t.Error("no type was accepted")
	}
}

func TestHadoopLZ4(t *testing.T) {
	plain := bytes.Repeat([]byte("abc"), 100)
	block := make([]byte, lz4.CompressBlockBound(len(plain)))
	block = block[:must(lz4.CompressBlock(plain, block, nil))]
	framed := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, 300), uint32(len(block))), block...)
	for _, src := range [][]byte{block, framed} {
		if got := must(decompress(codecHadoopLZ4, nil, src, len(plain))); !bytes.Equal(got, plain) {
			t.Errorf("got %q", got)
		}
	}
}

func checkHostile(t *testing.T, data []byte) {
	t.Helper()
	batches, err := readAll(data, 0)
	if err != nil && !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) {
		if bug, ok := errors.AsType[*fault.Bug](err); ok {
			t.Log(string(bug.Stack))
		}
		t.Fatal(err)
	}
	for _, batch := range batches {
		if err := array.ValidateRecordFull(batch); err != nil {
			t.Fatal(err)
		}
	}
	// A cursor trusts the headers of the pages that it passes over.
	if f, err := Open(bytes.NewReader(data), int64(len(data))); err == nil && len(f.columns) > 0 && f.Rows() < 1<<20 {
		cursor := f.Cursor(bytes.NewReader(data), int(crc32.ChecksumIEEE(data))%len(f.columns))
		defer cursor.Close()
		if a, err := cursor.Read(f.Rows()*2/3, 1); err == nil && (a.Len() != 1 || array.ValidateFull(a) != nil) {
			t.Fatalf("a cursor read %v", a)
		} else if err != nil && !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) {
			t.Fatal(err)
		}
	}
}

func TestDamageIsAnInputError(t *testing.T) {
	for _, path := range fixtures() {
		data := must(os.ReadFile(path))
		for _, size := range []int{0, 7, len(data) / 2, len(data) - 1} {
			if _, err := readAll(data[:size], 0); !errors.Is(err, fault.ErrInput) {
				t.Errorf("%s cut to %d bytes: %v", path, size, err)
			}
		}
		for at := 0; at < len(data); at += 37 {
			changed := bytes.Clone(data)
			changed[at] ^= byte(1 + at%255)
			checkHostile(t, changed)
		}
	}
}

func TestReadStopsWithItsContext(t *testing.T) {
	data := must(os.ReadFile(fixtures()[0]))
	f := must(Open(bytes.NewReader(data), int64(len(data))))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var last error
	for _, last = range f.Read(ctx, bytes.NewReader(data), f.Splits()[0], []int{0}, 1, feed.ReadLimit{}) {
	}
	if !errors.Is(last, context.Canceled) {
		t.Fatal(last)
	}
}

func FuzzRead(f *testing.F) {
	for _, path := range fixtures() {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(checkHostile)
}
