package plan

import (
	"slices"

	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// IsPlainUpsert says whether every source row is written, and with the same values
// whether or not it has a match.
func (p *Plan) IsPlainUpsert() bool {
	update := p.certainClause(sql.Matched, sql.Update)
	insert := p.certainClause(sql.NotMatched, sql.Insert)
	return update != nil && insert != nil && len(p.Residual) == 0 && p.UpdatesNeedOnlySource() && !p.SkipUnchanged &&
		slices.EqualFunc(update.Values, insert.Values, (*Value).Equals)
}

// certainClause returns the first clause of a kind if it has the action and no condition.
func (p *Plan) certainClause(kind sql.Kind, action sql.Action) *Clause {
	first := slices.IndexFunc(p.Clauses, func(c Clause) bool { return c.Kind == kind })
	if first < 0 || p.Clauses[first].Action != action || p.Clauses[first].Condition != nil {
		return nil
	}
	return &p.Clauses[first]
}

// DeferColumns moves from Carried to Deferred the columns that only written values read.
// With check, Read still gives them. The plan must have no gaps, and must not be in use yet.
func (p *Plan) DeferColumns(check bool) {
	p.checksDeferred = check
	needed := expr.Columns(expr.Source, slices.Concat(p.keyInputs(), p.comparedInputs())...)
	carried := p.Carried
	p.Carried = nil
	for _, c := range carried {
		if slices.Contains(needed, c) {
			p.Carried = append(p.Carried, c)
		} else {
			p.Deferred = append(p.Deferred, c)
		}
	}
}

// keyInputs lists the expressions behind the source's keys and ranks.
func (p *Plan) keyInputs() []expr.Expr {
	inputs := slices.Clone(p.Ranks)
	for _, k := range p.allKeys() {
		inputs = k.Source.appendInputs(inputs)
	}
	return inputs
}
