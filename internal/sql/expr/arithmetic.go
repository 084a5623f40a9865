package expr

import (
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

func arithmetic(place sql.Place, op string, a, b Expr) (Expr, error) {
	x, y := class.Of(a.Type()), class.Of(b.Type())
	switch {
	case x == class.Null || y == class.Null:
		return nullFrom(arrow.Null, a, b), nil
	case !x.IsNumeric() || !y.IsNumeric():
		if e := temporalArithmetic(place, op, a, b); e != nil {
			return e, nil
		}
		next := "CAST the operands to numbers, dates or intervals"
		if op == "+" && x == class.Text && y == class.Text {
			next = "join text with ||"
		}
		return nil, place.Errorf("there is no %s %s %s; %s", a.Type(), op, b.Type(), next)
	}
	a, b, err := adaptLiterals(place, a, b)
	if err != nil {
		return nil, err
	}
	t := common(a.Type(), b.Type())
	switch {
	case t.ID() == arrow.FLOAT16 || t.ID() == arrow.FLOAT32:
		return fallible(place, float32Type, floatKernel[float32](op), coerce(place, a, float32Type), coerce(place, b, float32Type)), nil
	case t.ID() == arrow.FLOAT64 || op == "/" || op == "//" && !isInteger(t):
		return fallible(place, float64Type, floatKernel[float64](op), coerce(place, a, float64Type), coerce(place, b, float64Type)), nil
	case class.Of(t) == class.Decimal:
		return decimalArithmetic(place, op, a, b, t)
	case !arrow.TypeEqual(t, a.Type()) && !arrow.TypeEqual(t, b.Type()):
		t = int64Type // signed beside unsigned
	}
	return integerArithmetic(place, op, t, coerce(place, a, t), coerce(place, b, t)), nil
}

// integerArithmetic is for operands that are stored as t is.
func integerArithmetic(place sql.Place, op string, t arrow.DataType, a, b Expr) Expr {
	return fallible(place, t, integerKernels[storageOf(t)](op), a, b)
}

var integerKernels = map[arrow.Type]func(op string) kernel{
	arrow.INT8:   integerKernel[int8],
	arrow.INT16:  integerKernel[int16],
	arrow.INT32:  integerKernel[int32],
	arrow.INT64:  integerKernel[int64],
	arrow.UINT8:  integerKernel[uint8],
	arrow.UINT16: integerKernel[uint16],
	arrow.UINT32: integerKernel[uint32],
	arrow.UINT64: integerKernel[uint64],
}

func add[T integer](x, y T) (_ T, ok bool)      { return x + y, (x+y < x) == (y < 0) }
func subtract[T integer](x, y T) (_ T, ok bool) { return x - y, (x-y > x) == (y < 0) }

// multiply checks signs too, because the least integer divided by -1 is itself.
func multiply[T integer](x, y T) (_ T, ok bool) {
	z := x * y
	return z, x == 0 || z/x == y && (x > 0 || y >= 0 || z > 0)
}

func integerKernel[T integer](op string) kernel {
	return func(c *call) (arrow.Array, error) {
		a, b := c.in[0], c.in[1]
		xs, ys, out := column.ValuesOf[T](a), column.ValuesOf[T](b), make([]T, c.n)
		var ok bool
		switch op {
		case "+":
			for i := range out {
				out[i], ok = add(xs[i&a.mask], ys[i&b.mask])
				if !ok && c.live(i) {
					return c.overflow(i)
				}
			}
		case "-":
			for i := range out {
				out[i], ok = subtract(xs[i&a.mask], ys[i&b.mask])
				if !ok && c.live(i) {
					return c.overflow(i)
				}
			}
		case "*":
			for i := range out {
				out[i], ok = multiply(xs[i&a.mask], ys[i&b.mask])
				if !ok && c.live(i) {
					return c.overflow(i)
				}
			}
		default:
			remainder := op == "%"
			for i := range out {
				switch x, y := xs[i&a.mask], ys[i&b.mask]; {
				case !c.live(i):
				case y == 0:
					return c.divisionByZero(i)
				case remainder:
					out[i] = x % y
				default:
					out[i] = x / y
					if x < 0 && y < 0 && out[i] < 0 {
						return c.overflow(i)
					}
				}
			}
		}
		return c.result(arrow.GetBytes(out))
	}
}

func finite[T float](v T) bool { return math.Abs(float64(v)) <= math.MaxFloat64 }

func floatKernel[T float](op string) kernel {
	symbol := op[0]
	return func(c *call) (arrow.Array, error) {
		a, b := c.in[0], c.in[1]
		xs, ys, out := column.ValuesOf[T](a), column.ValuesOf[T](b), make([]T, c.n)
		for i := range out {
			x, y := xs[i&a.mask], ys[i&b.mask]
			switch symbol {
			case '+':
				out[i] = x + y
			case '-':
				out[i] = x - y
			case '*':
				out[i] = x * y
			case '/':
				out[i] = x / y
			default:
				out[i] = T(math.Mod(float64(x), float64(y)))
			}
			switch {
			case finite(out[i]) || !c.live(i):
			case y == 0 && (symbol == '/' || symbol == '%'):
				return c.divisionByZero(i)
			case finite(x) && finite(y):
				return c.overflow(i)
			}
		}
		return c.result(arrow.GetBytes(out))
	}
}

func negate(place sql.Place, e Expr) (Expr, error) {
	switch t := e.Type(); class.Of(t) {
	case class.Null:
		return e, nil
	case class.Float:
		return mapFloats(place, e, func(v float64) float64 { return -v }), nil
	case class.Integer, class.Decimal, class.Duration:
		return mapExactNumbers(place, e, t, (*big.Int).Neg), nil
	case class.Interval:
		return scaleSpan(place, e, constantOf(int64Type, int64(-1))), nil
	default:
		return nil, place.Errorf("a value of type %s has no negative; CAST it to a number", t)
	}
}
