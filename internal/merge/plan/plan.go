// Package plan binds a merge to a table's and a source's columns. Every refusal
// that needs no data happens here.
package plan

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// Request is a merge as the user stated it. It is plain data, so that another
// process can bind it to the same plan.
type Request struct {
	// Keys are equalities by name; On is a statement's condition.
	Keys    []KeyNames
	On      *sql.Node
	Aliases [2]string // by expr.Side
	Clauses []sql.Clause
	// NoSource marks an UPDATE or DELETE of the table alone. OnceEach is as in sql.Statement.
	NoSource, OnceEach bool
	Returning          []sql.Item
	// Scope leaves Source empty to take the column that ON or the name gives.
	Scope []KeyNames

	Duplicates  keys.Policy
	RankBy      string // the source columns of keys.Highest; see rankColumns
	Missing     Missing
	NullSafe    bool
	IgnoreExtra bool
	AddColumns  bool
	// KeepEmbeddings lets an embedding's input be written without its vector.
	KeepEmbeddings bool
	SkipUnchanged  bool
	Blobs          blob.Options
	Now            time.Time
}

// KeyNames equates a table column with a source column.
type KeyNames struct{ Table, Source string }

// Plan is a bound merge. It is safe for concurrent use.
type Plan struct {
	Target, Source []arrow.Field
	Keys           []Key
	// Residual holds the terms of ON that are not keys. All must be true.
	Residual     []expr.Expr
	ResidualText []string
	Clauses      []Clause
	Scope        *Scope // nil for none
	// NeverMatches says that there is no source, or that ON is FALSE. OnceEach is as in sql.Statement.
	NeverMatches, OnceEach bool
	Returning              *Returning // nil for none

	Duplicates keys.Policy
	Ranks      []expr.Expr
	// SkipUnchanged leaves a row alone if its update would store the values that it has.
	SkipUnchanged bool

	// Gaps starts with the feedGaps of the source.
	Gaps     []feed.Gap
	feedGaps int
	// Coalescing is nil unless a dropped duplicate could have a field that matters.
	Coalescing *Coalescing

	// Tested lists the source columns that Residual and the conditions read, and
	// Carried all others that are stored, which may be masks or Coalescing's.
	Tested, Carried []int
	// Deferred lists those that are not stored, but read when their rows are written.
	Deferred       []int
	checksDeferred bool
	// ByReference lists those that hold blobs or go into blobs, and whose payloads nothing looks at.
	ByReference []int
	// blobs is nil for a table of a format without them.
	blobs *blob.Rules
	// Changed lists the table columns to which an update can give a new value.
	Changed []int
	// LiteralBytes is the most that the literals of one clause can add to a row.
	LiteralBytes int64
}

// Key is one equality of ON.
type Key struct {
	Target expr.Expr
	// Source has the type of Target.
	Source   *Value
	NullSafe bool
	// Text shows the equality.
	Text string
}

// Clause is a bound WHEN.
type Clause struct {
	Kind      sql.Kind
	Action    sql.Action
	Condition expr.Expr // nil for none
	// Values has an entry for each table column, in an update or an insert.
	Values  []*Value
	Message string
	Text    string
}

// Has says whether there is a clause of a kind.
func (p *Plan) Has(kind sql.Kind) bool {
	return slices.ContainsFunc(p.Clauses, func(c Clause) bool { return c.Kind == kind })
}

// Does says whether there is a clause with an action.
func (p *Plan) Does(action sql.Action) bool {
	return slices.ContainsFunc(p.Clauses, func(c Clause) bool { return c.Action == action })
}

// Omitted lists the table columns to which some insert gives no value.
func (p *Plan) Omitted() []int {
	return slices.DeleteFunc(p.AllColumns(), func(column int) bool {
		return !slices.ContainsFunc(p.Clauses, func(c Clause) bool { return c.Action == sql.Insert && c.Values[column].unassigned })
	})
}

// Inserted lists the columns that a table must be able to write for the inserts. Those of
// onlyNulls are left out if no insert gives them a value.
func (p *Plan) Inserted(onlyNulls []int) []int {
	return slices.DeleteFunc(p.AllColumns(), func(column int) bool {
		givesValue := func(c Clause) bool { return c.Action == sql.Insert && !c.Values[column].isNull() }
		return slices.Contains(onlyNulls, column) && !slices.ContainsFunc(p.Clauses, givesValue)
	})
}

// NeedsNoPairs says whether source keys may repeat while it matters only which rows
// have a match, as in a merge that only inserts.
func (p *Plan) NeedsNoPairs() bool {
	acts := func(c Clause) bool { return c.Kind == sql.Matched && c.Action != sql.Nothing }
	if p.OnceEach { // any source row will do, if the rest of ON does not tell them apart
		return p.Duplicates == keys.All && len(expr.Columns(expr.Source, p.Residual...)) == 0
	}
	return p.Duplicates == keys.All && len(p.Residual) == 0 && !slices.ContainsFunc(p.Clauses, acts)
}

