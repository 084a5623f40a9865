package graft

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lakegraft/graft/source"
)

const countOn = "MATCHED THEN UPDATE SET n = s.n + 1"

func TestTableIsItsOwnSource(t *testing.T) {
	eachFormat(t, func(t *testing.T, newTable maker) {
		f := newTable(t, rowsOf(t, "k:int64,n:int64", `[1,0]`), 0)
		link := filepath.Join(t.TempDir(), "link")
		must(0, os.Symlink(f.path, link))(t)
		var writers sync.WaitGroup
		for _, w := range []struct {
			rows Source
			spec Spec
		}{
			{f, on("k", countOn)},
			{source.FromFiles(link + "/"), with(on("k", countOn), func(s *Spec) { s.Select = "k, n" })},
			{source.FromFiles("file://" + f.path), on("k", countOn).at(steady)},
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
		f.expect("", `[1,15]`)
	})
}

func TestOwnSourceIsReadAgainAfterALostRace(t *testing.T) {
	eachFormat(t, func(t *testing.T, newTable maker) {
		const columns = "k:int64,n:int64"
		f := newTable(t, rowsOf(t, columns, `[1,0]`), 0)
		adding := func(row string) func() { return func() { f.merge(rowsOf(t, columns, row), on("k")) } }

		// The other writer touches no row that the merge has met.
		if r := f.merge(f, meanwhile(on("k", countOn), adding(`[2,10]`))); r.Attempts != 2 || r.Updated != 2 {
			t.Fatalf("got %+v", r)
		}
		f.expect("", `[1,1]`, `[2,11]`)

		race := meanwhile(Spec{}, adding(`[3,20]`)).Options.Progress
		if _, err := Append(t.Context(), f, f, AppendOptions{Progress: race}); !errors.Is(err, ErrConflict) {
			t.Fatalf("an append of an outdated version gave %v", err)
		}
		f.expect("", `[1,1]`, `[2,11]`, `[3,20]`)
	})
}

func TestZeroBytesRecordNoCommitID(t *testing.T) {
	eachFormat(t, func(t *testing.T, newTable maker) {
		f := newTable(t, rowsOf(t, kv, `[1,"a"]`), 0)
		piped := func(text string) Source { return source.FromStream(strings.NewReader(text), source.Options{}) }
		batch := func(id string) Spec { return with(on("k"), func(s *Spec) { s.CommitID = id }) }
		for _, r := range []Result{
			f.merge(piped(""), batch("dead")),
			f.merge(source.FromFiles(jsonFile(t)), batch("dead").at(steady)),
		} {
			if r.Committed || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "not recorded") {
				t.Fatalf("got %+v", r)
			}
		}
		f.merge(piped("k,v\n1,x\n"), batch("dead"))
		f.expect("", `[1,"x"]`)

		f.merge(piped("k,v\n"), batch("header"))
		f.merge(piped(""), with(batch("allowed"), func(s *Spec) { s.AllowEmptySource = true }))
		for _, id := range []string{"header", "allowed"} {
			if r := f.merge(piped("k,v\n1,y\n"), batch(id)); !r.Replayed {
				t.Fatalf("%s: got %+v", id, r)
			}
		}
	})
}
