package text

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	secondsPerDay  = 86400
	nanosPerSecond = 1_000_000_000
)

var (
	errDate     = errors.New("is not a date such as 2025-03-04 or 2025-03-04 15:30:00")
	errBare     = errors.New("is a bare number, which has no unit or epoch; write it as 2025-03-04 or 2025-03-04 15:30:00")
	errTime     = errors.New("is not a time of day such as 15:30:00")
	errDuration = errors.New("is not a duration such as 90s, 1h30m or 01:30:00")
	errOrder    = errors.New("may be day/month or month/day; write it as year-month-day")
	errCentury  = errors.New("does not have a four-digit year")
)

// ErrOrder is the reason for refusing a date such as 03/04/2025 in HumanWritten text,
// when the order of day and month is not known.
var ErrOrder = errors.New("may be day/month or month/day")

// moment is a point in time or a length of time. nanos is never negative.
type moment struct {
	seconds, nanos int64
	hasClock       bool
	hasZone        bool
}

// in counts m in a unit.
func (m moment) in(unit arrow.TimeUnit) (int64, error) {
	// A case for each unit, since dividing by a constant is several times as fast.
	var perSecond, ticks, lost int64
	switch unit {
	case arrow.Second:
		perSecond, ticks, lost = 1, 0, m.nanos
	case arrow.Millisecond:
		perSecond, ticks, lost = 1e3, m.nanos/1e6, m.nanos%1e6
	case arrow.Microsecond:
		perSecond, ticks, lost = 1e6, m.nanos/1e3, m.nanos%1e3
	default:
		perSecond, ticks = nanosPerSecond, m.nanos
	}
	if lost != 0 {
		return 0, ErrDigit
	}
	const alwaysFit = math.MaxInt64 / nanosPerSecond
	seconds := m.seconds
	if seconds > -alwaysFit && seconds < alwaysFit {
		return seconds*perSecond + ticks, nil
	}
	if seconds < 0 && ticks > 0 {
		seconds, ticks = seconds+1, ticks-perSecond
	}
	whole := seconds * perSecond
	if whole/perSecond != seconds || (whole+ticks < whole) != (ticks < 0) {
		return 0, ErrRange
	}
	return whole + ticks, nil
}

// cursor reads the parts of a date or time from left to right.
type cursor []byte

func (c *cursor) take(b byte) bool {
	if len(*c) == 0 || (*c)[0] != b {
		return false
	}
	*c = (*c)[1:]
	return true
}

// number returns a run of digits and its length, which is 0 if it is too long.
func (c *cursor) number() (value int64, length int) {
	digits, rest := digitRun(*c)
	if len(digits) > 18 {
		return 0, 0
	}
	for _, d := range digits {
		value = value*10 + int64(d-'0')
	}
	*c = rest
	return value, len(digits)
}

func (c *cursor) word() []byte {
	i := 0
	for i < len(*c) && isLetter((*c)[i]) {
		i++
	}
	word := (*c)[:i]
	*c = (*c)[i:]
	return word
}

func (c *cursor) skip(set string) {
	if len(*c) > 0 {
		*c = bytes.TrimLeft(*c, set)
	}
}

// fraction reads the digits after a decimal mark as nanoseconds.
func (c *cursor) fraction() (nanos int64, err error) {
	if len(*c) < 2 || ((*c)[0] != '.' && (*c)[0] != ',') || !isDigit((*c)[1]) {
		return 0, nil
	}
	var digits []byte
	digits, *c = digitRun((*c)[1:])
	weight := int64(nanosPerSecond)
	for _, d := range digits {
		weight /= 10
		if weight == 0 && d != '0' {
			return 0, ErrDigit
		}
		nanos += weight * int64(d-'0')
	}
	return nanos, nil
}

func abbreviates(word []byte, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && isWord(word, name[:len(word)])
}

func monthNamed(word []byte) int64 {
	for m := time.January; m <= time.December; m++ {
		if abbreviates(word, m.String()) {
			return int64(m)
		}
	}
	return 0
}

