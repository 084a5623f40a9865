package plan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// Coalescing plans how the source row that wins among those of a key takes the fields
// that it lacks from the rows that are dropped. The read step fills them into the stored
// source, before any row is matched.
//
// The stored columns are numbered: the source's own, the mask of each gap, a copy of
// each own column, and last the deferred errors. Only those in use exist.
type Coalescing struct {
	// Gaps lists those of Plan.Gaps that can be filled, parents first.
	Gaps []int
	// Strict says that filling in any value but NULL is an error.
	Strict bool
	// DeferredErrors is the column that says why a row must not be written.
	DeferredErrors int

	// ComputedFrom has, for each gap that is an embedding, the gaps of its input. No
	// embedding is taken from a row that is older than the input.
	ComputedFrom map[int][]int

	// copies maps a column that keys or conditions read, and that must therefore stay
	// as it is, to the copy that is filled.
	copies map[int]int
}

// mayCoalesce says whether the request drops duplicates whose fields can matter.
func (r *Request) mayCoalesce() bool {
	drops := r.Duplicates == keys.First || r.Duplicates == keys.Last || r.Duplicates == keys.Highest
	return drops && r.Missing != MissingNull
}

// listGaps takes the source's gaps. Where rows can be coalesced, it adds one for each
// struct, which stands for the table's children that its type lacks: they are kept,
// unless a dropped row has deleted the row or set the struct to NULL.
func (b *binder) listGaps(gaps []feed.Gap) {
	b.Gaps = slices.Clone(gaps)
	b.feedGaps = len(gaps)
	if !b.request.mayCoalesce() || b.request.Missing != MissingKeep {
		return
	}
	for c, f := range b.Source {
		for _, path := range append([]feed.Gap{{c}}, feed.ChildGaps(feed.Gap{c}, f.Type)...) {
			if b.typeAt(path).ID() == arrow.STRUCT {
				b.Gaps = append(b.Gaps, path.Child(lackedChildren))
			}
		}
	}
}

// lackedChildren ends the path of a gap that listGaps has added.
const lackedChildren = -1

func (p *Plan) typeAt(path feed.Gap) arrow.DataType {
	t := p.Source[path[0]].Type
	for _, child := range path[1:] {
		t = column.Children(t)[child].Type
	}
	return t
}

// HasValue says whether a gap is a field of the source, and not only a mask.
func (p *Plan) HasValue(gap int) bool { return gap < p.feedGaps }

// guardLackedChild makes a child that parent's type lacks depend on the gap for it.
func (b *binder) guardLackedChild(child *Value, parent expr.Expr) bool {
	path := feed.Gap(expr.Paths(expr.Source, parent)[0])
	gap := feed.FindGap(b.Gaps, path.Child(lackedChildren))
	if gap < 0 {
		return false
	}
	child.absent = &absentRule{mask: b.mask(gap), old: child.from, keep: true}
	child.from = expr.Null(child.field.Type)
	child.unassigned = false
	return true
}

// storedGaps lists the gaps whose masks are stored: those that the values read.
func (b *binder) storedGaps() []int {
	inputs := append(b.Inputs(sql.Update), b.Inputs(sql.Insert)...)
	columns := expr.Columns(expr.Source, inputs...)
	inBlobs := b.gapsInBlobs()
	return slices.DeleteFunc(b.gapsRead(inputs), func(gap int) bool {
		return (!b.HasValue(gap) || slices.Contains(inBlobs, gap)) && !slices.Contains(columns, b.MaskColumn(gap))
	})
}

