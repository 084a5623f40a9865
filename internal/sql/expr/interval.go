package expr

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/sql"
)

// span is a length of time. An interval without months is an ordinary duration,
// since every day has 24 hours in UTC; only months need a type of their own.
type span struct{ months, days, nanos int64 }

func (s span) String() string {
	return fmt.Sprintf("%d months %d days %v", s.months, s.days, time.Duration(s.nanos))
}

// compare takes a month as 30 days.
func (s span) compare(t span) int {
	daysS, restS := text.FloorDiv(s.nanos, nanosPerDay)
	daysT, restT := text.FloorDiv(t.nanos, nanosPerDay)
	return cmp.Or(cmp.Compare(30*s.months+s.days+daysS, 30*t.months+t.days+daysT), cmp.Compare(restS, restT))
}

func (s span) fits() bool {
	return s.months == int64(int32(s.months)) && s.days == int64(int32(s.days))
}

func (s span) value() arrow.MonthDayNanoInterval {
	return arrow.MonthDayNanoInterval{Months: int32(s.months), Days: int32(s.days), Nanoseconds: s.nanos}
}

// spansOf reads durations or intervals, with less than a day in nanos.
func spansOf(a arrow.Array) func(int) span {
	if values, ok := a.(*array.MonthDayNanoInterval); ok {
		return func(i int) span {
			v := values.Value(i)
			return span{int64(v.Months), int64(v.Days) + v.Nanoseconds/nanosPerDay, v.Nanoseconds % nanosPerDay}
		}
	}
	ticks, tick := column.ValuesOf[int64](a), column.Tick(a.DataType())
	perDay := nanosPerDay / tick
	return func(i int) span { return span{0, ticks[i] / perDay, ticks[i] % perDay * tick} }
}

// spanKernel makes intervals from a function that is prepared for each batch.
func spanKernel(prepare func(*call) func(int) span) kernel {
	return func(c *call) (arrow.Array, error) {
		value, out := prepare(c), make([]arrow.MonthDayNanoInterval, c.n)
		for i := range out {
			if !c.live(i) {
				continue
			}
			s := value(i)
			if !s.fits() {
				return c.overflow(i)
			}
			out[i] = s.value()
		}
		return c.result(arrow.GetBytes(out))
	}
}

func addSpans(place sql.Place, sign int64, a, b Expr) Expr {
	return fallible(place, intervalType, spanKernel(func(c *call) func(int) span {
		xs, ys := spansOf(c.in[0].Array), spansOf(c.in[1].Array)
		return func(i int) span {
			x, y := xs(i&c.in[0].mask), ys(i&c.in[1].mask)
			return span{x.months + sign*y.months, x.days + sign*y.days, x.nanos + sign*y.nanos}
		}
	}), a, b)
}

// scaleSpan multiplies an interval by an int64.
func scaleSpan(place sql.Place, e, factor Expr) Expr {
	return fallible(place, intervalType, spanKernel(func(c *call) func(int) span {
		spans, factors := spansOf(c.in[0].Array), column.ValuesOf[int64](c.in[1])
		return func(i int) span {
			s, by := spans(i&c.in[0].mask), factors[i&c.in[1].mask]
			months, okMonths := multiply(s.months, by)
			days, okDays := multiply(s.days, by)
			nanos, okNanos := multiply(s.nanos, by)
			if !okMonths || !okDays || !okNanos {
				return span{months: math.MaxInt64}
			}
			return span{months, days, nanos}
		}
	}), e, factor)
}

// unitNamed returns the length of a unit of time, in months or else in nanoseconds.
func unitNamed(name string) (months, nanos int64) {
	if len(name) > 2 {
		name = strings.TrimSuffix(name, "s")
	}
	switch name {
	case "year", "yr", "y":
		return 12, 0
	case "quarter":
		return 3, 0
	case "month", "mon":
		return 1, 0
	case "week", "w":
		return 0, 7 * nanosPerDay
	case "day", "d":
		return 0, nanosPerDay
	case "hour", "hr", "h":
		return 0, int64(time.Hour)
	case "minute", "min", "m":
		return 0, int64(time.Minute)
	case "second", "sec", "s":
		return 0, int64(time.Second)
	case "millisecond", "ms":
		return 0, int64(time.Millisecond)
	case "microsecond", "us":
		return 0, int64(time.Microsecond)
	case "nanosecond", "ns":
		return 0, 1
	}
	return 0, 0
}

// intervalLiteral reads terms such as "1 year -2.5 days 03:04:05", or returns nil.
func intervalLiteral(s string) *constant {
	const longest = 200
	s = strings.ToLower(strings.TrimSpace(s))
	if s == "" || len(s) > longest {
		return nil
	}
	take := func(set string) string {
		rest := strings.TrimLeft(s, set)
		taken := s[:len(s)-len(rest)]
		s = strings.TrimLeft(rest, " ,")
		return taken
	}
	var months, nanos big.Rat
	addTo := func(sum *big.Rat, quantity string, unit int64) bool {
		q, ok := new(big.Rat).SetString(quantity)
		if ok {
			sum.Add(sum, q.Mul(q, big.NewRat(unit, 1)))
		}
		return ok
	}
	for s != "" {
		quantity := take("+-0123456789.:")
		if parts := strings.Split(quantity, ":"); len(parts) == 2 || len(parts) == 3 {
			sign := int64(1 - 2*rank(quantity[0] == '-'))
			parts[0] = strings.TrimPrefix(parts[0], "-")
			for k, unit := range []time.Duration{time.Hour, time.Minute, time.Second}[:len(parts)] {
				if strings.Contains(parts[k], "-") || !addTo(&nanos, parts[k], sign*int64(unit)) {
					return nil
				}
			}
			continue
		}
		m, n := unitNamed(take("abcdefghijklmnopqrstuvwxyz"))
		if m+n == 0 || !addTo(&months, quantity, m) || !addTo(&nanos, quantity, n) {
			return nil
		}
	}
	if !months.IsInt() || !nanos.IsInt() {
		return nil
	}
	return spanConstant(months.Num(), nanos.Num())
}

func spanConstant(months, nanos *big.Int) *constant {
	if months.Sign() == 0 {
		for unit := arrow.Microsecond; unit <= arrow.Nanosecond; unit++ {
			ticks, rest := new(big.Int).QuoRem(nanos, big.NewInt(int64(unit.Multiplier())), new(big.Int))
			if rest.Sign() == 0 && ticks.IsInt64() {
				return constantOf(&arrow.DurationType{Unit: unit}, ticks.Int64())
			}
		}
		return nil
	}
	days, rest := new(big.Int).QuoRem(nanos, big.NewInt(nanosPerDay), new(big.Int))
	s := span{months.Int64(), days.Int64(), rest.Int64()}
	if !months.IsInt64() || !days.IsInt64() || !s.fits() {
		return nil
	}
	return newConstant(column.New(intervalType, 1, nil, arrow.GetBytes([]arrow.MonthDayNanoInterval{s.value()})))
}
