package expr

import (
	"encoding/binary"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// Decimals are computed in big.Ints that a kernel reuses from row to row.

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// small returns a little-endian two's complement number if it fits 64 bits.
func small(raw []byte) (v int64, ok bool) {
	if len(raw) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(raw))), true
	}
	v = int64(binary.LittleEndian.Uint64(raw))
	for i := 8; i < len(raw); i += 8 {
		if int64(binary.LittleEndian.Uint64(raw[i:])) != v>>63 {
			return 0, false
		}
	}
	return v, true
}

// exactNumbers reads integers or decimals, with a given number of digits after the point.
type exactNumbers struct {
	whole    func(int) int64
	unsigned bool
	raw      *column.ByteValues
	factor   *big.Int // nil for 1
	unscaled big.Int
}

func exactNumbersOf(a arrow.Array, scale int) *exactNumbers {
	e := &exactNumbers{unsigned: a.DataType().ID() == arrow.UINT64, raw: column.ByteValuesOf(a)}
	if class.Of(a.DataType()) != class.Decimal {
		e.whole = integersOf(a)
	}
	if shift := scale - scaleOf(a.DataType()); shift > 0 {
		e.factor = powerOfTen(shift)
	}
	return e
}

func (e *exactNumbers) load(z *big.Int, i int) *big.Int {
	if e.factor == nil {
		return e.loadUnscaled(z, i)
	}
	return z.Mul(e.loadUnscaled(&e.unscaled, i), e.factor)
}

func (e *exactNumbers) loadUnscaled(z *big.Int, i int) *big.Int {
	switch {
	case e.unsigned:
		return z.SetUint64(uint64(e.whole(i)))
	case e.whole != nil:
		return z.SetInt64(e.whole(i))
	}
	raw := e.raw.At(i)
	if v, ok := small(raw); ok {
		return z.SetInt64(v)
	}
	var room [32]byte
	digits := room[:copy(room[:], raw)]
	slices.Reverse(digits)
	if digits[0] < 0x80 {
		return z.SetBytes(digits)
	}
	return z.Not(z.SetBytes(invert(digits)))
}

// exactResult fills an integer or decimal array with what value returns for each
// live row. Nil means a division by zero. The number may be overwritten.
func exactResult(c *call, value func(i int) *big.Int) (arrow.Array, error) {
	width := column.Width(c.typ)
	var lowest, highest big.Int
	if d, ok := c.typ.(arrow.DecimalType); ok {
		lowest.Neg(highest.Sub(powerOfTen(int(d.GetPrecision())), big.NewInt(1)))
	} else {
		highest.SetUint64(^uint64(0) >> (64 - 8*width))
		if !arrow.IsUnsignedInteger(c.typ.ID()) {
			lowest.Not(highest.Rsh(&highest, 1))
		}
	}
	out := make([]byte, c.n*width)
	for i := range c.n {
		if !c.live(i) {
			continue
		}
		z, slot := value(i), out[i*width:(i+1)*width]
		switch {
		case z == nil:
			return c.divisionByZero(i)
		case z.Cmp(&highest) > 0 || z.Cmp(&lowest) < 0:
			return c.overflow(i)
		case width >= 8 && z.IsInt64():
			v := z.Int64()
			for at := 0; at < width; at, v = at+8, v>>63 {
				binary.LittleEndian.PutUint64(slot[at:], uint64(v))
			}
		case z.Sign() < 0:
			slices.Reverse(invert(z.Not(z).FillBytes(slot)))
		default:
			slices.Reverse(z.FillBytes(slot))
		}
	}
	return c.result(out)
}

// decimalArithmetic gets the common type of a and b.
func decimalArithmetic(place sql.Place, op string, a, b Expr, t arrow.DataType) (Expr, error) {
	whole, scale := digitsOf(t)
	scaleA, scaleB := scale, scale
	switch {
	case t == hugeInt:
	case op == "*":
		var wholeB int
		whole, scaleA = digitsOf(a.Type())
		wholeB, scaleB = digitsOf(b.Type())
		scale = scaleA + scaleB
		if max(scale, -scale) > maxDigits {
			return nil, place.Errorf("this product needs a scale of %d, and the limit is %d; round an operand, or CAST it to double", scale, maxDigits)
		}
		t = column.Decimal(whole+wholeB+scale, scale)
	case op != "%":
		t = column.Decimal(whole+scale+1, scale)
	}
	return fallible(place, t, func(c *call) (arrow.Array, error) {
		a, b := c.in[0], c.in[1]
		xs, ys := exactNumbersOf(a, scaleA), exactNumbersOf(b, scaleB)
		var x, y, z, rest big.Int
		return exactResult(c, func(i int) *big.Int {
			xs.load(&x, i&a.mask)
			ys.load(&y, i&b.mask)
			switch {
			case op == "+":
				return z.Add(&x, &y)
			case op == "-":
				return z.Sub(&x, &y)
			case op == "*":
				return z.Mul(&x, &y)
			case y.Sign() == 0:
				return nil
			}
			z.QuoRem(&x, &y, &rest)
			if op == "%" {
				return &rest
			}
			return &z
		})
	}, a, b), nil
}

// mapExactNumbers applies a function to the unscaled value of each integer, decimal or duration.
func mapExactNumbers(place sql.Place, e Expr, t arrow.DataType, f func(z, x *big.Int) *big.Int) Expr {
	return fallible(place, t, func(c *call) (arrow.Array, error) {
		v := c.in[0]
		values := exactNumbersOf(v, scaleOf(v.DataType()))
		var z big.Int
		return exactResult(c, func(i int) *big.Int { return f(&z, values.load(&z, i&v.mask)) })
	}, e)
}