// RowFilter returns the one condition that chooses the table's rows, if no source row has a say in that.
func (p *Plan) RowFilter() expr.Expr {
	unmatched := slices.DeleteFunc(slices.Clone(p.Clauses), func(c Clause) bool { return c.Kind != sql.NotMatchedBySource })
	if !p.NeverMatches || p.Scope != nil || len(unmatched) != 1 {
		return nil
	}
	return unmatched[0].Condition
}

// AllColumns lists the table's columns.
func (p *Plan) AllColumns() []int {
	columns := make([]int, len(p.Target))
	for c := range columns {
		columns[c] = c
	}
	return columns
}

// KeyParts describes the key for a keys.Encoder.
func (p *Plan) KeyParts() []keys.Part {
	parts := make([]keys.Part, len(p.Keys))
	for i, k := range p.Keys {
		parts[i] = keys.Part{Type: k.Target.Type(), NullSafe: k.NullSafe}
	}
	return parts
}

// KeyColumns lists the table columns that the keys read.
func (p *Plan) KeyColumns() []int {
	targets := make([]expr.Expr, len(p.Keys))
	for i, k := range p.Keys {
		targets[i] = k.Target
	}
	return expr.Columns(expr.Target, targets...)
}

// ReadsLike says whether a source that was read for another plan of the same
// request serves this one.
func (p *Plan) ReadsLike(other *Plan) bool {
	return slices.Equal(p.Tested, other.Tested) && slices.Equal(p.Carried, other.Carried) && slices.Equal(p.ByReference, other.ByReference) &&
		slices.EqualFunc(p.allKeys(), other.allKeys(), func(a, b Key) bool { return arrow.TypeEqual(a.Target.Type(), b.Target.Type()) })
}

func (p *Plan) allKeys() []Key {
	if p.Scope == nil {
		return p.Keys
	}
	return slices.Concat(p.Keys, p.Scope.Keys)
}

// Tests lists Residual and the clauses' conditions.
func (p *Plan) Tests() []expr.Expr {
	tests := slices.Clone(p.Residual)
	for _, c := range p.Clauses {
		tests = append(tests, c.Condition)
	}
	return tests
}

// Inputs lists the expressions behind the values that clauses with an action write.
func (p *Plan) Inputs(action sql.Action) (inputs []expr.Expr) {
	for _, c := range p.Clauses {
		if c.Action == action {
			for _, v := range c.Values {
				inputs = v.appendInputs(inputs)
			}
		}
	}
	return inputs
}

// UpdatesNeedOnlySource says whether every updated row comes from a source row
// alone.
func (p *Plan) UpdatesNeedOnlySource() bool {
	return len(expr.Columns(expr.Target, p.Inputs(sql.Update)...)) == 0 &&
		!slices.ContainsFunc(p.Clauses, func(c Clause) bool { return c.Kind == sql.NotMatchedBySource && c.Action == sql.Update })
}

// InputsOf lists the expressions behind what updates write to some columns.
func (p *Plan) InputsOf(columns []int) (inputs []expr.Expr) {
	for _, c := range p.Clauses {
		for _, column := range columns {
			if c.Action == sql.Update {
				inputs = c.Values[column].appendInputs(inputs)
			}
		}
	}
	return inputs
}

// Hint types a text source's columns after the table columns they will meet.
func (r *Request) Hint(target *arrow.Schema, traits table.Traits) feed.Hint {
	fields := append(target.Fields(), traits.SystemColumns()...)
	columns, renamed := names.Of(fields), r.renames()
	sources := make([]string, len(renamed))
	for i, k := range renamed {
		sources[i] = k.Source
	}
	ranks := r.rankNames()
	return func(name string, children ...string) arrow.DataType {
		if i, _ := names.Find(columns, name); i >= 0 {
			if r.addsChildren(traits) && column.IsExtensible(fields[i]) {
				return feed.Extensible{DataType: fields[i].Type}
			}
			if r.Blobs.IngestFrom != "" { // or a blob of version 1 would take {"uri": ...} for its bytes
				return blob.Parts(fields[i])
			}
			return fields[i].Type
		}
		if k, _ := names.Find(sources, name); k >= 0 {
			if i, _ := names.Find(columns, renamed[k].Table); i >= 0 {
				return fields[i].Type
			}
		}
		if i, _ := names.Find(ranks, name); i >= 0 && len(children) == 0 {
			return feed.Ranked{}
		}
		return nil
	}
}

