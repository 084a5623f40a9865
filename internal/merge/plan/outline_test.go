package plan

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lakegraft/graft/internal/sql"
)

func TestOutlineIsBounded(t *testing.T) {
	clause, err := sql.ParseClause("MATCHED AND " + strings.Repeat("ää OR ", 500) + "b THEN DELETE")
	if err != nil {
		t.Fatal(err)
	}
	r := Request{Keys: []KeyNames{{strings.Repeat("k", 9000), "k"}}}
	for range 100 {
		r.Clauses = append(r.Clauses, clause)
	}
	on, clauses := r.Outline()
	if all := on + strings.Join(clauses, ""); len(all) > 2500 || !utf8.ValidString(all) || clauses[len(clauses)-1] != "..." {
		t.Errorf("the outline has %d bytes: %s", len(all), all)
	}
}
