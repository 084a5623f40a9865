package merge_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
)

const (
	daily        = "k:int64,day:int64,v:string"
	deleteAbsent = "NOT MATCHED BY SOURCE THEN DELETE"
)

func syncOf(key string, scope ...string) Spec {
	return With(On(key, UpdateAll, "NOT MATCHED THEN INSERT *", deleteAbsent), func(s *Spec) { s.Scope = Keys(scope...) })
}

func TestScopeReplacesTheChunksOfSomeDocuments(t *testing.T) {
	eachVariantWithoutKey(t, func(v variant) {
		f := v.table("k:int64,chunk:int64,v:string", `[1,0,"a"]`, `[1,1,"b"]`, `[1,2,"c"]`, `[2,0,"d"]`, `[null,0,"e"]`)
		r := v.merge(f, syncOf("k=doc,chunk", "k"), "doc:string,chunk:int64,v:string", `["01",0,"A"]`, `["3",0,"F"]`, `[null,5,"G"]`)
		if r.Updated != 1 || r.Deleted != 2 || r.Inserted != 2 {
			v.Fatalf("got %+v", r)
		}
		f.Expect("", `[1,0,"A"]`, `[2,0,"d"]`, `[3,0,"F"]`, `[null,0,"e"]`, `[null,5,"G"]`)
	})
}

func TestKeysMatchOutsideTheScope(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(daily, `[1,1,"a"]`, `[2,1,"b"]`, `[3,2,"c"]`)
		v.merge(f, syncOf("k", "day"), daily, `[1,2,"moved"]`)
		f.Expect("", `[1,2,"moved"]`, `[2,1,"b"]`)
	})
}

func TestScopeNarrowsConflicts(t *testing.T) {
	eachVariant(t, func(v variant) {
		for name, c := range map[string]struct {
			other  Spec
			row    string
			redone bool
			day2   []string
		}{
			"another day's sync":  {syncOf("k", "day"), `[5,2,"e"]`, false, []string{`[5,2,"e"]`}},
			"a new row of today":  {On("k"), `[5,1,"e"]`, true, []string{`[3,2,"c"]`, `[4,2,"d"]`}},
			"a row moves in":      {On("k"), `[3,1,"c"]`, true, []string{`[4,2,"d"]`}},
			"a doomed row leaves": {On("k"), `[2,2,"b"]`, true, []string{`[2,2,"b"]`, `[3,2,"c"]`, `[4,2,"d"]`}},
		} {
			f := v.table(daily, `[1,1,"a"]`, `[2,1,"b"]`, `[3,2,"c"]`, `[4,2,"d"]`)
			r := v.merge(f, meanwhile(syncOf("k", "day"), func() { v.merge(f, c.other, daily, c.row) }), daily, `[1,1,"A"]`)
			if (r.ReadVersion > f.Start) != c.redone {
				v.Fatalf("%s: got %+v", name, r)
			}
			f.Expect("", append(c.day2, `[1,1,"A"]`)...)
		}
	})
}

func TestMaxDeleted(t *testing.T) {
	eachVariant(t, func(v variant) {
		for limit, allowed := range map[string]bool{"0": false, "2": false, "3": true, "74.9%": false, "75%": true, "100 %": true} {
			f := v.table(KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`, `[4,"d"]`)
			files, spec := f.Files(), With(syncOf("k"), func(s *Spec) { s.MaxDeleted = limit })
			r, err := Merge(context.Background(), f, RowsOf(v.T, KV, `[1,"A"]`), v.tuned(spec))
			refused := errors.Is(err, ErrInput) && strings.Contains(err.Error(), "3 of the table's 4 rows") && slices.Equal(f.Files(), files)
			if allowed && r.Deleted != 3 || !allowed && !refused {
				v.Fatalf("%s: got %+v, %v", limit, r, err)
			}
		}
	})
}

func TestMaxDeletedJudgesTheVersionBeforeTheCommit(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`, `[4,"d"]`)
		remove := On("k", "MATCHED THEN DELETE")
		spec := meanwhile(remove, func() { v.merge(f, remove, KV, `[3,""]`, `[4,""]`) })
		spec.MaxDeleted = "30%"
		if _, err := Merge(context.Background(), f, RowsOf(v.T, KV, `[1,""]`), v.tuned(spec)); !errors.Is(err, ErrInput) {
			v.Fatalf("got %v", err)
		}
		f.Expect("k", `[1]`, `[2]`)
	})
}