// renames lists the pairs of names that ON may equate.
func (r *Request) renames() []KeyNames {
	pairs := slices.Concat(r.Keys, r.Scope)
	for _, term := range sql.Conjuncts(r.On) {
		if equality, _ := nullSafeParts(term); equality != nil {
			term = equality
		}
		if isEquality(term) && term.Args[0].Op == sql.Name && term.Args[1].Op == sql.Name {
			a, b := term.Args[0].Path, term.Args[1].Path
			pairs = append(pairs, KeyNames{a[len(a)-1], b[len(b)-1]}, KeyNames{b[len(b)-1], a[len(a)-1]})
		}
	}
	return pairs
}

type binder struct {
	*Plan
	request  *Request
	scope    expr.Scope
	presence []Presence
	// paired gives, once a clause has a star, the source column of each table
	// column, or -1.
	paired []int
	// passedOver lists the source columns that a star is told to leave out.
	passedOver []int
}

// Bind makes the plan. A source without columns has no rows either, and gives
// a plan without keys in which only NOT MATCHED BY SOURCE clauses remain.
func Bind(r *Request, target *arrow.Schema, traits table.Traits, source Source) (*Plan, error) {
	b := &binder{request: r, presence: source.Presence, Plan: &Plan{Target: target.Fields(), Source: source.Schema.Fields(), Duplicates: r.Duplicates}}
	b.blobs = traits.Blobs
	b.NeverMatches, b.OnceEach = r.NoSource, r.OnceEach
	b.SkipUnchanged = r.SkipUnchanged
	b.listGaps(source.Gaps)
	b.scope = expr.Scope{Fields: [2][]arrow.Field{b.Target, b.Source}, RowID: traits.RowID, Aliases: r.Aliases, Now: r.Now}
	if err := checkClauses(r.Clauses); err != nil {
		return nil, err
	}
	if err := b.bindOn(); err != nil {
		return nil, err
	}
	for i := range r.Clauses {
		if c := &r.Clauses[i]; len(b.Source) > 0 || c.Kind == sql.NotMatchedBySource {
			if err := b.bindClause(c); err != nil {
				return nil, err
			}
		}
	}
	if err := b.bindScope(); err != nil {
		return nil, err
	}
	if err := b.bindRank(); err != nil {
		return nil, err
	}
	if err := b.guardEmbeddings(traits.Embeddings); err != nil {
		return nil, err
	}
	if err := b.bindReturning(traits); err != nil {
		return nil, err
	}
	b.listColumns()
	b.measureLiterals()
	b.referToBlobs()
	return b.Plan, b.checkExtra()
}

func (b *binder) listColumns() {
	keyInputs := b.keyInputs()
	b.Tested = expr.Columns(expr.Source, b.Tests()...)
	carried := expr.Columns(expr.Source, slices.Concat(keyInputs, b.Inputs(sql.Update), b.Inputs(sql.Insert))...)
	gaps := b.storedGaps()
	for _, gap := range gaps {
		carried = append(carried, b.MaskColumn(gap))
	}
	carried = append(carried, b.bindCoalescing(gaps, slices.Concat(b.Tested, expr.Columns(expr.Source, keyInputs...)))...)
	slices.Sort(carried)
	b.Carried = slices.DeleteFunc(slices.Compact(carried), func(c int) bool { return slices.Contains(b.Tested, c) })
	for i := range b.Target {
		if slices.ContainsFunc(b.Clauses, func(c Clause) bool { return c.Action == sql.Update && !c.Values[i].Same }) {
			b.Changed = append(b.Changed, i)
		}
	}
}

func (b *binder) measureLiterals() {
	for _, c := range b.Clauses {
		inputs := append(slices.Clone(b.Residual), c.Condition)
		for _, v := range c.Values {
			inputs = v.appendInputs(inputs)
		}
		b.LiteralBytes = max(b.LiteralBytes, expr.LiteralBytes(inputs...))
	}
}

// UsedColumns lists, in order, the source's own columns that are read.
func (p *Plan) UsedColumns() []int {
	stored := slices.Sorted(slices.Values(slices.Concat(p.Tested, p.Carried, p.Deferred)))
	return slices.DeleteFunc(stored, func(c int) bool { return c >= len(p.Source) })
}

// checkExtra refuses a source column that a star would silently leave out.
func (b *binder) checkExtra() error {
	if b.paired == nil || b.request.IgnoreExtra {
		return nil
	}
	used := make([]bool, len(b.Source))
	for c, f := range b.Source {
		used[c] = feed.IsForChoosing(f)
	}
	for _, c := range slices.Concat(b.UsedColumns(), b.passedOver) {
		used[c] = true
	}
	if c := slices.Index(used, false); c >= 0 {
		name := b.Source[c].Name
		return fault.Input("the table has no column for the source's %q%s; rename it, add it with --add-columns, or leave it out with --ignore-extra", name, names.Hint(names.Of(b.Target), name))
	}
	return nil
}
