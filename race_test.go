package graft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakegraft/graft/lance"
)

func TestOneNewKeyTwoWriters(t *testing.T) {
	eachVariant(t, func(v variant) {
		for _, other := range []func(fixture){
			func(f fixture) { v.merge(f, on("k"), kv, `[7,"x"]`) },
			func(f fixture) {
				must(Append(context.Background(), f, rowsOf(v.T, kv, `[7,"x"]`), AppendOptions{}))(v.T)
			},
			func(f fixture) { v.merge(f, on("v", "MATCHED THEN UPDATE SET k = 7"), "v:string", `["b"]`) },
		} {
			f := v.table(kv, `[1,"a"]`, `[2,"b"]`)
			r := v.merge(f, meanwhile(on("k"), func() { other(f) }), kv, `[7,"y"]`)
			if got := f.scan(lance.ScanOptions{Where: "k = 7"}); !slices.Equal(got, []string{`[7,"y"]`}) || r.Attempts != 2 || r.ReadVersion != f.start+1 {
				v.Fatalf("key 7 has the rows %v after %+v", got, r)
			}
		}
	})
}

func TestConditionGoesStale(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(kv, `[1,"a"]`, `[2,"b"]`)
		spec := meanwhile(on("k", "MATCHED AND t.v = 'a' THEN UPDATE SET *"), func() { v.merge(f, on("k"), kv, `[1,"cancelled"]`) })
		before := len(f.files())
		if r := v.merge(f, spec, kv, `[1,"shipped"]`); r.Committed || r.Version != f.start+1 {
			v.Fatalf("got %+v", r)
		}
		f.expect("", `[1,"cancelled"]`, `[2,"b"]`)
		// One version's manifest and transaction, and two files or one.
		want := map[WriteMode]int{WriteRows: 4, WriteColumns: 3}[v.mode]
		if v.paimon {
			want = 5 // a snapshot, two lists, a manifest and a file
		}
		if added := len(f.files()) - before; added != want {
			v.Fatalf("%d files were added: %v", added, f.files())
		}
	})
}

// A merge on other keys keeps its work, unless both replace the same file.
func TestDisjointMergesRebase(t *testing.T) {
	eachVariant(t, func(v variant) {
		for _, otherMode := range []WriteMode{WriteRows, WriteColumns} {
			f := v.create(rowsOf(v.T, kv, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`), 0)
			other := func() { v.in(otherMode).merge(f, on("k"), kv, `[2,"B"]`, `[8,"x"]`) }
			r := v.merge(f, meanwhile(on("k"), other), kv, `[1,"A"]`, `[9,"y"]`)
			if redone := v.mode == WriteColumns && v.in(otherMode).mode == WriteColumns; r.Version != f.start+2 || (r.ReadVersion > f.start) != redone {
				v.Fatalf("beside a merge of %s: %+v", otherMode, r)
			}
			f.expect("", `[1,"A"]`, `[2,"B"]`, `[3,"c"]`, `[8,"x"]`, `[9,"y"]`)
			if v.paimon {
				f.expect("k,_rowid", `[1,0]`, `[2,1]`, `[3,2]`, `[8,3]`, `[9,4]`)
			} else if v.stable && !v.indexed {
				f.expect("k,_rowid,_row_last_updated_at_version", `[1,0,3]`, `[2,1,2]`, `[3,2,1]`, `[8,3,2]`, `[9,4,3]`)
			}
		}
	})
}

func TestUpkeepInBetween(t *testing.T) {
	ctx := context.Background()
	eachVariant(t, func(v variant) {
		for name, other := range map[string]func(fixture){
			"compaction": func(f fixture) { must(f.Compact(ctx, lance.CompactOptions{}))(v.T) },
			"index":      func(f fixture) { f.index("v") },
			"restore":    func(f fixture) { must(f.Restore(ctx, f.start, lance.RestoreOptions{}))(v.T) },
		} {
			if v.paimon && name != "restore" {
				continue
			}
			f := v.table(kv, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`, `[4,"d"]`)
			v.merge(f, on("k", "MATCHED THEN DELETE"), kv, `[4,""]`)
			if r := v.merge(f, meanwhile(on("k"), func() { other(f) }), kv, `[1,"x"]`, `[4,"y"]`); r.Attempts != 2 {
				v.Fatalf("%s: got %+v", name, r)
			}
			f.expect("", `[1,"x"]`, `[2,"b"]`, `[3,"c"]`, `[4,"y"]`)
			if got := f.scan(lance.ScanOptions{Where: "v IN ('a', 'x')", UseIndex: "always"}); !slices.Equal(got, []string{`[1,"x"]`}) {
				v.Fatalf("%s: a filter gives %v", name, got)
			}
			f.verify()
		}
	})
}

func TestRetriesRunOut(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(kv, `[1,"a"]`)
		var files []string
		spec := meanwhile(on("k"), func() { v.merge(f, on("k"), kv, `[1,"b"]`); files = f.files() })
		spec.Options.Retries = -1
		if _, err := Merge(context.Background(), f, rowsOf(v.T, kv, `[1,"c"]`), spec); !errors.Is(err, ErrConflict) || !slices.Equal(f.files(), files) {
			v.Fatalf("got %v and the files %v, want a conflict and %v", err, f.files(), files)
		}
	})
}

