package expr

import (
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// floatResult is the type in which a float of type t is computed.
func floatResult(t arrow.DataType) arrow.DataType {
	if t.ID() == arrow.FLOAT64 {
		return t
	}
	return float32Type
}

func mapFloats(place sql.Place, e Expr, f func(float64) float64) Expr {
	t := floatResult(e.Type())
	if t.ID() == arrow.FLOAT32 {
		return infallible(t, eachFloat[float32](f), coerce(place, e, t))
	}
	return infallible(t, eachFloat[float64](f), e)
}

func eachFloat[T float](f func(float64) float64) kernel {
	return func(c *call) (arrow.Array, error) {
		out := make([]T, c.n)
		for i, v := range column.ValuesOf[T](c.in[0]) {
			out[i] = T(f(float64(v)))
		}
		return c.result(arrow.GetBytes(out))
	}
}

func abs(place sql.Place, e Expr) Expr {
	if class.Of(e.Type()) == class.Float {
		return mapFloats(place, e, math.Abs)
	}
	return mapExactNumbers(place, e, e.Type(), (*big.Int).Abs)
}

// round is round, floor, ceil or trunc, with any number of digits to keep as a
// second argument.
func round(place sql.Place, mode string, args []Expr) (Expr, error) {
	e, t := args[0], args[0].Type()
	if class.Of(t) == class.Float {
		return roundFloats(place, mode, args), nil
	}
	if mode == "round" && arrow.IsUnsignedInteger(t.ID()) {
		t = common(t, int64Type)
		e = coerce(place, e, t)
	}
	digits := 0
	if len(args) > 1 {
		c, ok := args[1].(*constant)
		if !ok {
			return nil, place.Errorf("the digits that a value of type %s is rounded to must be a constant; write a number, or CAST the value to double", t)
		}
		if c.isNull() {
			return nullFrom(t, args...), nil
		}
		const beyond = 3 * maxDigits // past the digits of every decimal
		digits = int(max(-beyond, min(integersOf(c.value)(0), beyond)))
	}
	whole, scale := digitsOf(t)
	if digits >= scale {
		return e, nil
	}
	kept := max(digits, min(scale, 0))
	if !isInteger(t) {
		t = column.Decimal(max(whole, 0)+1+kept, kept)
	}
	unit, restore := powerOfTen(scale-digits), powerOfTen(kept-digits)
	return fallible(place, t, func(c *call) (arrow.Array, error) {
		v := c.in[0]
		values := exactNumbersOf(v, scale)
		var x, units, rest, step big.Int
		return exactResult(c, func(i int) *big.Int {
			units.QuoRem(values.load(&x, i&v.mask), unit, &rest)
			sign := rest.Sign()
			if mode == "floor" && sign < 0 || mode == "ceil" && sign > 0 || mode == "round" && rest.Lsh(&rest, 1).CmpAbs(unit) >= 0 {
				units.Add(&units, step.SetInt64(int64(sign)))
			}
			return x.Mul(&units, restore)
		})
	}, e), nil
}

func roundFloats(place sql.Place, mode string, args []Expr) Expr {
	whole := math.Round
	switch mode {
	case "floor":
		whole = math.Floor
	case "ceil":
		whole = math.Ceil
	case "trunc":
		whole = math.Trunc
	}
	if len(args) == 1 {
		return mapFloats(place, args[0], whole)
	}
	if t := floatResult(args[0].Type()); t.ID() == arrow.FLOAT32 {
		return fallible(place, t, roundToDigits[float32](whole, mode == "round"), args...)
	}
	return fallible(place, float64Type, roundToDigits[float64](whole, mode == "round"), args...)
}

func roundToDigits[T float](whole func(float64) float64, toNearest bool) kernel {
	// Scaling may round a value that is just short of a half up to one. lost is
	// what it took away.
	units := func(scaled, lost float64) float64 {
		if toNearest && math.Abs(scaled-math.Trunc(scaled)) == 0.5 && lost != 0 && (lost < 0) != (scaled < 0) {
			return math.Trunc(scaled)
		}
		return whole(scaled)
	}
	return func(c *call) (arrow.Array, error) {
		a, b := c.in[0], c.in[1]
		values, digits, out := floatsOf(a, c.typ), column.ValuesOf[int64](b), make([]T, c.n)
		for i := range out {
			x, n := values(i&a.mask), int(max(-400, min(digits[i&b.mask], 400)))
			unit := math.Pow10(max(n, -n))
			scaled := x / unit
			if n >= 0 {
				scaled = float64(x * unit) // the conversion forbids fusing
			}
			switch {
			case !(math.Abs(scaled) < 1<<52): // it has no such digits
				out[i] = T(x)
			case n >= 0:
				out[i] = T(units(scaled, math.FMA(x, unit, -scaled)) / unit)
			case finite(unit):
				out[i] = T(units(scaled, math.FMA(-scaled, unit, x)) * unit)
				if !finite(out[i]) && c.live(i) {
					return c.overflow(i)
				}
			}
		}
		return c.result(arrow.GetBytes(out))
	}
}
