package schema

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// ALTER TABLE can change a column's type without touching a file. Paimon's Java library then
// converts each old value as it reads it, by rules of its own: integers wrap around, texts
// are cut or padded, and decimals are rounded. This file and converttext.go give the same
// results. They refuse what depends on the JVM, such as its time zone, and what Java fails on.

// family is a set of types that convert alike.
type family uint8

const (
	nested family = iota
	booleans
	integers
	floats
	decimals
	texts
	binaries
	dates
	times
	timestamps
	instants // timestamps with a local time zone
)

func familyOf(t *Type) family {
	if t.Arrow == nil {
		return nested
	}
	switch id := t.Arrow.ID(); {
	case arrow.IsInteger(id):
		return integers
	case arrow.IsFloating(id):
		return floats
	case id == arrow.TIMESTAMP && t.Arrow.(*arrow.TimestampType).TimeZone != "":
		return instants
	default:
		return otherFamilies[id]
	}
}

var otherFamilies = map[arrow.Type]family{
	arrow.BOOL: booleans, arrow.DECIMAL128: decimals, arrow.STRING: texts, arrow.BINARY: binaries,
	arrow.DATE32: dates, arrow.TIME32: times, arrow.TIMESTAMP: timestamps,
}

// sources lists, for each family, those that convert to it.
var sources = map[family][]family{
	booleans:   {integers, texts},
	integers:   {booleans, integers, floats, decimals, texts, timestamps, instants},
	floats:     {booleans, integers, floats, decimals, texts},
	decimals:   {booleans, integers, floats, decimals, texts},
	texts:      {booleans, integers, floats, decimals, texts, binaries, dates, times, timestamps},
	binaries:   {texts, binaries},
	dates:      {texts, timestamps},
	times:      {texts, timestamps},
	timestamps: {integers, texts, dates, times, timestamps},
	instants:   {instants},
}

// KeepsValues says whether each value of the type was is read unchanged as one of now. It does
// not look at children.
func KeepsValues(was, now *Type) bool {
	if was.Arrow == nil || now.Arrow == nil || was.Arrow.ID() != now.Arrow.ID() {
		return familyOf(was) == familyOf(now) && (familyOf(was) == integers || familyOf(was) == floats) &&
			column.Width(was.Arrow) < column.Width(now.Arrow)
	}
	switch familyOf(now) {
	case texts, binaries:
		if now.padded() {
			return was.padded() && was.Length == now.Length
		}
		return now.Length == 0 || was.Length > 0 && was.Length <= now.Length
	case decimals:
		from, to := was.Arrow.(*arrow.Decimal128Type), now.Arrow.(*arrow.Decimal128Type)
		return from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	case timestamps, instants:
		return familyOf(was) == familyOf(now) && was.Precision <= now.Precision
	}
	return true
}

func (t *Type) padded() bool { return t.Name == "CHAR" || t.Name == "BINARY" }

func errChange(was, now *Type, why string) error {
	return fault.Unsupported("its type changed from %s to %s, %s; compact or overwrite the table with Paimon", was.Text, now.Text, why)
}

// checkChange refuses a change of type whatever the values are.
func checkChange(was, now *Type) error {
	from, to := familyOf(was), familyOf(now)
	follows := slices.Contains(sources[to], from)
	switch {
	case !follows && (from == instants || to == instants):
		return errChange(was, now, "which Paimon converts by the time zone of the JVM")
	case to == texts && from >= dates:
		follows = follows && (now.Length == 0 || now.Length == math.MaxInt32)
	case to == integers && from >= timestamps:
		follows = column.Width(now.Arrow) >= 4
	case to == timestamps && from == integers:
		follows = column.Width(was.Arrow) >= 4
	}
	if !follows {
		return errChange(was, now, "which graft does not follow")
	}
	return nil
}

// scalar is one value on its way from a type to another. Its family says which part is set.
type scalar struct {
	// whole is a boolean, an integer, the days of a date, or the milliseconds of a time or a timestamp.
	whole int64
	// nanos are those of a timestamp's millisecond.
	nanos    int64
	float    float64
	unscaled big.Int
	bytes    []byte
}

const millisPerDay = 24 * 60 * 60 * 1000

// millisPerUnit is for the families whose number counts from 1970. An integer counts seconds.
var millisPerUnit = [...]int64{integers: 1000, dates: millisPerDay, times: 1}

var (
	errRange = errors.New("is out of range")
	errJVM   = errors.New("has other digits in one JVM than in another")
	errText  = errors.New("is not spelled as graft needs")
)

// converter converts the values of one array.
type converter struct {
	was, now *Type
	from, to family
	scalar
	// text is the result, if that is a text.
	text []byte
}

