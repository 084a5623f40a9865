package graft_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

func TestThreeSpellingsGiveOnePlan(t *testing.T) {
	t.Parallel()
	clauses := []string{
		"MATCHED AND s.v = 'D' THEN DELETE", "MATCHED AND s.v = 'E' THEN ERROR 'it''s bad'", "MATCHED AND s.v IS NULL THEN DO NOTHING",
		"MATCHED THEN UPDATE SET v = upper(s.v)", "NOT MATCHED AND s.k > 5 THEN INSERT (k, v) VALUES (s.k, 'big')",
		"NOT MATCHED THEN INSERT *", "NOT MATCHED BY SOURCE THEN DELETE",
	}
	built := Spec{On: Keys("k"), When: []Clause{
		WhenMatched("s.v = 'D'").Delete(), WhenMatched("s.v = 'E'").Fail("it's bad"), WhenMatched("s.v IS NULL").DoNothing(),
		WhenMatched().Update(map[string]string{"v": "upper(s.v)"}), WhenNotMatched("s.k > 5").Insert(map[string]string{"k": "s.k", "v": "'big'"}),
		WhenNotMatched("").InsertAll(), WhenNotMatchedBySource().Delete(),
	}}
	var plans []string
	for _, spec := range []Spec{built, On("k", clauses...), SpecOf(t, "ON t.k = s.k WHEN "+strings.Join(clauses, " WHEN "))} {
		f := Create(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`, `[4,"d"]`), lance.CreateOptions{})
		spec.Duplicates = DuplicatesAllow
		plans = append(plans, f.Merge(RowsOf(t, KV, `[1,"D"]`, `[2,null]`, `[3,"x"]`, `[5,"y"]`, `[6,"z"]`), spec).Explanation)
		f.Expect("", `[2,"b"]`, `[3,"X"]`, `[5,"y"]`, `[6,"big"]`)
	}
	if len(slices.Compact(plans)) != 1 {
		t.Fatalf("the plans differ:\n%s", strings.Join(plans, "\n"))
	}
}

func TestAStatementTakesTheRestFromASpec(t *testing.T) {
	f := Create(t, RowsOf(t, KV, `[1,"a"]`), lance.CreateOptions{})
	statement := Must(ParseSQL("MERGE INTO 't' x USING 's' y ON x.k = y.k WHEN MATCHED THEN UPDATE SET v = y.v"))(t)
	spec := Spec{On: Keys("v"), When: []Clause{WhenMatched().Delete()}, Duplicates: DuplicatesLast, SourceWhere: "v <> 'z'"}
	f.Merge(RowsOf(t, KV, `[1,"x"]`, `[1,"y"]`, `[1,"z"]`), statement.With(spec))
	f.Expect("", `[1,"y"]`)
}
