package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
)

// editFooter returns a file with its footer changed, as another writer would make it.
func editFooter(data []byte, edit func(*footer)) []byte {
	encoded := must(readFooter(bytes.NewReader(data), int64(len(data))))
	var meta footer
	meta.read(&thriftReader{data: encoded, wire: wireStruct})
	edit(&meta)
	var w thriftWriter
	meta.write(&w, make([][]string, len(meta.groups[0].chunks)))
	edited := slices.Concat(data[:len(data)-len(encoded)-8], w.data)
	return append(binary.LittleEndian.AppendUint32(edited, uint32(len(w.data))), magic...)
}

func TestUnknownLogicalType(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.BinaryTypes.Binary, Nullable: true}}, nil)
	want, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"v": "YQ=="}, {}]`))
	data := editFooter(write(must(want, err)), func(meta *footer) { meta.elements[1].logical.kind = 2555 })
	expectRows(t, must(readAll(data, 0)), want)
}

func TestDictionaryOfEarlyParquetMR(t *testing.T) {
	data := must(os.ReadFile("testdata/pyarrow-snappy.parquet"))
	want := must(must(ipc.NewReader(bytes.NewReader(must(os.ReadFile("testdata/pyarrow.arrows"))))).Read())
	for writer, isEarly := range map[string]bool{
		"parquet-mr":                            true,
		"parquet-mr version 1.2.8 (build 1234)": true,
		"parquet-mr version 1.10.0":             false,
		"parquet-mr-trino version 1.0.0":        false,
	} {
		short := editFooter(data, func(meta *footer) {
			meta.createdBy = writer
			for i, c := range meta.groups[0].chunks {
				var h pageHeader
				r := thriftReader{data: data[c.offset:], wire: wireStruct}
				h.read(&r)
				if h.kind == pageDictionary {
					meta.groups[0].chunks[i].size -= int64(len(data[c.offset:]) - len(r.data))
				}
			}
		})
		batches, err := readAll(short, 0)
		if isEarly {
			expectRows(t, must(batches, err), want)
		} else if !errors.Is(err, fault.ErrInput) {
			t.Errorf("short chunks by %s gave %v", writer, err)
		}
	}
}

// int96File has a column of timestamps for each list, with "" for NULL.
func int96File(writer string, columns ...[]string) []byte {
	var fields []arrow.Field
	var arrays []arrow.Array
	for i, column := range columns {
		b := array.NewFixedSizeBinaryBuilder(memory.DefaultAllocator, &arrow.FixedSizeBinaryType{ByteWidth: int96Bytes})
		for _, value := range column {
			if value == "" {
				b.AppendNull()
				continue
			}
			at := must(time.Parse("2006-01-02T15:04:05", value))
			midnight := at.Truncate(24 * time.Hour)
			nanos := binary.LittleEndian.AppendUint64(nil, uint64(at.Sub(midnight)))
			b.Append(binary.LittleEndian.AppendUint32(nanos, uint32(midnight.Unix()/86400+julian1970)))
		}
		fields = append(fields, arrow.Field{Name: strings.Repeat("c", i+1), Type: b.Type(), Nullable: true})
		arrays = append(arrays, b.NewArray())
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(columns[0])))
	return editFooter(write(batch), func(meta *footer) {
		meta.createdBy = writer
		meta.arrowSchema = ""
		for i := range columns {
			meta.elements[i+1].physical = typeInt96
			meta.groups[0].chunks[i].physical = typeInt96
		}
	})
}

func readInt96(t *testing.T, data []byte, columns ...int) (spelled [][]string, err error) {
	r := bytes.NewReader(data)
	nanoLeaves := must(must(Open(r, r.Size())).FindNanos(t.Context(), r))
	f := must(Open(r, r.Size(), nanoLeaves...))
	for batch, err := range f.Read(t.Context(), r, f.Splits()[0], columns, 1, feed.ReadLimit{}) {
		if err != nil {
			return nil, err
		}
		for _, values := range batch.Columns() {
			column := make([]string, values.Len())
			for i := range column {
				if values.IsValid(i) {
					column[i] = string(text.Format(values)(nil, i))
				}
			}
			spelled = append(spelled, column)
		}
	}
	return spelled, nil
}

func TestInt96OfAnyWriter(t *testing.T) {
	far := []string{"0001-01-01T00:00:00", "", "2025-03-04T05:06:07.000008", "9999-12-31T23:59:59.999999"}
	fine := []string{"2025-03-04T05:06:07", "", "1700-01-01T00:00:00", "1969-12-31T23:59:59.123456789"}
	never := slices.Clone(far)
	never[3] += "999"
	for _, writer := range []string{"impala version 4.1.0", "parquet-mr version 1.13.1", ""} {
		got, err := readInt96(t, int96File(writer, far, fine, never), 0, 1, 2)
		if !slices.EqualFunc(got, [][]string{far, fine, far}, slices.Equal) {
			t.Errorf("%q: got %q, %v", writer, got, err)
		}
		_, err = readInt96(t, int96File(writer, slices.Concat(far, fine)), 0)
		if !errors.Is(err, fault.ErrUnsupported) {
			t.Errorf("%q: a column that no unit holds gave %v", writer, err)
		}
	}
}

func TestVariants(t *testing.T) {
	for _, second := range []string{"value", "typed_value"} {
		parts := arrow.StructOf(arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary}, arrow.Field{Name: second, Type: arrow.BinaryTypes.Binary})
		var out bytes.Buffer
		writeGroups(&out, fromJSON(parts, `[null]`))
		r := bytes.NewReader(editFooter(out.Bytes(), func(meta *footer) { meta.elements[1].logical.kind = logicalVariant }))
		if f := must(OpenNanos(r, r.Size())); !arrow.TypeEqual(f.Schema().Field(0).Type, parts) {
			t.Errorf("got %v", f.Schema())
		}
		if _, err := Open(r, r.Size()); (err != nil) != (second == "typed_value") {
			t.Errorf("%s: got %v", second, err)
		}
	}
}
