package merge_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/source"
)

const countOn = "MATCHED THEN UPDATE SET n = s.n + 1"

func TestTableIsItsOwnSource(t *testing.T) {
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, RowsOf(t, "k:int64,n:int64", `[1,0]`), 0)
		link := filepath.Join(t.TempDir(), "link")
		Must(0, os.Symlink(f.Path, link))(t)
		var writers sync.WaitGroup
		for _, w := range []struct {
			rows Source
			spec Spec
		}{
			{f, On("k", countOn)},
			{source.FromFiles(link + "/"), With(On("k", countOn), func(s *Spec) { s.Select = "k, n" })},
			{source.FromFiles("file://" + f.Path), onCluster(On("k", countOn), clustertest.Steady)},
		} {
			writers.Go(func() {
				for range 5 {
					if _, err := Merge(t.Context(), f, w.rows, w.spec); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		f.Expect("", `[1,15]`)
	})
}

func TestOwnSourceIsReadAgainAfterALostRace(t *testing.T) {
	EachFormat(t, func(t *testing.T, newTable Maker) {
		const columns = "k:int64,n:int64"
		f := newTable(t, RowsOf(t, columns, `[1,0]`), 0)
		adding := func(row string) func() { return func() { f.Merge(RowsOf(t, columns, row), On("k")) } }

		// The other writer touches no row that the merge has met.
		if r := f.Merge(f, meanwhile(On("k", countOn), adding(`[2,10]`))); r.Attempts != 2 || r.Updated != 2 {
			t.Fatalf("got %+v", r)
		}
		f.Expect("", `[1,1]`, `[2,11]`)

		race := meanwhile(Spec{}, adding(`[3,20]`)).Options.Progress
		if _, err := Append(t.Context(), f, f, AppendOptions{Progress: race}); !errors.Is(err, ErrConflict) {
			t.Fatalf("an append of an outdated version gave %v", err)
		}
		f.Expect("", `[1,1]`, `[2,11]`, `[3,20]`)
	})
}

func TestZeroBytesRecordNoCommitID(t *testing.T) {
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, RowsOf(t, KV, `[1,"a"]`), 0)
		piped := func(text string) Source { return source.FromStream(strings.NewReader(text), source.Options{}) }
		batch := func(id string) Spec { return With(On("k"), func(s *Spec) { s.CommitID = id }) }
		for _, r := range []Result{
			f.Merge(piped(""), batch("dead")),
			f.Merge(source.FromFiles(jsonFile(t)), onCluster(batch("dead"), clustertest.Steady)),
		} {
			if r.Committed || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "not recorded") {
				t.Fatalf("got %+v", r)
			}
		}
		f.Merge(piped("k,v\n1,x\n"), batch("dead"))
		f.Expect("", `[1,"x"]`)

		f.Merge(piped("k,v\n"), batch("header"))
		f.Merge(piped(""), With(batch("allowed"), func(s *Spec) { s.AllowEmptySource = true }))
		for _, id := range []string{"header", "allowed"} {
			if r := f.Merge(piped("k,v\n1,y\n"), batch(id)); !r.Replayed {
				t.Fatalf("%s: got %+v", id, r)
			}
		}
	})
}
