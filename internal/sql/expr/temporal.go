package expr

import (
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/sql"
)

// temporalArithmetic returns nil if the operator is not for these types.
func temporalArithmetic(place sql.Place, op string, a, b Expr) Expr {
	x, y := class.Of(a.Type()), class.Of(b.Type())
	if op == "+" && (y == class.Instant || y == class.Time && x != class.Instant) || op == "*" && y.IsSpan() {
		a, b, x, y = b, a, y, x
	}
	as := func(e Expr, t arrow.DataType) Expr { return coerce(place, e, t) }
	unit := max(arrow.Microsecond, unitOf(a.Type()), unitOf(b.Type()))
	length, stamp := &arrow.DurationType{Unit: unit}, timestamp(unit, zoneOf(a.Type()))
	clock := &arrow.Time64Type{Unit: unit}
	sum, sign := op == "+" || op == "-", int64(1-2*rank(op == "-"))
	switch {
	case sum && isDate(a.Type()) && y == class.Integer:
		return integerArithmetic(place, op, dateType, as(a, dateType), as(b, int32Type))
	case op == "-" && isDate(a.Type()) && isDate(b.Type()):
		return as(integerArithmetic(place, op, int32Type, as(a, dateType), as(b, dateType)), int64Type)
	case op == "-" && x == class.Instant && y == class.Instant:
		return integerArithmetic(place, op, length, as(a, stamp), as(b, stamp))
	case op == "-" && x == class.Time && y == class.Time:
		return integerArithmetic(place, op, length, as(a, clock), as(b, clock))
	case op == "+" && isDate(a.Type()) && y == class.Time:
		return integerArithmetic(place, op, stamp, as(a, stamp), as(b, clock))
	case sum && x == class.Instant && y == class.Duration:
		return integerArithmetic(place, op, stamp, as(a, stamp), as(b, length))
	case sum && x == class.Instant && y == class.Interval:
		return fallible(place, stamp, shiftInstants(sign), as(a, stamp), b)
	case sum && x == class.Time && y.IsSpan():
		return fallible(place, clock, shiftTimes(sign), as(a, clock), b)
	case sum && x == class.Duration && y == class.Duration:
		return integerArithmetic(place, op, length, as(a, length), as(b, length))
	case sum && x.IsSpan() && y.IsSpan():
		return addSpans(place, sign, a, b)
	case (op == "*" || op == "/") && x == class.Duration && y == class.Integer:
		return integerArithmetic(place, op, length, as(a, length), as(b, int64Type))
	case op == "*" && x == class.Interval && y == class.Integer:
		return scaleSpan(place, a, as(b, int64Type))
	}
	return nil
}

// The calendar repeats every 400 years, which brings any date within the range
// of package time.
const (
	daysPerCycle   = 146097
	monthsPerCycle = 4800
	secondsPerDay  = 86400
)

// monthOf returns the month of a day, counted like it from January 1970, and
// the days since that month began.
func monthOf(days int64) (month, elapsed int64) {
	cycles, rest := text.FloorDiv(days, daysPerCycle)
	y, m, d := time.Unix(rest*secondsPerDay, 0).UTC().Date()
	return cycles*monthsPerCycle + int64(12*(y-1970)+int(m)-1), int64(d - 1)
}

func firstDayOf(month int64) int64 {
	cycles, rest := text.FloorDiv(month, monthsPerCycle)
	return cycles*daysPerCycle + time.Date(1970, time.Month(rest+1), 1, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay
}

// ticksAt returns days*perDay + rest, which may fit although the product does not.
func ticksAt(days, perDay, rest int64) (int64, bool) {
	carry, rest := text.FloorDiv(rest, perDay)
	days += carry
	if days < 0 {
		days, rest = days+1, rest-perDay
	}
	start, fits := multiply(days, perDay)
	ticks, ok := add(start, rest)
	return ticks, fits && ok
}

const tooFine = "would lose digits"

// shiftInstants adds months first, and keeps the day within the new month.
func shiftInstants(sign int64) kernel {
	return func(c *call) (arrow.Array, error) {
		a, b, tick := c.in[0], c.in[1], column.Tick(c.typ)
		ticks, spans, out := column.ValuesOf[int64](a), spansOf(b.Array), make([]int64, c.n)
		for i := range out {
			if !c.live(i) {
				continue
			}
			s := spans(i & b.mask)
			if s.nanos%tick != 0 {
				return c.fail(i, tooFine, "CAST the timestamp to timestamp_ns")
			}
			days, rest := text.FloorDiv(ticks[i&a.mask], nanosPerDay/tick)
			month, elapsed := monthOf(days)
			month += sign * s.months
			days = min(firstDayOf(month)+elapsed, firstDayOf(month+1)-1) + sign*s.days
			var ok bool
			out[i], ok = ticksAt(days, nanosPerDay/tick, rest+sign*s.nanos/tick)
			if !ok {
				return c.overflow(i)
			}
		}
		return c.result(arrow.GetBytes(out))
	}
}

// shiftTimes wraps around midnight.
func shiftTimes(sign int64) kernel {
	return func(c *call) (arrow.Array, error) {
		a, b, tick := c.in[0], c.in[1], column.Tick(c.typ)
		ticks, spans, out := column.ValuesOf[int64](a), spansOf(b.Array), make([]int64, c.n)
		for i := range out {
			nanos := spans(i & b.mask).nanos
			if nanos%tick != 0 && c.live(i) {
				return c.fail(i, tooFine, "CAST the time to time_ns")
			}
			_, out[i] = text.FloorDiv(ticks[i&a.mask]+sign*nanos/tick, nanosPerDay/tick)
		}
		return c.result(arrow.GetBytes(out))
	}
}

// truncateInstants is date_trunc. A week begins on Monday.
func truncateInstants(place sql.Place, name, e Expr) (Expr, error) {
	var months, nanos int64
	if c, ok := name.(*constant); ok && !c.isNull() {
		months, nanos = unitNamed(strings.ToLower(string(column.ByteValuesOf(c.value).At(0))))
	}
	if months+nanos == 0 {
		return nil, place.Errorf("date_trunc needs a constant unit first, such as 'month', 'day' or 'second'")
	}
	t := timestamp(max(arrow.Microsecond, unitOf(e.Type())), zoneOf(e.Type()))
	perDay, step := nanosPerDay/column.Tick(t), max(nanos/column.Tick(t), 1)
	return fallible(place, t, func(c *call) (arrow.Array, error) {
		v := c.in[0]
		ticks, out := column.ValuesOf[int64](v), make([]int64, c.n)
		for i := range out {
			days, rest := text.FloorDiv(ticks[i&v.mask], perDay)
			rest -= rest % step
			switch {
			case months > 0:
				month, _ := monthOf(days)
				periods, _ := text.FloorDiv(month, months)
				days, rest = firstDayOf(periods*months), 0
			case nanos > nanosPerDay:
				_, weekday := text.FloorDiv(days+3, 7) // day 0 was a Thursday
				days -= weekday
			}
			var ok bool
			out[i], ok = ticksAt(days, perDay, rest)
			if !ok && c.live(i) {
				return c.overflow(i)
			}
		}
		return c.result(arrow.GetBytes(out))
	}, coerce(place, e, t)), nil
}

func (b *binder) today() Expr {
	days, _ := text.FloorDiv(b.scope.Now.Unix(), secondsPerDay)
	return constantOf(dateType, int32(days))
}