// bindCoalescing plans for the stored gaps, given the columns that must not change.
// It returns the columns that it adds to the stored ones.
func (b *binder) bindCoalescing(stored, fixed []int) (added []int) {
	if len(stored) == 0 || !b.request.mayCoalesce() {
		return nil
	}
	firstCopy := b.MaskColumn(len(b.Gaps))
	w := &Coalescing{Strict: b.request.Missing == MissingError, DeferredErrors: firstCopy + len(b.Source)}
	w.ComputedFrom, w.copies = map[int][]int{}, map[int]int{}
	for _, gap := range stored {
		if c := b.Gaps[gap][0]; b.HasValue(gap) && slices.Contains(fixed, c) {
			w.copies[c] = firstCopy + c
			added = append(added, firstCopy+c)
		}
		// Without keep, what no row has is no part of the source.
		if seen := b.presenceOf(gap); seen.Lacked && (seen.Had || !w.Strict) {
			w.Gaps = append(w.Gaps, gap)
		}
	}
	b.Coalescing = w
	coalescedIn := func(inputs []expr.Expr) []int {
		return slices.DeleteFunc(b.gapsRead(inputs), func(gap int) bool { return !slices.Contains(w.Gaps, gap) })
	}
	for _, clause := range b.Clauses {
		for _, v := range clause.Values {
			v.coalescing = w
			v.coalesced = coalescedIn(v.appendInputs(nil))
			if v.embedding == nil {
				continue
			}
			for _, gap := range coalescedIn([]expr.Expr{v.from}) {
				w.ComputedFrom[gap] = coalescedIn([]expr.Expr{v.embedding.input.from})
			}
		}
	}
	return append(added, w.DeferredErrors)
}

// ValueColumn returns the stored column from which values read a source column.
func (w *Coalescing) ValueColumn(c int) int {
	if copied, ok := w.copies[c]; ok {
		return copied
	}
	return c
}

// SourceColumns lists the stored columns behind the inputs of some values.
func (p *Plan) SourceColumns(inputs []expr.Expr) []int {
	columns := expr.Columns(expr.Source, inputs...)
	if p.Coalescing == nil || len(p.Coalescing.Gaps) == 0 || len(columns) == 0 {
		return columns
	}
	for i, c := range columns {
		columns[i] = p.Coalescing.ValueColumn(c)
	}
	return append(columns, p.Coalescing.DeferredErrors)
}

// coalescedRows is rows as values see them.
type coalescedRows struct {
	expr.Rows
	coalescing *Coalescing
}

func (r coalescedRows) IsDivisible() bool { return expr.IsDivisible(r.Rows) }

func (r coalescedRows) Column(ref expr.Ref) (arrow.Array, error) {
	if ref.Side == expr.Source {
		ref.Index = r.coalescing.ValueColumn(ref.Index)
	}
	return r.Rows.Column(ref)
}

// Read is ReadSplit for the columns of Tested and Carried, of which it makes those
// that the feed does not have, and then for any that DeferColumns has it check. As in
// expr.InParts, visit is given fewer rows after it has failed with column.ErrTooLarge.
func (p *Plan) Read(ctx context.Context, source feed.Feed, split, fewestRows int, limit feed.ReadLimit, visit func(*SourceRows) error) error {
	read := slices.DeleteFunc(slices.Concat(p.Tested, p.Carried), func(c int) bool { return c >= p.MaskColumn(p.feedGaps) })
	if p.checksDeferred {
		read = append(read, p.Deferred...)
	}
	return ReadSplit(ctx, source, split, read, fewestRows, limit, func(rows *SourceRows) error {
		return p.storedRows(rows).inParts(visit)
	})
}

// storedRows completes the columns that Read takes from a feed.
func (p *Plan) storedRows(rows *SourceRows) *SourceRows {
	if len(rows.columns) >= len(p.Tested)+len(p.Carried) {
		return rows
	}
	stored := &SourceRows{First: rows.First, rows: rows.rows, columns: slices.Concat(p.Tested, p.Carried)}
	for _, c := range stored.columns {
		stored.Arrays = append(stored.Arrays, p.derive(rows, c))
	}
	return stored
}

// derive returns a stored column as it is before any field is filled.
func (p *Plan) derive(rows *SourceRows, c int) arrow.Array {
	firstCopy := p.MaskColumn(len(p.Gaps))
	switch {
	case c < p.MaskColumn(p.feedGaps):
		return rows.Array(c)
	case c == p.Coalescing.DeferredErrors:
		return column.Nulls(arrow.BinaryTypes.Binary, rows.Len())
	case c >= firstCopy:
		return rows.Array(c - firstCopy)
	}
	gap := p.Gaps[c-len(p.Source)]
	parent := gap[:len(gap)-1]
	parentMask := feed.UniformMask(rows.Len(), false)
	if outer := feed.NearestGap(p.Gaps, parent); outer >= 0 {
		parentMask = rows.Array(p.MaskColumn(outer))
	}
	return feed.LackingMask(rows.Array(parent[0]), parent[1:], parentMask)
}
