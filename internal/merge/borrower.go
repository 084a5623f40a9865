package merge

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// borrower puts borrowed fields into the staged columns of a run of rows.
type borrower struct {
	job    *Job
	arrays []arrow.Array // those of Plan.Tested, then Plan.Carried
	loans  *frame
	first  uint32 // the offset by which loans know the first row

	// staged holds arrays as they were before anything was borrowed.
	staged []arrow.Array

	objections [][]byte // by row, once there is any
}

// The chunks from which a field is gathered.
const (
	ownValue = iota
	lentValue
	nullValue
)

// carried returns the place of a column that borrowing may change.
func (b *borrower) carried(c int) *arrow.Array { return &b.arrays[b.placeOf(c)] }

func (b *borrower) placeOf(c int) int {
	return len(b.job.Plan.Tested) + slices.Index(b.job.Plan.Carried, c)
}

// masks returns a gap's mask for the rows, as it was staged, and for the loans.
func (b *borrower) masks(gap int) (winners, lenders *array.Boolean, err error) {
	c := b.job.Plan.MaskColumn(gap)
	lent, err := b.loans.Column(expr.Ref{Side: expr.Source, Index: c})
	if err != nil {
		return nil, nil, err
	}
	return b.staged[b.placeOf(c)].(*array.Boolean), lent.(*array.Boolean), nil
}

func (b *borrower) borrowAll() error {
	for _, gap := range b.job.Plan.Borrowing.Gaps {
		if err := b.borrow(gap); err != nil {
			return err
		}
	}
	if b.objections == nil {
		return nil
	}
	lists := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	lists.AppendValues(b.objections, nil)
	*b.carried(b.job.Plan.Borrowing.Objections) = lists.NewArray()
	return nil
}

func (b *borrower) borrow(gap int) error {
	p := b.job.Plan
	mask := b.carried(p.MaskColumn(gap))
	chosen, err := b.choose(gap)
	if inputs, isEmbedding := p.Borrowing.ComputedFrom[gap]; isEmbedding && err == nil {
		chosen, err = b.withoutStale(chosen, inputs)
	}
	if err != nil || len(chosen) == 0 {
		return err
	}
	lent, err := b.lentValues(gap)
	if err != nil {
		return err
	}
	picks := make([]column.Pick, (*mask).Len())
	for row := range picks {
		picks[row] = column.Pick{Chunk: ownValue, Row: uint32(row)}
	}
	for _, i := range chosen {
		loan := b.loans.pairs[i]
		row := loan.offset - b.first
		doubtful := loan.outcomes() == plan.MayDelete|plan.MaySpare
		picks[row] = column.Pick{Chunk: nullValue}
		if loan.outcomes() == plan.MaySpare {
			picks[row] = column.Pick{Chunk: lentValue, Row: i}
			doubtful = p.Borrowing.Strict && lent.NullN() < lent.Len() && lent.IsValid(int(i))
		}
		if doubtful {
			b.object(row, gap, loan)
		}
	}
	present := feed.UniformMask(b.loans.Len(), false)
	*mask, err = column.Gather([]arrow.Array{*mask, present, present}, picks)
	if err != nil || !p.HasValue(gap) {
		return err
	}
	path := p.Gaps[gap]
	values := b.carried(p.Borrowing.ValueColumn(path[0]))
	*values, err = column.ReplaceChild(*values, path[1:], func(own arrow.Array) (arrow.Array, error) {
		return column.Gather([]arrow.Array{own, lent, column.Nulls(own.DataType(), 1)}, picks)
	})
	return err
}

// choose returns, for each winner that lacks a field, the best of its loans that
// has the field or may delete.
func (b *borrower) choose(gap int) (chosen []uint32, err error) {
	winners, lenders, err := b.masks(gap)
	if err != nil {
		return nil, err
	}
	loans := b.loans.pairs
	for i, loan := range loans {
		settles := !feed.IsAbsent(lenders, i) || loan.outcomes()&plan.MayDelete != 0
		if !settles || !feed.IsAbsent(winners, int(loan.offset-b.first)) {
			continue
		}
		last := len(chosen) - 1
		if last < 0 || loans[chosen[last]].offset != loan.offset {
			chosen = append(chosen, uint32(i))
		} else if loan.clause < loans[chosen[last]].clause {
			chosen[last] = uint32(i)
		}
	}
	return chosen, nil
}

// withoutStale drops the chosen loans of an embedding for which a better row has one
// of its inputs. Without such gaps, every row has the input.
func (b *borrower) withoutStale(chosen []uint32, inputs []int) ([]uint32, error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	loans := b.loans.pairs
	for _, gap := range inputs {
		winners, _, err := b.masks(gap)
		if err != nil {
			return nil, err
		}
		ofInput, err := b.choose(gap)
		if err != nil {
			return nil, err
		}
		chosen = slices.DeleteFunc(chosen, func(i uint32) bool {
			winner := loans[i].offset
			at, lent := slices.BinarySearchFunc(ofInput, winner, func(k, offset uint32) int { return cmp.Compare(loans[k].offset, offset) })
			return !feed.IsAbsent(winners, int(winner-b.first)) || lent && loans[ofInput[at]].clause < loans[i].clause
		})
	}
	return chosen, nil
}

// lentValues returns a field of each loan's lender.
func (b *borrower) lentValues(gap int) (arrow.Array, error) {
	p := b.job.Plan
	if !p.HasValue(gap) {
		return array.NewNull(b.loans.Len()), nil
	}
	path := p.Gaps[gap]
	field := expr.Column(expr.Ref{Side: expr.Source, Index: p.Borrowing.ValueColumn(path[0])}, p.Source[path[0]].Type)
	for _, child := range path[1:] {
		field = expr.Child(field, child)
	}
	return field.Eval(b.loans)
}

func (b *borrower) object(row uint32, gap int, loan pair) {
	if b.objections == nil {
		b.objections = make([][]byte, b.arrays[0].Len())
	}
	b.objections[row] = plan.AppendObjection(b.objections[row], gap, b.job.origin(b.loans.source.position(loan)))
}