func (c *cursor) skipWeekday() {
	rest := *c
	word := rest.word()
	for d := time.Sunday; len(word) > 0 && d <= time.Saturday; d++ {
		if abbreviates(word, d.String()) {
			rest.skip(", ")
			*c = rest
		}
	}
}

// datePart is a number of some length or, with length 0, a month's name.
type datePart struct {
	value  int64
	length int
}

func (c *cursor) dateParts() (parts [3]datePart, ok bool) {
	for i := range parts {
		if i > 0 && !c.take('-') {
			c.skip("/., ")
		}
		p := &parts[i]
		p.value, p.length = c.number()
		if p.length == 0 {
			p.value = monthNamed(c.word())
			if p.value == 0 || i == 2 {
				return parts, false
			}
		} else if i < 2 && len(*c) > 2 && isWord((*c)[:2], "st", "nd", "rd", "th") {
			*c = (*c)[2:]
		}
	}
	return parts, true
}

// date reads a calendar date as days since 1970.
func (st Style) date(c *cursor) (int64, error) {
	if s := *c; len(s) >= 10 && s[4] == '-' && s[7] == '-' && (len(s) == 10 || !isDigit(s[10])) { // the usual form
		century, year, month, day := twoDigits(s), twoDigits(s[2:]), twoDigits(s[5:]), twoDigits(s[8:])
		year += 100 * century
		if century >= 0 && year >= 100*century && validDate(year, month, day) {
			*c = s[10:]
			return daysOf(year, month, day), nil
		}
	}
	whole := *c
	c.skipWeekday()
	negative := c.take('-')
	signed := negative || c.take('+')
	parts, ok := c.dateParts()
	if !ok {
		return 0, errDate
	}
	year, month, day := parts[0], parts[1], parts[2]
	var doubt error
	var shown Convention
	if year.length < 4 {
		year, month, day = parts[2], parts[0], parts[1]
		switch {
		case signed:
			return 0, errDate
		case month.length == 0:
		case day.length == 0, st.DateOrder == "dmy":
			month, day = day, month
		case st.DateOrder != "" || day.value == month.value:
		case month.value > 12:
			month, day = day, month
			shown = DayFirst
		case day.value > 12:
			shown = MonthFirst
		case st.HumanWritten:
			doubt = ErrOrder
		default:
			doubt = errOrder
		}
		if year.length == 2 {
			doubt = errCentury
		} else if year.length != 4 {
			return 0, errDate
		}
	}
	if negative {
		year.value = -year.value
	}
	if year.length > 12 || month.length > 2 || day.length == 0 || day.length > 2 || !validDate(year.value, month.value, day.value) {
		return 0, errDate
	}
	if shown != 0 && doubt == nil {
		doubt = st.Column.observe(shown, whole)
	}
	return daysOf(year.value, month.value, day.value), doubt
}

// twoDigits is -1 unless s starts with two digits.
func twoDigits(s []byte) int64 {
	if !isDigit(s[0]) || !isDigit(s[1]) {
		return -1
	}
	return int64(s[0]-'0')*10 + int64(s[1]-'0')
}

func validDate(year, month, day int64) bool {
	if month < 1 || month > 12 || day < 1 {
		return false
	}
	return day <= 28 || daysOf(year, month, day) < daysOf(year, month+1, 1)
}

// The calendar repeats every 400 years, which brings any year within the range
// of package time.
const daysPerCycle = 146097

// daysOf counts from 1970. The month may be 13, for the January that follows.
func daysOf(year, month, day int64) int64 {
	// A year that starts in March has its leap day last, and five months take 153 days.
	if month < 3 {
		year--
		month += 12
	}
	cycles, year := FloorDiv(year, 400)
	const daysTo1970 = 719468 // from March of the year 0
	return cycles*daysPerCycle + 365*year + year/4 - year/100 + (153*(month-3)+2)/5 + day - 1 - daysTo1970
}

