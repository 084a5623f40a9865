package merge_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

func TestChangeFeed(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(KV, `[1,"a"]`, `[2,"b"]`)
		spec := On("k", "MATCHED AND op = 'D' THEN DELETE", UpdateAll, "NOT MATCHED AND op <> 'D' THEN INSERT *")
		r := v.merge(f, spec, KV+",op:string", `[1,"A","U"]`, `[2,null,"D"]`, `[3,"c","U"]`, `[4,null,"D"]`)
		v.counts(r, 1, 1, 1)
		f.Expect("", `[1,"A"]`, `[3,"c"]`)
		if r.Version != f.Start+1 {
			v.Fatalf("made version %d", r.Version)
		}
	})
}

func TestConditions(t *testing.T) {
	eachVariant(t, func(v variant) {
		const kc = "k:int64,cost:int64"
		f := v.table(kc, `[1,null]`, `[2,50]`)
		v.merge(f, SpecOf(v.T, "ON t.k = s.k AND t.cost IS NULL WHEN "+UpdateAll), kc, `[1,10]`, `[2,20]`)
		f.Expect("", `[1,10]`, `[2,50]`)

		const kvw = KV + ",w:int64"
		f = v.table(kvw, `[1,"a",null]`, `[2,"b",1]`, `[3,"c",5]`)
		r := v.merge(f, On("k", "MATCHED AND t.w IS DISTINCT FROM s.w THEN UPDATE SET *"), kvw, `[1,"a",7]`, `[2,"b",null]`, `[3,"c",5]`)
		if r.Updated != 2 || r.Unchanged != 1 || r.Matched != 3 {
			v.Fatalf("got %+v", r)
		}
		v.merge(f, On("k", "MATCHED AND s.w > t.w THEN UPDATE SET *"), "k:int64,w:int64", `[1,8]`, `[3,4]`)
		f.Expect("", `[1,"a",8]`, `[2,"b",null]`, `[3,"c",5]`)

		f = v.create(floats(v.T, []float64{1, 2, 3}, math.NaN(), math.Copysign(math.NaN(), -1), 1), 0)
		v.merge(f, On("k", "MATCHED AND t.x > 5 THEN DELETE"), "k:int64", `[1]`, `[2]`, `[3]`)
		f.Expect("", `[3,1]`)
	})
}

func TestKeyExpressions(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(KV, `[0,"Ann"]`, `[2,"Bo"]`, `[5,"Cy"]`)
		v.merge(f, SpecOf(v.T, "ON lower(t.v) = lower(s.v) WHEN MATCHED THEN DELETE"), "v:string", `["ANN"]`)
		// The deleted row would divide by zero.
		v.merge(f, SpecOf(v.T, "ON 10 // t.k = s.k + 1 WHEN MATCHED THEN UPDATE SET v = s.v"), KV, `[4,"x"]`)
		f.Expect("", `[2,"x"]`, `[5,"Cy"]`)
	})
}

func TestRefusedClauses(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(KV+",p:xy", `[1,"a",null]`)
		for says, clauses := range map[string][]string{
			"clause 2":               {"MATCHED THEN DELETE", "MATCHED AND s.k > 1 THEN UPDATE SET *"},
			"only WHEN NOT MATCHED":  {"MATCHED THEN INSERT *"},
			"no table row to change": {"NOT MATCHED THEN DELETE"},
			"only the source's":      {"NOT MATCHED AND t.k > 1 THEN INSERT *"},
			"only the table's":       {"NOT MATCHED BY SOURCE THEN UPDATE SET v = s.v"},
			"no source row for *":    {"NOT MATCHED BY SOURCE THEN UPDATE SET *"},
			"both the table and":     {"MATCHED AND v = 'a' THEN DELETE"},
			"assigned twice":         {"MATCHED THEN UPDATE SET p.x = 1, p = NULL"},
			`nearest is "x"`:         {"MATCHED THEN UPDATE SET p.xx = 1"},
			"cannot be assigned":     {f.Spell("MATCHED THEN UPDATE SET _rowid = 1")},
			"has 3 columns":          {"NOT MATCHED THEN INSERT VALUES (1)"},
			"row 1, not this one":    {"MATCHED AND s.v = 'x' THEN ERROR 'not this one'"},
			"row id 0":               {"MATCHED AND false THEN DELETE", "NOT MATCHED BY SOURCE THEN ERROR"},
		} {
			rows := `[1,"x"]`
			if says == "row id 0" {
				rows = `[2,"x"]`
			}
			if !v.hasRowIDs() {
				says = strings.NewReplacer("row id 0", "row 1 of the table's file", "cannot be assigned", "no column").Replace(says)
			}
			v.refuse(f, On("k", clauses...), RowsOf(v.T, KV, rows), says)
		}
		v.refuse(f, On("p"), RowsOf(v.T, "p:xy", `[null]`), "cannot be nested")
		v.refuse(f, SpecOf(v.T, "ON t.k > s.k WHEN MATCHED THEN DELETE"), RowsOf(v.T, KV), "needs an equality")
	})
}

