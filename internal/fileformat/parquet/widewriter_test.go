package parquet

import (
	"io"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestWideWriterKeepsToItsBudget(t *testing.T) {
	const columns, rows, budget = 300, 200, 1 << 20
	for _, distinct := range []int{3, 90, 1 << 30} {
		fields := make([]arrow.Field, columns)
		for i := range fields {
			fields[i] = arrow.Field{Name: strconv.Itoa(i), Type: arrow.PrimitiveTypes.Int32, Nullable: true}
		}
		w, err := NewWriter(io.Discard, arrow.NewSchema(fields, nil), WriterOptions{OmitArrowSchema: true, GroupBytes: budget})
		if err != nil {
			t.Fatal(err)
		}
		for batch := range 10 {
			values := array.NewInt32Builder(memory.DefaultAllocator)
			for row := range rows {
				values.Append(int32((batch*rows + row) % distinct))
			}
			arrays := make([]arrow.Array, columns)
			fill(arrays, values.NewArray())
			if err := w.Write(arrays); err != nil {
				t.Fatal(err)
			}
		}
		// Buffers grow by doubling and are reused, so they may take a few times what they hold.
		reserved := 0
		for _, leaves := range w.columns {
			l := leaves[0]
			reserved += cap(l.values) + cap(l.def) + cap(l.pages.first) + chunkBlockBytes*len(l.pages.blocks) + cap(l.dictionary.values) + 2*cap(l.dictionary.slots)
		}
		if reserved > 4*budget {
			t.Errorf("with %d distinct values the writer has reserved %d bytes", distinct, reserved)
		}
	}
}