func TestRowAddressesAreNotReused(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(kv, `[1,"a"]`, `[2,"b"]`)
		spec := meanwhile(on(f.spell("_rowid=id"), updateAll), func() { v.in(WriteRows).merge(f, on("k"), kv, `[1,"moved"]`) })
		_, err := Merge(context.Background(), f, rowsOf(v.T, "id:uint64,v:string", `[0,"x"]`), spec)
		if v.stable && err != nil || !v.stable && !errors.Is(err, ErrConflict) {
			v.Fatalf("got %v", err)
		}
		f.expect("v", map[bool]string{true: `["x"]`, false: `["moved"]`}[v.stable], `["b"]`)
	})
}

const increment = "MATCHED THEN UPDATE SET n = t.n + s.n"

func TestCommitID(t *testing.T) {
	eachVariant(t, func(v variant) {
		const kn = "k:int64,n:int64"
		f := v.table(kn, `[1,0]`)
		batch := func(id string) Spec { return with(on("k", increment), func(s *Spec) { s.CommitID = id }) }
		replayed := func(r Result, version uint64) {
			v.Helper()
			if r.Committed || !r.Replayed || r.Version != f.start-1+version {
				v.Fatalf("got %+v, want a replay of version %d", r, version)
			}
		}
		v.merge(f, batch("one"), kn, `[1,5]`)
		if r := v.merge(f, batch("no change"), kn, `[2,5]`); !r.Committed || r.Version != f.start+2 {
			v.Fatalf("got %+v", r)
		}
		replayed(v.merge(f, batch("one"), kn, `[1,5]`), 2)
		replayed(v.merge(f, batch("no change"), kn, `[1,5]`), 3)
		// The same batch, twice at once, even where the rows would not conflict.
		replayed(v.merge(f, meanwhile(batch("two"), func() { v.merge(f, batch("two"), kn, `[3,1]`) }), kn, `[1,1]`), 4)
		f.expect("", `[1,5]`)

		v.merge(f, batch("undone"), kn, `[1,1]`)
		must(f.Restore(context.Background(), f.version()-1, lance.RestoreOptions{}))(v.T)
		must(f.Cleanup(context.Background(), f.everything()))(v.T)
		replayed(v.merge(f, batch("one"), kn, `[1,5]`), 2)
		v.merge(f, batch("undone"), kn, `[1,2]`)
		f.expect("", `[1,7]`)
	})
}

func TestBusyWriters(t *testing.T) {
	eachVariant(t, func(v variant) {
		const kn, writers, rounds = "k:int64,n:int64", 8, 5
		f, errs := v.table(kn, `[0,0]`), make([]error, writers)
		var group sync.WaitGroup
		for w := range writers {
			group.Go(func() {
				spec := v.tuned(on("k", increment, "NOT MATCHED THEN INSERT *"))
				for round := 1; round <= rounds && errs[w] == nil; round++ {
					_, errs[w] = Merge(context.Background(), f, rowsOf(v.T, kn, `[0,1]`, fmt.Sprintf("[%d,1]", round)), spec)
				}
			})
		}
		group.Wait()
		if errors.Join(errs...) != nil {
			v.Fatal(errs)
		}
		f.expect("", strings.Fields("[0,40] [1,8] [2,8] [3,8] [4,8] [5,8]")...)
	})
}
