package expr

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// same is the operator IS NOT DISTINCT FROM.
const same = "<=>"

func compare(place sql.Place, op string, a, b Expr) (Expr, error) {
	a, b, err := adaptLiterals(place, a, b)
	switch {
	case err != nil:
		return nil, err
	case op != same && (isUntyped(a) || isUntyped(b)):
		return nullFrom(boolean, a, b), nil
	case !canCompare(a.Type(), b.Type()):
		return nil, place.Errorf("%s cannot be compared with %s; CAST one of them", a.Type(), b.Type())
	}
	if fitted := fit(b, a.Type()); fitted != nil {
		b = fitted
	} else if fitted := fit(a, b.Type()); fitted != nil {
		a = fitted
	}
	return fold(predicate(op, comparison, a, b)), nil
}

// fit returns e in type t, if it is a constant that compares there as it would
// in its own type. Otherwise it returns nil.
func fit(e Expr, t arrow.DataType) *constant {
	c, ok := e.(*constant)
	if !ok || arrow.TypeEqual(c.Type(), t) {
		return c
	}
	from, to := class.Of(c.Type()), class.Of(t)
	if to >= class.List || from == class.Float && to == class.Decimal || from.IsBytes() && from != to {
		return nil
	}
	fitted := c.as(t)
	if fitted != nil && from == class.Float && !c.isNull() && orderOf(c.value, fitted.value)(0, 0) != 0 {
		return nil
	}
	return fitted
}

// comparison needs only = and <, because every order here is total.
func comparison(c *call) (arrow.Array, error) {
	a, b, op := c.in[0], c.in[1], c.test
	if op == ">" || op == "<=" {
		a, b = b, a
	}
	bits := column.Bitmap(c.n, false)
	if a.NullN() < a.Len() && b.NullN() < b.Len() {
		comparer(a.DataType(), b.DataType())(c, bits, a, b, op != "=" && op != "<>" && op != same)
	}
	switch op {
	case "<>", "<=", ">=":
		invert(bits)
	case same:
		if c.valid != nil {
			validA, validB := a.validity(c.n), b.validity(c.n)
			for i := range bits {
				bits[i] = bits[i]&c.valid[i] | ^(validA[i] | validB[i])
			}
		}
		return column.New(boolean, c.n, nil, bits), nil
	}
	return c.result(bits)
}

// comparer picks the loop that marks where a < b or, without less, where a = b.
func comparer(a, b arrow.DataType) func(c *call, bits []byte, a, b vector, less bool) {
	kind := class.Of(a)
	if kind.IsBytes() {
		return compareBytes
	}
	if a.ID() != b.ID() || kind.IsTemporal() && column.Tick(a) != column.Tick(b) || kind == class.Decimal && scaleOf(a) != scaleOf(b) {
		return compareAny
	}
	if loop, ok := fixedComparers[storageOf(a)]; ok {
		return loop
	}
	return compareAny
}

// fixedComparers has the loops for two arrays that store their values alike.
var fixedComparers = map[arrow.Type]func(c *call, bits []byte, a, b vector, less bool){
	arrow.INT8:       compareNumbers[int8],
	arrow.INT16:      compareNumbers[int16],
	arrow.INT32:      compareNumbers[int32],
	arrow.INT64:      compareNumbers[int64],
	arrow.UINT8:      compareNumbers[uint8],
	arrow.UINT16:     compareNumbers[uint16],
	arrow.UINT32:     compareNumbers[uint32],
	arrow.UINT64:     compareNumbers[uint64],
	arrow.FLOAT32:    compareNumbers[float32],
	arrow.FLOAT64:    compareNumbers[float64],
	arrow.DECIMAL128: compareDecimals,
}

// isNaN costs nothing for an integer.
func isNaN[T number](v T) bool { return v != v } //nolint:gocritic,staticcheck // only NaN differs from itself

func compareNumbers[T number](c *call, bits []byte, a, b vector, less bool) {
	xs, ys := column.ValuesOf[T](a), column.ValuesOf[T](b)
	if less {
		for i := range c.n {
			x, y := xs[i&a.mask], ys[i&b.mask]
			mark(bits, i, x < y || isNaN(y) && !isNaN(x))
		}
		return
	}
	for i := range c.n {
		x, y := xs[i&a.mask], ys[i&b.mask]
		mark(bits, i, x == y || isNaN(x) && isNaN(y))
	}
}

func compareDecimals(c *call, bits []byte, a, b vector, less bool) {
	xs, ys := column.ValuesOf[int64](a), column.ValuesOf[int64](b) // the low word, then the high
	for i := range c.n {
		x, y := xs[2*(i&a.mask):], ys[2*(i&b.mask):]
		if less {
			mark(bits, i, x[1] < y[1] || x[1] == y[1] && uint64(x[0]) < uint64(y[0]))
		} else {
			mark(bits, i, x[1] == y[1] && x[0] == y[0])
		}
	}
}

func compareBytes(c *call, bits []byte, a, b vector, less bool) {
	xs, ys := column.ByteValuesOf(a), column.ByteValuesOf(b)
	if less {
		for i := range c.n {
			mark(bits, i, bytes.Compare(xs.At(i&a.mask), ys.At(i&b.mask)) < 0)
		}
		return
	}
	for i := range c.n {
		if x, y := xs.At(i&a.mask), ys.At(i&b.mask); len(x) == 1 && len(y) == 1 {
			mark(bits, i, x[0] == y[0]) // the usual op code of a change feed
		} else {
			mark(bits, i, bytes.Equal(x, y))
		}
	}
}

func compareAny(c *call, bits []byte, a, b vector, less bool) {
	order := orderOf(a.Array, b.Array)
	for i := range c.n {
		if c.live(i) {
			sign := order(i&a.mask, i&b.mask)
			mark(bits, i, less && sign < 0 || !less && sign == 0)
		}
	}
}

func (b *binder) between(place sql.Place, value, low, high Expr) (Expr, error) {
	return b.share(value, func(value Expr) (Expr, error) {
		above, err := compare(place, ">=", value, low)
		if err != nil {
			return nil, err
		}
		below, err := compare(place, "<=", value, high)
		if err != nil {
			return nil, err
		}
		return join(false, above, below), nil
	})
}
