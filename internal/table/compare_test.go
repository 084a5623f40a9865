package table_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

func TestCompareRowsThatDoNotFitOneBatch(t *testing.T) {
	var rows []string
	for k := range 6 {
		rows = append(rows, fmt.Sprintf(`[%d,"%s"]`, k, strings.Repeat(fmt.Sprint(k), column.BatchLimit/3)))
	}
	f := Create(t, RowsOf(t, KV, rows...), lance.CreateOptions{})
	older := Must(table.Of(f.Table).Latest(t.Context()))(t)
	spec := On("k", "MATCHED AND s.v IS NULL THEN DELETE", UpdateAll)
	spec.Options.WriteMode = graft.WriteColumns
	f.Merge(RowsOf(t, KV, `[4,"new"]`, `[5,null]`), spec)
	newer := Must(table.Of(f.Table).Latest(t.Context()))(t)
	for end, want := range map[uint64]table.RowChange{4: table.RowsUnchanged, 5: table.RowsUpdated, 6: table.RowsDeleted} {
		offsets := roaring.New()
		offsets.AddRange(0, end)
		if got := Must(table.CompareRows(t.Context(), older, newer, older.Fragments()[0].ID, offsets, []int{1}))(t); got != want {
			t.Errorf("the first %d rows: got %d, want %d", end, got, want)
		}
	}
}