// convert returns scalar values of the type was as values of the type now.
func convert(stored arrow.Array, was, now *Type) (arrow.Array, error) {
	if err := checkChange(was, now); err != nil {
		return nil, err
	}
	a, err := fitStored(stored, was)
	if err != nil {
		return nil, err
	}
	c := &converter{was: was, now: now, from: familyOf(was), to: familyOf(now)}
	width := column.Width(now.Arrow)
	if c.to == booleans {
		width = 1
	}
	values := make([]byte, 0, a.Len()*max(width, 0))
	offsets := []int32{0}
	for i := range a.Len() {
		if a.IsNull(i) {
			values = append(values, make([]byte, max(width, 0))...)
		} else {
			c.load(a, i)
			values, err = c.appendValue(values)
		}
		if err != nil {
			return nil, errChange(was, now, fmt.Sprintf("and the old value %s %v", cast.Text(a, i), err))
		}
		if c.to == texts || c.to == binaries {
			if len(values) > math.MaxInt32 {
				return nil, column.ErrTooLarge
			}
			offsets = append(offsets, int32(len(values)))
		}
	}
	switch c.to {
	case texts, binaries:
		return column.New(now.Arrow, a.Len(), column.Validity(a), arrow.GetBytes(offsets), values), nil
	case booleans:
		values = column.AppendBits(nil, values)
	}
	return column.New(now.Arrow, a.Len(), column.Validity(a), values), nil
}

func (c *converter) load(a arrow.Array, i int) {
	switch a := a.(type) {
	case *array.Boolean:
		c.whole = 0
		if a.Value(i) {
			c.whole = 1
		}
	case *array.Int8:
		c.whole = int64(a.Value(i))
	case *array.Int16:
		c.whole = int64(a.Value(i))
	case *array.Int32:
		c.whole = int64(a.Value(i))
	case *array.Int64:
		c.whole = a.Value(i)
	case *array.Date32:
		c.whole = int64(a.Value(i))
	case *array.Time32:
		c.whole = int64(a.Value(i))
	case *array.Float32:
		c.float = float64(a.Value(i))
	case *array.Float64:
		c.float = a.Value(i)
	case *array.Decimal128:
		c.unscaled.Set(a.Value(i).BigInt())
	case *array.Timestamp:
		instant := a.Value(i).ToTime(a.DataType().(*arrow.TimestampType).Unit)
		c.whole = instant.UnixMilli()
		c.nanos = int64(instant.Nanosecond() % 1e6)
	default:
		offsets := column.Offsets[int32](a.Data())
		c.bytes = column.Bytes(a.Data())[offsets[i]:offsets[i+1]]
	}
}

// appendValue appends the loaded value as an array of the new type holds it.
func (c *converter) appendValue(dst []byte) (_ []byte, err error) {
	var word int64
	switch c.to {
	case texts:
		return c.appendText(dst)
	case binaries:
		return appendBinary(dst, c.bytes, c.now), nil
	case decimals:
		n, err := c.toDecimal()
		return appendWord(appendWord(dst, int64(n.LowBits()), 8), n.HighBits(), 8), err
	case booleans:
		word, err = c.toBoolean()
		return append(dst, byte(word)), err
	case floats:
		word, err = c.toFloatBits()
	case integers:
		word, err = c.toInteger()
	case dates, times:
		word, err = c.toDateOrTime()
	default:
		word, err = c.toTimestamp()
	}
	return appendWord(dst, word, column.Width(c.now.Arrow)), err
}

// appendWord appends the low bytes of a number, which is how Java narrows an integer.
func appendWord(dst []byte, word int64, width int) []byte {
	for i := range width {
		dst = append(dst, byte(word>>(8*i)))
	}
	return dst
}

func (c *converter) toBoolean() (int64, error) {
	if c.from == texts {
		return parseBoolean(string(c.bytes))
	}
	return int64(min(uint64(c.whole), 1)), nil
}

func scaleOf(t *Type) int { return int(t.Arrow.(*arrow.Decimal128Type).Scale) }

// powersOfTen are those that the scale or the precision of a decimal can need.
var powersOfTen = func() (powers [39]*big.Int) {
	for n := range powers {
		powers[n] = decimal128.GetScaleMultiplier(n).BigInt()
	}
	return powers
}()

