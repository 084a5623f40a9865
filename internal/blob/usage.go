package blob

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// Usage finds the columns of one side whose payloads some expressions never look at.
type Usage struct {
	Side   expr.Side
	Fields []arrow.Field

	// candidates hold blobs or go into blobs. The payloads of needed are looked at.
	candidates, needed []int
}

// Test notes expressions whose results are looked at. Nil ones are passed over.
func (u *Usage) Test(list ...expr.Expr) {
	for _, e := range list {
		u.Store(e, arrow.Field{Type: arrow.Null})
	}
}

// TestForNull notes an expression of whose result only the NULLs matter.
func (u *Usage) TestForNull(e expr.Expr) {
	for _, use := range expr.Uses(u.Side, e) {
		if use.Kind == expr.Returned {
			use.Kind = expr.NullTested
		}
		u.add(use, arrow.Field{Type: arrow.Null})
	}
}

// Store notes an expression whose result is stored in a field.
func (u *Usage) Store(e expr.Expr, to arrow.Field) {
	for _, use := range expr.Uses(u.Side, e) {
		u.add(use, to)
	}
}

func (u *Usage) add(use expr.Use, to arrow.Field) {
	if use.Column < 0 || use.Column >= len(u.Fields) { // a row id or a mask
		return
	}
	field := u.Fields[use.Column]
	if In(field) || use.Kind == expr.Returned && In(to) {
		u.candidates = append(u.candidates, use.Column)
	}
	inside := false // a reference changes which of a blob's children are set
	for _, child := range use.Children {
		inside = inside || Version(field) > 0
		field = column.Children(field.Type)[child]
	}
	switch {
	case inside, use.Kind == expr.Inspected && In(field), use.Kind == expr.Returned && !Fits(field, to):
		u.needed = append(u.needed, use.Column)
	}
}

// ByReference lists, in order, the columns whose blobs may be read by reference. It includes
// those that hold no blob but go into one.
func (u *Usage) ByReference() []int {
	columns := slices.Compact(slices.Sorted(slices.Values(u.candidates)))
	return slices.DeleteFunc(columns, func(c int) bool { return slices.Contains(u.needed, c) })
}
