package merge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// explanation is lines of text under headings.
type explanation struct{ strings.Builder }

func (e *explanation) section(heading string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(e, "%-14s %s\n", heading, line)
		heading = ""
	}
}

var duplicateRules = map[keys.Policy]string{
	keys.Refuse:  "a key that is in the source twice is an error",
	keys.First:   "the first source row of each key is kept",
	keys.Last:    "the last source row of each key is kept",
	keys.Highest: "the source row of each key with the greatest value is kept",
	keys.All:     "all are kept; two source rows may not change one table row",
}

// explain describes the plan, and what the attempt chose and why.
func (c *coordinator) explain(a *attempt) string {
	var e explanation
	p := c.job.Plan
	var keyLines, clauseLines []string
	for _, k := range p.Keys {
		rule := "NULL never matches"
		if k.NullSafe {
			rule = "NULL equals NULL"
		}
		keyLines = append(keyLines, fmt.Sprintf("%s, as %s; %s", k.Text, k.Target.Type(), rule))
	}
	for i, clause := range p.Clauses {
		clauseLines = append(clauseLines, fmt.Sprintf("%d. WHEN %s", i+1, clause.Text))
	}
	if !p.NeverMatches {
		e.section("keys", keyLines...)
		e.section("also in ON", p.ResidualText...)
		e.section("duplicates", explainDuplicates(p))
	}
	e.section("clauses", clauseLines...)
	e.section("new columns", c.newColumns()...)
	e.section("scope", c.explainScope(a)...)
	e.section("source", c.explainSource()...)
	e.section("match", c.explainMatch(a)...)
	if a.pruned > 0 {
		e.section("pruned", fragmentCount(a.pruned)+": by the table's statistics, no key of the source is there")
	}
	e.section("columns read", c.explainReads(a)...)
	e.section("write mode", map[WriteMode]string{RowMode: "rows: ", ColumnsMode: "columns: "}[a.mode.value]+a.mode.reason)
	e.section("writes", c.explainWrites(a)...)
	return e.String()
}

func explainDuplicates(p *plan.Plan) string {
	if p.OnceEach && p.Duplicates == keys.All {
		return "all are kept; a table row changes once, however many match it"
	}
	return duplicateRules[p.Duplicates]
}

// explainRevisions continues the explanation of an attempt that lost races.
func explainRevisions(a *attempt) string {
	var e explanation
	if a.revisions > 0 {
		e.section("done again", fmt.Sprintf("the rows that other writers changed, in %d of the attempts", a.revisions))
	}
	return e.String()
}

func (c *coordinator) explainSource() []string {
	j := c.job
	if c.request.NoSource {
		return nil
	}
	where := "held in memory"
	if c.Distributed {
		where = "staged beside the table, for the cluster's workers"
	} else if !j.Resident {
		where = fault.Spell("spilled, because it does not fit its share of --memory")
	}
	lines := []string{
		fmt.Sprintf("%d rows, %s, %s", j.SourceRows(), size.Format(j.SumBlocks((*task.Block).Bytes)), where),
		c.columnList(j.Plan.Source, j.Plan.UsedColumns()) + ": used by a key or a clause",
	}
	switch {
	case len(j.Plan.Deferred) == 0:
	case j.Deferral.Checks:
		lines = append(lines, c.columnList(j.Plan.Source, j.Plan.Deferred)+": not staged, but read again from each split that is worth it")
	default:
		lines = append(lines, c.columnList(j.Plan.Source, j.Plan.Deferred)+": not in that size, but read as the rows are written")
	}
	return lines
}