// powerOfTen returns a number that the caller must not change.
func powerOfTen(n int) *big.Int {
	if n < len(powersOfTen) {
		return powersOfTen[n]
	}
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

func (c *converter) toInteger() (int64, error) {
	width := column.Width(c.now.Arrow)
	switch c.from {
	case floats:
		// A float stops at the ends of an int or a long, and only then is it narrowed.
		limit := int64(math.MaxInt32)
		if width == 8 {
			limit = math.MaxInt64
		}
		switch {
		case math.IsNaN(c.float):
			return 0, nil
		case c.float >= float64(limit):
			return limit, nil
		case c.float <= float64(-limit-1):
			return -limit - 1, nil
		}
		return int64(c.float), nil
	case decimals:
		whole := c.unscaled.Quo(&c.unscaled, powerOfTen(scaleOf(c.was)))
		return int64(decimal128.FromBigInt(whole).LowBits()), nil
	case texts:
		return parseInteger(string(c.bytes), 8*width)
	case timestamps, instants:
		return roundDown(c.whole, 1000) / 1000, nil
	}
	return c.whole, nil
}

func (c *converter) toFloatBits() (_ int64, err error) {
	single := c.now.Arrow.ID() == arrow.FLOAT32
	switch c.from {
	case booleans, integers:
		c.float = float64(c.whole)
		if single { // which must round only once
			c.float = float64(float32(c.whole))
		}
	case decimals:
		if c.was.Arrow.(*arrow.Decimal128Type).Precision <= 18 { // Paimon divides two doubles
			c.float = float64(c.unscaled.Int64()) / math.Pow10(scaleOf(c.was))
		} else {
			c.float, _ = new(big.Rat).SetFrac(&c.unscaled, powerOfTen(scaleOf(c.was))).Float64()
		}
	case texts:
		c.float, err = parseFloat(string(c.bytes), 8*column.Width(c.now.Arrow))
	}
	if single {
		return int64(math.Float32bits(float32(c.float))), err
	}
	return int64(math.Float64bits(c.float)), err
}

// toDecimal rounds half away from zero.
func (c *converter) toDecimal() (_ decimal128.Num, err error) {
	var scale int
	switch c.from {
	case booleans, integers:
		c.unscaled.SetInt64(c.whole)
	case decimals:
		scale = scaleOf(c.was)
	case floats:
		c.text, err = appendFloat(c.text[:0], c.float, 64)
		if err == nil {
			scale, err = parseDecimal(&c.unscaled, string(c.text))
		}
	case texts:
		scale, err = parseDecimal(&c.unscaled, string(c.bytes))
	}
	if err != nil {
		return decimal128.Num{}, err
	}
	n := &c.unscaled
	if more := scaleOf(c.now) - scale; more >= 0 {
		n.Mul(n, powerOfTen(more))
	} else {
		unit := powerOfTen(-more)
		half := new(big.Int).Quo(unit, big.NewInt(2))
		if n.Sign() < 0 {
			half.Neg(half)
		}
		n.Quo(n.Add(n, half), unit)
	}
	if n.CmpAbs(powerOfTen(int(c.now.Arrow.(*arrow.Decimal128Type).Precision))) >= 0 {
		return decimal128.Num{}, errRange
	}
	return decimal128.FromBigInt(n), nil
}

func (c *converter) toDateOrTime() (int64, error) {
	if c.from == texts {
		if err := c.parseMoment(); err != nil {
			return 0, err
		}
	}
	midnight := roundDown(c.whole, millisPerDay)
	if c.to == times {
		return c.whole - midnight, nil
	}
	return midnight / millisPerDay, nil
}

// roundDown returns the greatest multiple of step that is not above n.
func roundDown(n, step int64) int64 { return n - (n%step+step)%step }

func (c *converter) toTimestamp() (int64, error) {
	// step is the nanoseconds of the last digit that the new type has.
	step := int64(math.Pow10(9 - c.now.Precision))
	switch c.from {
	case integers, dates, times:
		factor := millisPerUnit[c.from]
		if c.whole > math.MaxInt64/factor || c.whole < math.MinInt64/factor {
			return 0, errRange
		}
		c.whole *= factor
		c.nanos = 0
	case texts:
		if err := c.parseMoment(); err != nil {
			return 0, err
		}
		fallthrough
	default:
		c.whole = roundDown(c.whole, max(step/1e6, 1))
		c.nanos = roundDown(c.nanos, step)
	}
	unit := int64(c.now.Arrow.(*arrow.TimestampType).Unit.Multiplier())
	if unit > 1e6 {
		if c.whole%1000 != 0 {
			return 0, errors.New("has more digits than the new type")
		}
		return c.whole / 1000, nil
	}
	perMilli := 1e6 / unit
	if c.whole >= math.MaxInt64/perMilli || c.whole < math.MinInt64/perMilli {
		return 0, errRange
	}
	return c.whole*perMilli + c.nanos/unit, nil
}
