package graft_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

// releasedRows returns k, part, n and vec as testdata/released/make.sh first stores
// them, or as they are after its feed.
func releasedRows(fed bool) (rows []string) {
	for k := 1; k <= 300; k++ {
		n := k
		if fed && k == 1 {
			n = -1
		}
		if !fed || k != 2 {
			rows = append(rows, fmt.Sprintf(`[%d,"p%d",%d,[%d.5,%d.5]]`, k, k%2, n, k, k%7))
		}
	}
	if fed {
		rows = append(rows, `[301,"p1",-301,null]`)
	}
	slices.Sort(rows)
	return rows
}

func TestTablesOfTheFirstReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	for name, fedVersion := range map[string]uint64{"stable.lance": 5, "unstable.lance": 5, "paimon": 2} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), name)
			Must(0, os.CopyFS(path, os.DirFS(filepath.Join("testdata", "released", "v1", name))))(t)
			f := Fixture{Table: Must(Place.Open(t.Context(), path))(t), T: t, Path: path}
			f.MustVerify()
			if got := f.Rows(lance.ScanOptions{Version: 1}); !slices.Equal(got, releasedRows(false)) {
				t.Fatalf("version 1 has %v", got)
			}
			f.Expect("k,part,n,vec", releasedRows(true)...)

			fed := Must(f.History(t.Context()))(t)[fedVersion-1]
			if m := fed.Merge; fed.CommitID != "feed-1" || m == nil || m.Updated != 1 || m.Deleted != 1 || m.Inserted != 1 || len(m.Clauses) != 3 {
				t.Fatalf("the history has %+v, %+v", fed, m)
			}
			replays := func() {
				t.Helper()
				for id, version := range map[string]uint64{"feed-1": fedVersion, "notes-1": fedVersion + 1} {
					r := f.Merge(RowsOf(t, "k:int64,n:int64", `[1,7]`), With(On("k"), func(s *Spec) { s.CommitID = id }))
					if !r.Replayed || r.Version != version {
						t.Fatalf("%s: got %+v", id, r)
					}
				}
			}
			replays()

			r := f.Merge(RowsOf(t, "k:int64,n:int64", `[3,-3]`, `[302,0]`), With(On("k"), func(s *Spec) {
				s.CommitID, s.Options.UseIndex = "later", IndexAlways
			}))
			if !f.IsPaimon() {
				if len(r.Warnings) > 0 || !strings.Contains(r.Explanation, "index k_idx") {
					t.Fatalf("the index on the key was not used: %v\n%s", r.Warnings, r.Explanation)
				}
				checkReleasedIndexes(f)
				Must(f.OptimizeIndexes(t.Context(), lance.OptimizeOptions{}))(t)
				Must(f.Compact(t.Context(), lance.CompactOptions{}))(t)
				checkReleasedIndexes(f)
			}
			replays()
			f.MustVerify()
			got := f.Rows(lance.ScanOptions{Columns: []string{"k", "n", "note"}, Where: "k IN (1, 2, 3, 302)"})
			if want := []string{`[1,-1,null]`, `[3,-3,"noted"]`, `[302,0,null]`}; !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		})
	}
}

func checkReleasedIndexes(f Fixture) {
	f.T.Helper()
	warn := func(message string) { f.T.Error(message) }
	if even := f.Rows(lance.ScanOptions{Where: "part = 'p0'", UseIndex: "always", Warn: warn}); len(even) != 149 {
		f.T.Errorf("the bitmap index finds %d rows", len(even))
	}
	options := lance.SearchOptions{K: 1, Columns: []string{"k"}, UseIndex: "always", Warn: warn}
	nearest := Must(f.Lance().Search(f.T.Context(), []float32{70.5, 0.5}, options))(f.T)
	defer nearest.Release()
	if !nearest.Next() || nearest.RecordBatch().Column(0).ValueStr(0) != "70" {
		f.T.Errorf("the vector index misses row 70: %v", nearest.Err())
	}
}
