package arrowipc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error                { return nil }
func (inMemory) Stamp() (store.Stamp, error) { return store.Stamp{}, nil }

func written(batches []arrow.RecordBatch, asFile bool, options ...ipc.Option) []byte {
	var out bytes.Buffer
	options = append(options, ipc.WithSchema(batches[0].Schema()))
	var w interface {
		Write(arrow.RecordBatch) error
		Close() error
	} = ipc.NewWriter(&out, options...)
	if asFile {
		w = must(ipc.NewFileWriter(&out, options...))
	}
	for _, batch := range batches {
		must(0, w.Write(batch))
	}
	must(0, w.Close())
	return out.Bytes()
}

// numbered has batches of numbered rows, every seventh of them empty. The dictionary is
// replaced from one batch on, unless that is negative.
func numbered(count, rows, replacedAt int, asFile bool, options ...ipc.Option) []byte {
	var batches []arrow.RecordBatch
	for i := range count {
		var objects []string
		for row := range rows {
			objects = append(objects, fmt.Sprintf(`{"n": %d, "d": "%t"}`, i*rows+row, replacedAt >= 0 && i >= replacedAt))
		}
		batch := sample("[" + strings.Join(objects, ",") + "]")
		if i%7 == 6 {
			batch = batch.NewSlice(0, 0)
		}
		batches = append(batches, batch)
	}
	return written(batches, asFile, options...)
}

// readSplits shows about the first so many rows, each with its number in the file.
func readSplits(t *testing.T, data []byte, cutting Cutting, most int) (rows []string, splits int, err error) {
	source := inMemory{bytes.NewReader(data)}
	f, err := Open(t.Context(), source, cutting)
	if err != nil {
		return nil, 0, err
	}
	columns := []int{0, 1}[:min(2, f.Schema().NumFields())]
	for split := range f.Splits() {
		r, err := f.Reader(source, split)
		if err != nil {
			return nil, 0, err
		}
		number, _ := f.RowsBefore(t.Context(), source, split) // the callers compare it
		for batch, err := range r.Read(t.Context(), columns) {
			if err != nil || len(rows) >= most {
				return rows, f.Splits(), err
			}
			for row := range min(int(batch.NumRows()), most) {
				shown := fmt.Sprint(number + int64(row))
				for _, values := range batch.Columns() {
					shown += " " + values.ValueStr(row)
				}
				rows = append(rows, shown)
			}
			number += batch.NumRows()
		}
	}
	return rows, f.Splits(), nil
}

func TestSplitsHoldEachRowOnce(t *testing.T) {
	for name, data := range map[string][]byte{
		"file":                numbered(60, 100, -1, true),
		"compressed file":     numbered(60, 100, -1, true, ipc.WithZstd()),
		"stream":              numbered(60, 100, -1, false),
		"compressed stream":   numbered(60, 100, -1, false, ipc.WithLZ4()),
		"replaced dictionary": numbered(60, 100, 40, false),
	} {
		want, one, err := readSplits(t, data, Cutting{SplitBytes: 1 << 30}, 1e6)
		if err != nil || one != 1 || len(want) != 5200 || !strings.HasPrefix(want[5199], "5199 5999 ") {
			t.Fatalf("%s: %d rows in %d splits, and %v", name, len(want), one, err)
		}
		got, splits, err := readSplits(t, data, Cutting{SplitBytes: 1}, 1e6)
		if err != nil || splits < 3 || !slices.Equal(got, want) {
			t.Errorf("%s: %d rows in %d splits, and %v", name, len(got), splits, err)
		}
		for _, size := range []int{len(data) / 2, len(data) - len(endOfStream), len(data) - 1} {
			if _, _, err := readSplits(t, data[:size], Cutting{SplitBytes: 1}, 1e6); !errors.Is(err, fault.ErrInput) {
				t.Errorf("%s, cut to %d bytes: %v", name, size, err)
			}
		}
	}
}

func TestLargeBatchesAreNotReadSideBySide(t *testing.T) {
	const rows = largestCutBatch/8 + 1000
	zeros := array.NewData(arrow.PrimitiveTypes.Int64, rows, []*memory.Buffer{nil, memory.NewBufferBytes(make([]byte, 8*rows))}, nil, 0, 0)
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: zeros.DataType()}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{array.MakeFromData(zeros)}, rows)
	for _, options := range [][]ipc.Option{nil, {ipc.WithLZ4()}} {
		data := written([]arrow.RecordBatch{batch, batch}, true, options...)
		if f := must(Open(t.Context(), inMemory{bytes.NewReader(data)}, Cutting{SplitBytes: 1})); f.Splits() != 1 {
			t.Errorf("%d bytes make %d splits", len(data), f.Splits())
		}
	}
}
