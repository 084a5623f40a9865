package merge_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// groupStarts returns where the row groups of the one new Parquet file start.
func groupStarts(t *testing.T, f Fixture, before []string) (starts []int64) {
	for _, name := range f.Files() {
		if strings.HasSuffix(name, ".parquet") && !slices.Contains(before, name) {
			data := bytes.NewReader(Must(os.ReadFile(filepath.Join(f.Path, name)))(t))
			for _, split := range Must(parquet.Open(data, data.Size()))(t).Splits() {
				starts = append(starts, split.FirstRow)
			}
		}
	}
	return starts
}

// Encoded again, the rows would be cut into other groups than these batches make.
func TestUpdateOnPaimonCopiesOtherRowGroups(t *testing.T) {
	t.Parallel()
	schema := SchemaOf("k:int64,v:int64")
	var batches []arrow.RecordBatch
	for batch := range 9 {
		numbers := make([]int64, 50_000)
		for i := range numbers {
			numbers[i] = int64(batch*len(numbers) + i)
		}
		a := column.FromValues(arrow.PrimitiveTypes.Int64, numbers)
		batches = append(batches, array.NewRecordBatch(schema, []arrow.Array{a, a}, int64(len(numbers))))
	}
	f := CreatePaimon(t, SourceOf(t, schema, batches...), paimon.CreateOptions{})
	before := f.Files()
	created := groupStarts(t, f, nil)
	f.Merge(RowsOf(t, "k:int64,v:int64", `[200000,-1]`), On("k"))
	if got := groupStarts(t, f, before); len(created) != 3 || !slices.Equal(got, created) {
		t.Errorf("the groups at %v became those at %v", created, got)
	}
	// The last is found only if the file's bounds cover the copied groups.
	for where, want := range map[string]string{"k <> v": `[200000,-1]`, "v = 449999": `[449999,449999]`} {
		if got := f.Rows(lance.ScanOptions{Where: where}); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %v", where, got)
		}
	}
	f.MustVerify()
}