// clock reads a time of day.
func (c *cursor) clock() (m moment, err error) {
	hour, length := c.number()
	if length == 0 || length > 2 || !c.take(':') {
		return m, errTime
	}
	minute, length := c.number()
	var second int64
	if length == 2 && c.take(':') {
		second, length = c.number()
		m.nanos, err = c.fraction()
		if err != nil {
			return m, err
		}
	}
	rest := *c
	rest.skip(" \u00a0\u202f")
	if half := rest.word(); isWord(half, "am", "pm") && hour >= 1 && hour <= 12 {
		*c, hour = rest, hour%12
		if half[0]|0x20 == 'p' {
			hour += 12
		}
	}
	if length != 2 || hour > 23 || minute > 59 || second > 59 {
		return m, errTime
	}
	m.seconds, m.hasClock = hour*3600+minute*60+second, true
	return m, nil
}

// zone reads the rest of c as an offset from UTC in seconds.
func (c *cursor) zone() (offset int64, ok bool) {
	c.skip(" ")
	if word := c.word(); len(word) > 0 && !isWord(word, "z", "utc", "gmt") {
		return 0, false
	}
	negative := c.take('-')
	if !negative && !c.take('+') {
		return 0, len(*c) == 0
	}
	hours, length := c.number()
	var minutes int64
	if length == 4 {
		hours, minutes, length = hours/100, hours%100, 2
	} else if length == 2 && c.take(':') {
		minutes, length = c.number()
	}
	offset = hours*3600 + minutes*60
	if negative {
		offset = -offset
	}
	return offset, length == 2 && hours < 24 && minutes < 60 && len(*c) == 0
}

// timestamp reads a date with an optional time and offset. With ErrOrder,
// the result is one of the two readings.
func (st Style) timestamp(s []byte) (m moment, err error) {
	if common, length := commonTimestamp(s); length > 0 && length == len(s) {
		return common, nil
	}
	c := cursor(s)
	days, doubt := st.date(&c)
	if errors.Is(doubt, errDate) {
		if _, bare := scanNumeral(s); bare {
			return m, errBare
		}
		return m, errDate
	}
	if len(c) > 0 {
		if !c.take('T') && !c.take('t') {
			c.skip(", ")
		}
		m, err = c.clock()
		if errors.Is(err, ErrDigit) {
			return m, err
		}
		m.hasZone = len(c) > 0
		offset, ok := c.zone()
		if err != nil || !ok {
			return m, errDate
		}
		m.seconds -= offset
	}
	if days > math.MaxInt64/secondsPerDay-2 || days < math.MinInt64/secondsPerDay+2 {
		return m, ErrRange
	}
	m.seconds += days * secondsPerDay
	return m, doubt
}

// day reads a date, or a timestamp at midnight, as days since 1970.
func (st Style) day(s []byte) (int64, error) {
	c := cursor(s)
	if n, length := c.number(); length == 8 && len(c) == 0 && validDate(n/10000, n/100%100, n%100) {
		return daysOf(n/10000, n/100%100, n%100), nil
	}
	m, err := st.timestamp(s)
	if err == nil && (m.seconds%secondsPerDay != 0 || m.nanos != 0) {
		err = ErrClock
	}
	return m.seconds / secondsPerDay, err
}

func parseTime(s []byte) (moment, error) {
	c := cursor(s)
	m, err := c.clock()
	if err == nil && len(c) > 0 {
		err = errTime
	}
	return m, err
}

func nanosIn(unit []byte) uint64 {
	switch {
	case isWord(unit, "ns"):
		return 1
	case isWord(unit, "us"):
		return 1e3
	case isWord(unit, "ms"):
		return 1e6
	case isWord(unit, "s", "sec", "second", "seconds"):
		return 1e9
	case isWord(unit, "m", "min", "minute", "minutes"):
		return 60e9
	case isWord(unit, "h", "hour", "hours"):
		return 3600e9
	case isWord(unit, "d", "day", "days"):
		return secondsPerDay * 1e9
	}
	return 0
}

