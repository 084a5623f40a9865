package tabletest

import (
	"strings"
	"testing"

	"github.com/lakegraft/graft"
)

// On makes a spec from a key and clauses in SQL.
func On(key string, clauses ...string) graft.Spec {
	spec := graft.Spec{On: graft.Keys(strings.Split(key, ",")...)}
	for _, clause := range clauses {
		spec.When = append(spec.When, graft.When(clause))
	}
	return spec
}

// UpdateAll is the clause that most cases need.
const UpdateAll = "MATCHED THEN UPDATE SET *"

// With returns a changed copy of spec.
func With(spec graft.Spec, change func(*graft.Spec)) graft.Spec {
	change(&spec)
	return spec
}

// SpecOf parses a MERGE INTO statement from its ON onwards.
func SpecOf(t *testing.T, rest string) graft.Spec {
	t.Helper()
	return Must(graft.ParseSQL("MERGE INTO 'a' t USING 'b' s " + rest))(t).Spec
}
