package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

const memberTest = "in"

// in looks constants up in a set, and compares with the other items one by one.
func (b *binder) in(n *sql.Node, value Expr, items []Expr) (Expr, error) {
	return b.share(value, func(value Expr) (Expr, error) {
		t := value.Type()
		kind := class.Of(t)
		_, fixed := value.(*constant)
		hashable := !fixed && (kind.IsNumeric() || kind.IsBytes() || kind.IsTemporal())
		var members []arrow.Array
		var terms []Expr
		for i, item := range items {
			equal, err := compare(n.Args[i+1].Place, "=", value, item)
			if err != nil {
				return nil, err
			}
			if f, ok := equal.(*function); ok && hashable {
				if c, ok := f.args[1].(*constant); ok && !c.isNull() {
					if arrow.TypeEqual(c.Type(), t) {
						members = append(members, c.value)
						continue
					}
					// A constant that the type cannot hold equals none of its values, unless the comparison
					// would round one of them.
					if other := class.Of(c.Type()); members != nil && (other == kind || other != class.Float && kind.IsNumeric()) {
						continue
					}
				}
			}
			terms = append(terms, equal)
		}
		if members == nil {
			return join(true, terms...), nil
		}
		all, err := column.Concat(members)
		if err != nil {
			return nil, err
		}
		lookup := predicate(memberTest, membership(all), value)
		lookup.members = all
		return join(true, append([]Expr{lookup}, terms...)...), nil
	})
}

func membership(members arrow.Array) kernel {
	if width := column.Width(members.DataType()); class.Of(members.DataType()).IsBytes() || width > 8 {
		set, values := make(map[string]bool, members.Len()), column.ByteValuesOf(members)
		for i := range members.Len() {
			set[string(values.At(i))] = true
		}
		return func(c *call) (arrow.Array, error) {
			bits, values := column.Bitmap(c.n, false), column.ByteValuesOf(c.in[0])
			for i := range c.n {
				mark(bits, i, set[string(values.At(i))])
			}
			return c.result(bits)
		}
	}
	set, word := make(map[int64]bool, members.Len()), wordsOf(members)
	for i := range members.Len() {
		set[word(i)] = true
	}
	return func(c *call) (arrow.Array, error) {
		bits, word := column.Bitmap(c.n, false), wordsOf(c.in[0])
		for i := range c.n {
			mark(bits, i, set[word(i)])
		}
		return c.result(bits)
	}
}

// wordsOf gives equal words for equal values, so one for NaN and one for zero.
func wordsOf(a arrow.Array) func(int) int64 {
	if class.Of(a.DataType()) != class.Float {
		return integersOf(a)
	}
	values := floatsOf(a, float64Type)
	return func(i int) int64 {
		switch v := values(i); {
		case v == 0:
			return 0
		case math.IsNaN(v):
			return -1
		default:
			return int64(math.Float64bits(v))
		}
	}
}
