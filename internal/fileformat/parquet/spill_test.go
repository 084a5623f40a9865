package parquet

import (
	"bytes"
	"errors"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/feed"
)

func TestLeavesShareTheirRoom(t *testing.T) {
	const columns, rows, room = 40, 3000, 256 << 10
	values := array.NewInt64Builder(memory.DefaultAllocator)
	for row := range rows {
		values.Append(int64(row) << 20)
	}
	fields, arrays, all := make([]arrow.Field, columns), make([]arrow.Array, columns), make([]int, columns)
	fill(arrays, values.NewArray())
	for c := range fields {
		fields[c], all[c] = arrow.Field{Name: strconv.Itoa(c), Type: arrow.PrimitiveTypes.Int64, Nullable: true}, c
	}
	var file bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	w := must(NewWriter(&file, schema, WriterOptions{}))
	if err := errors.Join(w.Write(arrays), w.Close()); err != nil {
		t.Fatal(err)
	}

	r := bytes.NewReader(file.Bytes())
	f := must(Open(r, r.Size()))
	s := f.newScan(r, f.Splits()[0], all, 1, feed.ReadLimit{Bytes: room, TempDir: t.TempDir()})
	defer s.release()
	expectRows(t, []arrow.RecordBatch{must(s.next())}, array.NewRecordBatch(schema, arrays, rows))
	held := 0
	for _, leaves := range s.leaves {
		l := leaves[0]
		held += len(l.page) - len(l.mapped) + len(l.dictionary.page) - len(l.dictionary.mapped)
	}
	if canMap && (held > room || held < room/2) {
		t.Errorf("the leaves hold %d bytes of pages in a room of %d", held, room)
	}
}
