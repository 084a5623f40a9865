package expr

import (
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// kindOf is classOf, but gives others for the types that DataFusion has rules of its
// own for, and that a Paimon table cannot have.
func kindOf(t arrow.DataType) class.Class {
	unusual := []arrow.Type{arrow.UINT64, arrow.FLOAT16, arrow.DATE64, arrow.DECIMAL32, arrow.DECIMAL64}
	if slices.Contains(unusual, t.ID()) || !slices.Contains([]string{"", "UTC", "+00:00"}, zoneOf(t)) {
		return class.Other
	}
	return class.Of(t)
}

// kinds is a set of classes.
type kinds map[class.Class]bool

func kindsOf(values ...Expr) kinds {
	set := kinds{}
	for _, e := range values {
		set[kindOf(e.Type())] = true
	}
	return set
}

func (k kinds) has(kind class.Class) bool { return k[kind] }

// only says whether the set has no other classes than these and NULL.
func (k kinds) only(allowed ...class.Class) bool {
	for kind := range k {
		if kind != class.Null && !slices.Contains(allowed, kind) {
			return false
		}
	}
	return true
}

// widestFloat is float32 unless a value is a double: DataFusion rounds any integer to
// the float beside it.
func widestFloat(values ...Expr) arrow.DataType {
	if slices.ContainsFunc(values, func(e Expr) bool { return e.Type().ID() == arrow.FLOAT64 }) {
		return float64Type
	}
	return float32Type
}

// coerceAlike converts values as DataFusion does before it compares them, or chooses among
// them. What graft then converts stays exact.
func (d dataFusion) coerceAlike(n *sql.Node, values []Expr) ([]Expr, error) {
	set := kindsOf(values...)
	converted := slices.Clone(values)
	for i, e := range values {
		switch {
		case set.only(class.Integer, class.Decimal), set.only(class.Text), set.only(class.Binary), set.only(class.Boolean):
		case set.only(class.Integer, class.Float):
			converted[i] = coerce(n.Place, e, widestFloat(values...))
		case set.only(class.Integer, class.Decimal, class.Float):
			converted[i] = coerceWithDecimal(e)
		case set.only(class.Instant, class.Text):
			converted[i] = d.coerceWithInstants(e, values)
		case set.only(class.Time, class.Text):
			converted[i] = coerceWithTimes(e, values)
		default:
			converted[i] = nil
		}
		if converted[i] == nil {
			var types []string
			for _, e := range values {
				types = append(types, e.Type().String())
			}
			return nil, d.differs(n, "this mix of the types %v", slices.Compact(types))
		}
	}
	return converted, nil
}

// forComparison is alike for values that are only compared. A float becomes its place in
// the total order of IEEE 754, in which the two zeros differ, and NaNs have a sign.
func (d dataFusion) forComparison(n *sql.Node, values []Expr) ([]Expr, error) {
	// A date and a timestamp are compared exactly.
	if len(values) == 2 && kindsOf(values...).only(class.Instant) && isDate(values[0].Type()) != isDate(values[1].Type()) {
		return values, nil
	}
	values, err := d.coerceAlike(n, values)
	for i, e := range values {
		if class.Of(e.Type()) == class.Float {
			values[i] = d.order(n, e)
		}
	}
	return values, err
}

// order returns the place of a float among all.
func (d dataFusion) order(n *sql.Node, e Expr) Expr {
	if d.lance {
		return fallible(n.Place, int64Type, lanceOrder(n.Op == sql.In), e)
	}
	return infallible(int64Type, totalOrder, e)
}

func totalOrder(c *call) (arrow.Array, error) {
	read := floatsOf(c.in[0].Array, float64Type)
	places := make([]int64, c.n)
	for i := range places {
		bits := int64(math.Float64bits(read(i)))
		places[i] = bits ^ bits>>63&math.MaxInt64
	}
	return c.result(arrow.GetBytes(places))
}

// coerceWithDecimal converts a number that meets both a decimal and a float, or returns
// nil. DataFusion gives a double 15 decimal places, by a multiplication that rounds.
func coerceWithDecimal(e Expr) Expr {
	const places = 15
	if class.Of(e.Type()) != class.Float {
		if isUntyped(e) || scaleOf(e.Type()) <= places {
			return e
		}
		return nil
	}
	c, fixed := e.(*constant)
	if !fixed || c.isNull() || e.Type().ID() != arrow.FLOAT64 {
		return nil
	}
	scaled := new(big.Rat).SetFloat64(math.Round(column.ValuesOf[float64](c.value)[0] * math.Pow10(places)))
	if scaled == nil {
		return nil
	}
	digits := scaled.Quo(scaled, big.NewRat(int64(math.Pow10(places)), 1)).FloatString(places)
	if exact := parse([]byte(digits), column.Decimal(2*places, places)); exact != nil {
		return exact
	}
	return nil
}

// coerceWithInstants converts a date, a timestamp or a text among others, or returns nil.
// DataFusion cuts timestamps to the coarsest unit, and its constants have the finest.
func (d dataFusion) coerceWithInstants(e Expr, all []Expr) Expr {
	var common arrow.DataType
	dates := 0
	for _, other := range all {
		_, fixed := other.(*constant)
		switch t := other.Type(); {
		case isDate(t):
			dates++
		case class.Of(t) != class.Instant || fixed:
		case common != nil && unitOf(t) != unitOf(common) && len(all) > 2:
			return nil // it may convert some pairs on their own
		case common == nil || unitOf(t) < unitOf(common):
			common = t
		}
	}
	c, fixed := e.(*constant)
	isText := class.Of(e.Type()) == class.Text
	switch {
	case isText && !fixed:
		return nil
	case isUntyped(e):
		return e
	case dates > 0 && isText:
		if day := c.as(dateType); day != nil {
			return day
		}
		return nil
	case dates > 0 && !isDate(e.Type()):
		return nil
	case isText:
		moment := c.as(timestamp(arrow.Microsecond, "UTC"))
		if moment == nil {
			return nil
		}
		e = moment
	}
	if common == nil || unitOf(e.Type()) <= unitOf(common) {
		return e
	}
	if d.lance {
		if c, fixed := e.(*constant); fixed && c.as(common) == nil {
			return nil // it is cut in some comparisons
		}
		return e
	}
	divisor := int64(unitOf(common).Multiplier() / unitOf(e.Type()).Multiplier())
	return infallible(common, func(c *call) (arrow.Array, error) {
		ticks := slices.Clone(column.ValuesOf[int64](c.in[0].Array))
		for i := range ticks {
			ticks[i] /= divisor
		}
		return c.result(arrow.GetBytes(ticks))
	}, e)
}

// coerceWithTimes converts a time or a text among others, or returns nil. All that is not
// constant must have one unit, which must hold the constants.
func coerceWithTimes(e Expr, all []Expr) Expr {
	at := slices.IndexFunc(all, func(other Expr) bool {
		_, fixed := other.(*constant)
		return !fixed && class.Of(other.Type()) == class.Time
	})
	if at < 0 {
		return nil
	}
	common := all[at].Type()
	if c, fixed := e.(*constant); fixed {
		if fitted := c.as(common); fitted != nil {
			return fitted
		}
	} else if class.Of(e.Type()) == class.Time && column.Tick(e.Type()) == column.Tick(common) {
		return e
	}
	return nil
}
