package task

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

// coalescer copies fields from fallback rows into the columns of a run of rows.
type coalescer struct {
	job    *Job
	arrays []arrow.Array // those of Plan.Tested, then Plan.Carried
	fills  *frame
	first  uint32 // the offset by which fills know the first row

	// original holds arrays as they were before any field was filled.
	original []arrow.Array

	deferred [][]byte // by row, once there is any
}

// The chunks from which a field is gathered.
const (
	ownValue = iota
	fallbackValue
	nullValue
)

// carried returns the place of a column that coalescing may change.
func (b *coalescer) carried(c int) *arrow.Array { return &b.arrays[b.placeOf(c)] }

func (b *coalescer) placeOf(c int) int {
	return len(b.job.Plan.Tested) + slices.Index(b.job.Plan.Carried, c)
}

// masks returns a gap's mask for the rows, as they were read, and for the fallback
// row of each fill.
func (b *coalescer) masks(gap int) (winners, fallbacks *array.Boolean, err error) {
	c := b.job.Plan.MaskColumn(gap)
	fallback, err := b.fills.Column(expr.Ref{Side: expr.Source, Index: c})
	if err != nil {
		return nil, nil, err
	}
	return b.original[b.placeOf(c)].(*array.Boolean), fallback.(*array.Boolean), nil
}

func (b *coalescer) coalesceAll() error {
	for _, gap := range b.job.Plan.Coalescing.Gaps {
		if err := b.coalesce(gap); err != nil {
			return err
		}
	}
	if b.deferred == nil {
		return nil
	}
	lists := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	lists.AppendValues(b.deferred, nil)
	*b.carried(b.job.Plan.Coalescing.DeferredErrors) = lists.NewArray()
	return nil
}

func (b *coalescer) coalesce(gap int) error {
	p := b.job.Plan
	mask := b.carried(p.MaskColumn(gap))
	chosen, err := b.choose(gap)
	if inputs, isEmbedding := p.Coalescing.ComputedFrom[gap]; isEmbedding && err == nil {
		chosen, err = b.withoutStale(chosen, inputs)
	}
	if err != nil || len(chosen) == 0 {
		return err
	}
	fallback, err := b.fallbackValues(gap)
	if err != nil {
		return err
	}
	picks := make([]column.Pick, (*mask).Len())
	for row := range picks {
		picks[row] = column.Pick{Chunk: ownValue, Row: uint32(row)}
	}
	for _, i := range chosen {
		fill := b.fills.pairs[i]
		row := fill.offset - b.first
		doubtful := fill.outcomes() == plan.MayDelete|plan.MayKeep
		picks[row] = column.Pick{Chunk: nullValue}
		if fill.outcomes() == plan.MayKeep {
			picks[row] = column.Pick{Chunk: fallbackValue, Row: i}
			doubtful = p.Coalescing.Strict && fallback.NullN() < fallback.Len() && fallback.IsValid(int(i))
		}
		if doubtful {
			b.deferError(row, gap, fill)
		}
	}
	present := feed.UniformMask(b.fills.Len(), false)
	*mask, err = column.Gather([]arrow.Array{*mask, present, present}, picks)
	if err != nil || !p.HasValue(gap) {
		return err
	}
	path := p.Gaps[gap]
	values := b.carried(p.Coalescing.ValueColumn(path[0]))
	*values, err = column.ReplaceChild(*values, path[1:], func(own arrow.Array) (arrow.Array, error) {
		return column.Gather([]arrow.Array{own, fallback, column.Nulls(own.DataType(), 1)}, picks)
	})
	return err
}

// choose returns, for each winner that lacks a field, the best of its fills that
// has the field or may delete.
func (b *coalescer) choose(gap int) (chosen []uint32, err error) {
	winners, fallbacks, err := b.masks(gap)
	if err != nil {
		return nil, err
	}
	fills := b.fills.pairs
	for i, fill := range fills {
		decides := !feed.IsAbsent(fallbacks, i) || fill.outcomes()&plan.MayDelete != 0
		if !decides || !feed.IsAbsent(winners, int(fill.offset-b.first)) {
			continue
		}
		last := len(chosen) - 1
		if last < 0 || fills[chosen[last]].offset != fill.offset {
			chosen = append(chosen, uint32(i))
		} else if fill.clause < fills[chosen[last]].clause {
			chosen[last] = uint32(i)
		}
	}
	return chosen, nil
}

// withoutStale drops the chosen fills of an embedding for which a better row has one
// of its inputs. Without such gaps, every row has the input.
func (b *coalescer) withoutStale(chosen []uint32, inputs []int) ([]uint32, error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	fills := b.fills.pairs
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
			winner := fills[i].offset
			at, fallback := slices.BinarySearchFunc(ofInput, winner, func(k, offset uint32) int { return cmp.Compare(fills[k].offset, offset) })
			return !feed.IsAbsent(winners, int(winner-b.first)) || fallback && fills[ofInput[at]].clause < fills[i].clause
		})
	}
	return chosen, nil
}

// fallbackValues returns a field of each fill's fallback row.
func (b *coalescer) fallbackValues(gap int) (arrow.Array, error) {
	p := b.job.Plan
	if !p.HasValue(gap) {
		return array.NewNull(b.fills.Len()), nil
	}
	path := p.Gaps[gap]
	field := expr.Column(expr.Ref{Side: expr.Source, Index: p.Coalescing.ValueColumn(path[0])}, p.Source[path[0]].Type)
	for _, child := range path[1:] {
		field = expr.Child(field, child)
	}
	return field.Eval(b.fills)
}

func (b *coalescer) deferError(row uint32, gap int, fill pair) {
	if b.deferred == nil {
		b.deferred = make([][]byte, b.arrays[0].Len())
	}
	b.deferred[row] = plan.AppendDeferredError(b.deferred[row], gap, b.job.Origin(b.fills.source.position(fill)))
}