func (c *coordinator) explainMatch(a *attempt) []string {
	j := c.job
	switch {
	case j.Plan.RowFilter() != nil:
		return []string{fmt.Sprintf("none: statistics and indexes leave %d rows for the condition to test", a.tested)}
	case j.Plan.NeverMatches:
		return []string{"none: no row can match, so no key of the table is read"}
	case len(j.Blocks) == 0:
		return []string{"none: the source is empty"}
	}
	join := "one hash table: the source's keys fit in memory"
	if j.Partitions > 1 {
		join = fmt.Sprintf("%d partitions: the source's keys do not fit in memory", j.Partitions)
	}
	if c.Partitions > 0 {
		join = fmt.Sprintf(fault.Spell("%d partitions: --partitions asks for it"), j.Partitions)
	}
	if c.scope != nil && j.Plan.Scope.InKey {
		return []string{"read the keys of the scope: it is a part of the key", join}
	}
	return append(explainMethod(j, a.method), join)
}

func (c *coordinator) explainScope(a *attempt) (lines []string) {
	if c.scope == nil || len(c.scope.Blocks) == 0 {
		return nil
	}
	rows := task.CountPairs(a.scope.Matches)
	var terms []string
	for _, k := range c.scope.Plan.Keys {
		terms = append(terms, k.Text)
	}
	return append([]string{fmt.Sprintf("%s: %d rows of the table", strings.Join(terms, ", "), rows)}, explainMethod(c.scope, a.scope.method)...)
}

func explainMethod(j *task.Job, method choice[int]) []string {
	if method.value < 0 {
		return []string{"scan the keys: " + method.reason}
	}
	index := j.Index(method.value)
	scanned := slices.DeleteFunc(slices.Clone(j.Snapshot.Fragments()), func(f table.Fragment) bool { return index.Covers(f.ID) })
	return []string{
		fmt.Sprintf("index %s: %s", index.Name(), method.reason),
		fmt.Sprintf("scan the keys of %s that it does not cover", fragmentCount(len(scanned))),
	}
}

func fragmentCount(n int) string {
	if n == 1 {
		return "1 fragment"
	}
	return fmt.Sprintf("%d fragments", n)
}

func (c *coordinator) explainReads(a *attempt) (lines []string) {
	p := c.job.Plan
	add := func(columns []int, why string) {
		if len(columns) > 0 {
			lines = append(lines, c.columnList(p.Target, columns)+": "+why)
		}
	}
	add(p.KeyColumns(), "the key")
	add(expr.Columns(expr.Target, p.Tests()...), "for the rows that a condition tests")
	if p.SkipUnchanged {
		add(p.Changed, "for the rows that an update meets, to skip those that it would not change")
	}
	switch {
	case len(a.Updates) == 0:
	case a.mode.value == RowMode:
		add(expr.Columns(expr.Target, p.Inputs(sql.Update)...), "for updated rows, to compute or carry over")
	default:
		add(expr.Columns(expr.Target, p.InputsOf(p.Changed)...), "for updated rows, to compute the new values")
		add(p.Changed, "for the other rows of the fragments that are updated")
	}
	return lines
}

func (c *coordinator) explainWrites(a *attempt) (lines []string) {
	rows, masked := a.counts.Inserted, maps.Clone(a.deleted)
	if a.mode.value == RowMode {
		rows += a.counts.Updated
		maps.Copy(masked, a.updated)
	} else {
		lines = append(lines, fmt.Sprintf("%s: replaced in %s", c.columnList(c.job.Plan.Target, c.job.Plan.Changed), fragmentCount(len(a.updated))))
	}
	if rows > 0 {
		lines = append(lines, fmt.Sprintf("all columns: %d rows in new fragments", rows))
	}
	if a.wroteEarly {
		lines = append(lines, "those were written while the keys were matched: a plain upsert writes every source row")
	}
	if len(masked) > 0 {
		lines = append(lines, "deletions: in "+fragmentCount(len(masked)))
	}
	if len(lines) == 0 {
		return []string{"nothing: no row changes"}
	}
	return lines
}

func (c *coordinator) columnList(fields []arrow.Field, columns []int) string {
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = c.job.Snapshot.Traits().RowID.Name
		if column >= 0 {
			list[i] = fields[column].Name
		}
	}
	return strings.Join(list, ", ")
}