// parseDuration reads a sum of terms such as "1h30m" or "2 days 01:30:00".
func parseDuration(s []byte, unit arrow.TimeUnit) (int64, error) {
	negative, rest := cutSign(s)
	c := cursor(rest)
	var total uint256 // in billionths of a nanosecond
	clock := []uint64{3600e9, 60e9, 1e9}
	for terms := 0; terms == 0 || len(c) > 0; terms++ {
		var digits []byte
		digits, c = digitRun(c)
		term, err := numeral{whole: digits}.scaled(30, 9)
		billionths, lost := c.fraction()
		var nanos uint64
		if more := c.take(':'); more || len(clock) < 3 {
			// "-1 days, 23:00:00" means minus one hour to some and 47 to others.
			if len(clock) == 0 || more == (len(clock) == 1) || (negative && terms+len(clock) > 3) {
				return 0, errDuration
			}
			nanos, clock = clock[0], clock[1:]
		} else {
			c.skip(" ")
			nanos = nanosIn(c.word())
			c.skip(", ")
		}
		if err != nil || lost != nil || len(digits) == 0 || nanos == 0 {
			return 0, errDuration
		}
		term.mulAdd(1, uint64(billionths))
		term.mulAdd(nanos, 0)
		var carry uint64
		for i := range total {
			total[i], carry = bits.Add64(total[i], term[i], carry)
		}
	}
	switch {
	case len(clock)%3 != 0:
		return 0, errDuration
	case total.divide(uint64(unit.Multiplier())*1e9) != 0:
		return 0, ErrDigit
	case total[1]|total[2]|total[3] != 0 || total[0] > 1<<63 || (total[0] == 1<<63 && !negative):
		return 0, ErrRange
	case negative:
		return -int64(total[0]), nil
	}
	return int64(total[0]), nil
}

// FloorDiv divides by a positive number and rounds down, so that the rest is never negative.
func FloorDiv(a, b int64) (quotient, rest int64) {
	quotient, rest = a/b, a%b
	if rest < 0 {
		return quotient - 1, rest + b
	}
	return quotient, rest
}

func appendPadded(dst []byte, v int64, width int) []byte {
	for limit := int64(10); width > 1; width, limit = width-1, limit*10 {
		if v < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, v, 10)
}

func appendDate(dst []byte, days int64) []byte {
	y, month, day := time.Unix(days%daysPerCycle*secondsPerDay, 0).UTC().Date()
	year := int64(y) + days/daysPerCycle*400
	if year < 0 {
		dst, year = append(dst, '-'), -year
	}
	dst = append(appendPadded(dst, year, 4), '-')
	dst = append(appendPadded(dst, int64(month), 2), '-')
	return appendPadded(dst, int64(day), 2)
}

func appendClock(dst []byte, ticks int64, unit arrow.TimeUnit) []byte {
	tick := int64(unit.Multiplier())
	seconds, rest := FloorDiv(ticks, nanosPerSecond/tick)
	dst = append(appendPadded(dst, seconds/3600, 2), ':')
	dst = append(appendPadded(dst, seconds/60%60, 2), ':')
	dst = appendPadded(dst, seconds%60, 2)
	if rest == 0 {
		return dst
	}
	nanos, width := rest*tick, 9
	for nanos%1000 == 0 {
		nanos, width = nanos/1000, width-3
	}
	return appendPadded(append(dst, '.'), nanos, width)
}

func appendTimestamp(dst []byte, ticks int64, unit arrow.TimeUnit, zoned bool) []byte {
	days, rest := FloorDiv(ticks, secondsPerDay*nanosPerSecond/int64(unit.Multiplier()))
	dst = appendClock(append(appendDate(dst, days), 'T'), rest, unit)
	if zoned {
		dst = append(dst, 'Z')
	}
	return dst
}
