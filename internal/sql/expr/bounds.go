package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
)

// Bound is something that holds for a table column in every row that passes a
// condition. It is one of: IsNull; Values; or Low, High or both. The arrays are
// of exactly the column's type and hold no NULL.
//
// The order is SQL's: for floats, the two zeros are one value, and every NaN is
// one value that is greater than all others.
type Bound struct {
	Column Ref
	// Path leads through struct children, by index, to what is bounded.
	Path []int

	// IsNull says that it is NULL, or that a struct above it is.
	IsNull bool
	// Values lists what it can be, ascending and without repeats.
	Values arrow.Array
	// Low and High have one value each, or are nil. They are inclusive, even where
	// the condition is not.
	Low, High arrow.Array
}

// Bounds lists what the top-level AND terms of a condition say about single
// table columns. They only narrow the candidates: the condition must still be
// evaluated. Two ends of a range on one column become one Bound.
func Bounds(e Expr) (bounds []Bound) {
	latest := map[Ref]int{} // where each column's last range is
	for _, term := range Terms(e) {
		b, ok := boundOf(term)
		if !ok {
			continue
		}
		if b.Low != nil || b.High != nil {
			if at, seen := latest[b.Column]; seen && bounds[at].mergeRange(b) {
				continue
			}
			latest[b.Column] = len(bounds)
		}
		bounds = append(bounds, b)
	}
	return bounds
}

// mergeRange completes b, a range with one end, by the other end from another bound.
func (b *Bound) mergeRange(end Bound) bool {
	switch {
	case !slices.Equal(b.Path, end.Path):
		return false
	case b.Low == nil && end.Low != nil:
		b.Low = end.Low
	case b.High == nil && end.High != nil:
		b.High = end.High
	default:
		return false
	}
	return true
}

// pathOf returns the column, and the struct children within it, that e reads.
func pathOf(e Expr) (ref Ref, path []int, ok bool) {
	if child, isChild := e.(*childExpr); isChild {
		ref, path, ok = pathOf(child.parent)
		return ref, append(path, child.index), ok
	}
	ref, ok = AsColumn(e)
	return ref, nil, ok
}

func boundOf(term Expr) (b Bound, ok bool) {
	f, ok := term.(*function)
	if !ok || f.test == "" || f.test == "<>" {
		return b, false
	}
	subject, other := f.args[0], f.args[len(f.args)-1]
	_, flipped := subject.(*constant)
	if flipped {
		subject, other = other, subject
	}
	b.Column, b.Path, ok = pathOf(subject)
	if !ok || b.Column.Side != Target {
		return b, false
	}
	c, _ := other.(*constant)
	switch {
	case f.test == nullTest, f.test == same && c != nil && c.isNull():
		b.IsNull = true
	case f.test == memberTest:
		values, err := sortedSet(f.members)
		b.Values = values
		return b, err == nil
	case c == nil || c.isNull() || class.Of(c.Type()) >= class.List || !arrow.TypeEqual(c.Type(), subject.Type()):
		return b, false
	case f.test == "=" || f.test == same:
		b.Values = c.value
	case (f.test[0] == '>') != flipped:
		b.Low = c.value
	default:
		b.High = c.value
	}
	return b, true
}

func sortedSet(values arrow.Array) (arrow.Array, error) {
	rows, order := marked(column.Bitmap(values.Len(), true), values.Len()), orderOf(values, values)
	slices.SortFunc(rows, func(i, k uint32) int { return order(int(i), int(k)) })
	return column.Take(values, slices.CompactFunc(rows, func(i, k uint32) bool { return order(int(i), int(k)) == 0 }))
}
