package lance_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

const documentRows = 4000

// documents makes the rows with some keys. Beside k, a column whose name is in widths has so
// many random floats, as a vector or, for 1, as a number.
func documents(keys []int64, widths map[string]int, names ...string) source.Source {
	random := rand.New(rand.NewPCG(uint64(keys[0]), 1))
	k := array.NewInt64Builder(memory.DefaultAllocator)
	k.AppendValues(keys, nil)
	fields, columns := []arrow.Field{keyCol}, []arrow.Array{k.NewArray()}
	for _, name := range names {
		floats := array.NewFloat32Builder(memory.DefaultAllocator)
		for range len(keys) * widths[name] {
			floats.Append(random.Float32())
		}
		column := floats.NewArray()
		if widths[name] > 1 {
			vector := arrow.FixedSizeListOf(int32(widths[name]), column.DataType())
			column = array.MakeFromData(array.NewData(vector, len(keys), []*memory.Buffer{nil}, []arrow.ArrayData{column.Data()}, 0, 0))
		}
		fields, columns = append(fields, arrow.Field{Name: name, Type: column.DataType(), Nullable: true}), append(columns, column)
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(keys)))
	return source.FromReader(need(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})))
}

// everyNth lists the keys first, first+step and so on.
func everyNth(first, step int) (keys []int64) {
	for k := first; k < documentRows; k += step {
		keys = append(keys, int64(k))
	}
	return keys
}

func indexedDocuments(t *testing.T, stable bool, widths map[string]int, columns []string, indexed ...string) *lance.Table {
	options := lance.CreateOptions{NoStableRowIDs: !stable, MaxRowsPerFile: documentRows / 2}
	table, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "t.lance"), documents(everyNth(0, 1), widths, columns...), options)
	succeed(err)
	for _, name := range indexed {
		if widths[name] > 1 {
			need(table.CreateIndex(ctx, name, flatIndex))
		} else {
			need(table.CreateIndex(ctx, name, lance.IndexOptions{}))
		}
	}
	return table
}

func TestAColumnThatIsFilledInBatchesKeepsTheIndexes(t *testing.T) {
	const batches = 20
	for _, c := range []struct {
		width   int
		stable  bool
		indexed []string
	}{{1, true, []string{"k", "e"}}, {32, false, []string{"k", "e"}}, {128, true, []string{"k"}}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			widths := map[string]int{"e": 8, "new": c.width}
			table := indexedDocuments(t, c.stable, widths, []string{"e"}, c.indexed...)
			for batch := range batches {
				spec := graft.Spec{On: graft.Keys("k"), AddColumns: true}
				need(graft.Merge(ctx, table, documents(everyNth(batch, batches), widths, "new"), spec))
			}
			for _, index := range need(table.Info(ctx)).Indexes {
				if index.UnindexedRows > 0 {
					t.Errorf("%d of %d rows are outside %s", index.UnindexedRows, documentRows, index.Name)
				}
			}
		})
	}
}

func TestAnEmptyColumnThatIsFilledInBatchesKeepsTheIndexes(t *testing.T) {
	widths := map[string]int{"e": 128}
	nulls := readerOf("[]", keyCol, arrow.Field{Name: "e", Type: arrow.FixedSizeListOf(128, arrow.PrimitiveTypes.Float32), Nullable: true}, textCol)
	table, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(nulls), lance.CreateOptions{})
	need(graft.Append(ctx, need(table, err), documents(everyNth(0, 1), nil), graft.AppendOptions{}))
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
	for batch := range 3 {
		need(graft.Merge(ctx, table, documents(everyNth(batch, 20), widths, "e"), graft.Spec{On: graft.Keys("k")}))
	}
	wantCoverage(t, table, 1, 0)
}

// A file of format 2.0 has no NULL for the struct of the row that is not updated.
func TestRowsMoveWhereAStructIsAbsent(t *testing.T) {
	place := arrow.Field{Name: "place", Type: arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int8, Nullable: true}), Nullable: true}
	options := lance.CreateOptions{StorageVersion: "2.0", NoStableRowIDs: true}
	table, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(readerOf("[]", keyCol, textCol, place)), options)
	need(graft.Append(ctx, need(table, err), source.FromReader(pairs("1a 2b")), graft.AppendOptions{}))
	need(graft.Merge(ctx, table, source.FromReader(readerOf(`[{"k":1,"place":{"x":7}}]`, keyCol, place)), graft.Spec{On: graft.Keys("k")}))
	wantPairs(t, table, `1a/{"x":7} 2b/(null)`, "place")
}

func TestTheWriteModeCountsLostCoverage(t *testing.T) {
	widths := map[string]int{"e": 8, "score": 1, "wide": 128}
	for name, c := range map[string]struct {
		indexed       []string
		column        string
		step          int
		mode, because string
	}{
		"few rows, no index":       {nil, "score", 160, "rows", "moving the rows would read and write"},
		"few rows, two indexes":    {[]string{"k", "e"}, "score", 160, "columns", "take 25 rows out of k_idx and e_idx"},
		"one row, an index":        {[]string{"k"}, "score", documentRows, "rows", "take 1 row out of k_idx"},
		"many rows, no index":      {nil, "score", 20, "columns", "moving the rows would read and write"},
		"many rows of the indexed": {[]string{"score"}, "score", 20, "rows", "take 4000 rows out of score_idx"},
		"a wide column of old":     {[]string{"k"}, "wide", 20, "rows", "take 200 rows out of k_idx"},
	} {
		table := indexedDocuments(t, false, widths, []string{"e", "score", "wide"}, c.indexed...)
		spec := graft.Spec{On: graft.Keys("k"), Options: graft.Options{DryRun: true}}
		plan := need(graft.Merge(ctx, table, documents(everyNth(0, c.step), widths, c.column), spec)).Explanation
		if !strings.Contains(plan, "write mode     "+c.mode+": ") || !strings.Contains(plan, c.because) {
			t.Errorf("%s: want %s, with %q, in\n%s", name, c.mode, c.because, plan)
		}
	}
}
