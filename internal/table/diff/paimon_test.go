package diff_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

func TestMergingADiffOfPaimon(t *testing.T) {
	t.Parallel()
	for _, seed := range Seeds(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			ctx, d, path := context.Background(), Dice{Rand: rand.New(rand.NewPCG(seed, 4))}, filepath.Join(t.TempDir(), "t")
			first := d.Source(t, []Record{{0, "a", 1, "b", 2}})
			table, _, err := paimon.Create(ctx, path, first, paimon.CreateOptions{MaxRowsPerFile: 17})
			Must(0, err)(t)
			rowsAt := func(version uint64) (rows []string) {
				reader := Must(table.Scan(ctx, paimon.ScanOptions{Version: version}))(t)
				defer reader.Release()
				for reader.Next() {
					for i := range reader.RecordBatch().NumRows() {
						rows = append(rows, string(Must(json.Marshal(reader.RecordBatch().NewSlice(i, i+1)))(t)))
					}
				}
				return Must(slices.Sorted(slices.Values(rows)), reader.Err())(t)
			}
			var newest uint64
			for range 6 {
				spec := Pick(d, On("k"), On("k"), On("k", "MATCHED AND s.n < 4 THEN DELETE", "MATCHED THEN UPDATE SET n = s.ts"))
				spec.Duplicates, spec.NullSafe, spec.Options.MaxRowsPerFile = DuplicatesLast, true, 17
				newest = Must(Merge(ctx, table, d.Source(t, d.Records(Pick(d, 10, 60), 60)), spec))(t).Version
			}
			for range 4 {
				to, key, options := 1+d.Uint64N(newest), "_ROW_ID", DiffOptions{}
				if d.IntN(2) == 0 {
					key, options.On = "k", []string{"k"}
				}
				changes := Must(Diff(ctx, table, newest, to, options))(t)
				newest = Must(Merge(ctx, table, source.FromReader(changes), applying(key)))(t).Version
				if got, want := rowsAt(newest), rowsAt(to); !slices.Equal(got, want) {
					t.Fatalf("by %s, got\n  %s\nwant\n  %s", key, got, want)
				}
				changes.Release()
			}
		})
	}
}