func TestStructs(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table("k:int64,s:x", `[1,{"x":1}]`, `[2,null]`, `[3,{"x":3}]`)
		v.merge(f, On("k", UpdateAll), "k:int64,s:x", `[1,null]`, `[2,{"x":null}]`)
		f.Expect("", `[1,null]`, `[2,{"x":null}]`, `[3,{"x":3}]`)

		f = v.table("k:int64,p:xy", `[1,{"x":1,"y":10}]`, `[2,null]`, `[3,{"x":3,"y":30}]`)
		v.merge(f, On("k"), "k:int64,p:x", `[1,{"x":9}]`, `[3,null]`, `[4,{"x":4}]`)
		v.merge(f, On("k", "MATCHED THEN UPDATE SET t.p.y = s.n + coalesce(t.p.x, 0)"), "k:int64,n:int64", `[2,20]`, `[4,40]`)
		f.Expect("", `[1,{"x":9,"y":10}]`, `[2,{"x":null,"y":20}]`, `[3,null]`, `[4,{"x":4,"y":44}]`)

		f = v.table("k:int64,p:x,l:xs", `[1,null,null]`)
		row := `[1,{"x":1,"y":2},[{"x":3,"y":4}]]`
		v.refuse(f, On("k"), RowsOf(v.T, "k:int64,p:xy,l:xys", row), `"y"`)
		v.merge(f, With(On("k"), func(s *Spec) { s.IgnoreExtra = true }), "k:int64,p:xy,l:xys", row)
		f.Expect("", `[1,{"x":1},[{"x":3}]]`)
	})
}

func numbered(n int, row string) []string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf(row, i)
	}
	return rows
}

func TestDeletedRowsFirst(t *testing.T) {
	eachVariant(t, func(v variant) {
		const columns = "k:int64,n:int64,m:int64"
		rows := numbered(20000, "[%d,%[1]d,7]")
		f := v.create(RowsOf(v.T, columns, rows...), 0)
		v.merge(f, On("k", "MATCHED THEN DELETE"), columns, rows[:10000]...)
		v.merge(f, On("k", UpdateAll), "k:int64,n:int64", `[19999,-1]`)
		f.Expect("", append(rows[10000:19999], `[19999,-1,7]`)...)
	})
}

func TestAutoModeFollowsTheBytes(t *testing.T) {
	t.Parallel()
	const columns = "k:int64,n:int64,body:string"
	rows := make([]string, 2000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`[%d,%d,"%x"]`, i, i*i, []float64{math.Sqrt(float64(i)), math.Cbrt(float64(i)), math.Log(float64(i + 2))})
	}
	for _, c := range []struct {
		columns string
		rows    []string
		want    string
	}{
		{"k:int64,n:int64", numbered(1500, "[%d,0]"), "columns: "},
		{"k:int64,n:int64", numbered(2, "[%d,0]"), "rows: moving"},
		{columns, rows, "rows: the updates assign every column"},
	} {
		f := Create(t, RowsOf(t, columns, rows...), lance.CreateOptions{})
		if r := f.Merge(RowsOf(t, c.columns, c.rows...), On("k")); !strings.Contains(r.Explanation, "write mode     "+c.want) {
			t.Errorf("want %q in\n%s", c.want, r.Explanation)
		}
	}
}

func TestDryRunCountsAndWritesNothing(t *testing.T) {
	eachVariant(t, func(v variant) {
		f := v.table(KV, `[1,"a"]`, `[2,"b"]`)
		spec, before := On("k", UpdateAll, "NOT MATCHED THEN INSERT *", "NOT MATCHED BY SOURCE THEN DELETE"), f.Files()
		spec.Options.DryRun = true
		r := v.merge(f, spec, KV, `[1,"x"]`, `[3,"y"]`)
		v.counts(r, 1, 1, 1)
		if r.Committed || r.BytesWritten != 0 || !slices.Equal(before, f.Files()) {
			v.Fatalf("a dry run gave %+v and the files %v", r, f.Files())
		}
	})
}

func TestFragmentsAreCutBySize(t *testing.T) {
	t.Parallel()
	for limit, added := range map[int]int{0: 1, 60: 1, 59: 2, 7: 9} {
		f := Create(t, RowsOf(t, KV, numbered(100, `[%d0,"a"]`)[1:]...), lance.CreateOptions{MaxRowsPerFile: 10})
		spec := With(On("k"), func(s *Spec) { s.Options = Options{Workers: 8, MaxRowsPerFile: limit} })
		f.Merge(RowsOf(t, KV, numbered(61, `[%d,"b"]`)[1:]...), spec)
		if got := Must(f.Info(context.Background()))(t).Fragments - 10; got != added {
			t.Errorf("a limit of %d added %d fragments, want %d", limit, got, added)
		}
	}
}
