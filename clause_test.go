package graft

import "testing"

func TestBuiltClausesRecordNoValue(t *testing.T) {
	values := map[string]string{"owner's city": "'Kyoto' -- moved", "owner's name": "'Ann'", "p.x": "7"}
	for want, clause := range map[string]Clause{
		`MATCHED THEN UPDATE SET "owner's city" = ? , "owner's name" = ?, p.x = ?`: WhenMatched().Update(values),
		`NOT MATCHED THEN INSERT ("owner's city", "owner's name", p.x) VALUES (?)`: WhenNotMatched().Insert(values),
		`MATCHED AND (a OR b ) AND v = ? THEN DELETE`:                              WhenMatched("a OR b -- either", "v = 'Ann'").Delete(),
	} {
		if clause.err != nil {
			t.Fatal(clause.err)
		}
		if got := clause.parsed.Place.Redacted(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
