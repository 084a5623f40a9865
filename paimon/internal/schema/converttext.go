package schema

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/lazy"
)

// Java reads more spellings than these, such as hexadecimal floats and dates without a day.
var (
	integerText = lazy.Regexp(`^([+-]?\d+)(?:\.\d*)?$`)
	decimalText = lazy.Regexp(`^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,3}))?$`)
	momentTexts = map[family]func() *regexp.Regexp{
		dates:      lazy.Regexp(`^\d{4}-\d\d-\d\d$`),
		times:      lazy.Regexp(`^\d\d:\d\d:\d\d(?:\.\d{1,3})?$`),
		timestamps: lazy.Regexp(`^\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d{1,9})?)?$`),
	}
)

func parseBoolean(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "t", "true", "y", "yes", "1":
		return 1, nil
	case "f", "false", "n", "no", "0":
		return 0, nil
	}
	return 0, errText
}

// parseInteger drops a fraction.
func parseInteger(text string, bits int) (int64, error) {
	parts := integerText().FindStringSubmatch(text)
	if parts == nil {
		return 0, errText
	}
	n, err := strconv.ParseInt(parts[1], 10, bits)
	if err != nil {
		return 0, errRange
	}
	return n, nil
}

func parseFloat(text string, bits int) (float64, error) {
	text = strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
	if !decimalText().MatchString(text) && !slices.Contains([]string{"NaN", "Infinity", "+Infinity", "-Infinity"}, text) {
		return 0, errText
	}
	f, err := strconv.ParseFloat(text, bits)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, errText
	}
	return f, nil // beyond the range that is an infinity, as in Java
}

// parseDecimal sets unscaled to the digits of a number, and returns their scale.
func parseDecimal(unscaled *big.Int, text string) (scale int, _ error) {
	parts := decimalText().FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return 0, errText
	}
	unscaled.SetString(parts[1]+parts[2]+parts[3], 10)
	exponent, _ := strconv.Atoi(parts[4]) // none is 0
	return len(parts[3]) - exponent, nil
}

// parseMoment loads a text as a timestamp. A time is one of the first day of 1970.
func (c *converter) parseMoment() error {
	if !momentTexts[c.to]().Match(c.bytes) {
		return errText
	}
	text := string(c.bytes)
	if c.to == times {
		text = "1970-01-01 " + text
	}
	moment, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	if err != nil || moment.Year() == 0 {
		return errRange
	}
	c.whole = moment.UnixMilli()
	c.nanos = int64(moment.Nanosecond() % 1e6)
	return nil
}

func (c *converter) appendText(dst []byte) (_ []byte, err error) {
	text := c.text[:0]
	switch c.from {
	case binaries: // which Paimon neither cuts nor pads
		if !utf8.Valid(c.bytes) {
			return nil, errors.New("is no UTF-8")
		}
		return append(dst, c.bytes...), nil
	case texts:
		text = append(text, c.bytes...)
	case booleans:
		text = strconv.AppendBool(text, c.whole != 0)
	case integers:
		text = strconv.AppendInt(text, c.whole, 10)
	case floats:
		text, err = appendFloat(text, c.float, 8*column.Width(c.was.Arrow))
	case decimals:
		text = append(text, new(big.Rat).SetFrac(&c.unscaled, powerOfTen(scaleOf(c.was))).FloatString(scaleOf(c.was))...)
	default:
		text, err = c.appendMoment(text)
	}
	c.text = text
	characters := utf8.RuneCount(text)
	for ; c.now.Length > 0 && characters > c.now.Length; characters-- {
		_, size := utf8.DecodeLastRune(text)
		text = text[:len(text)-size]
	}
	dst = append(dst, text...)
	if c.now.padded() {
		dst = append(dst, bytes.Repeat([]byte{' '}, c.now.Length-characters)...)
	}
	return dst, err
}

// appendBinary cuts a value to the length of a type, and fills it up with zeros if that is BINARY.
func appendBinary(dst, value []byte, t *Type) []byte {
	if t.Length > 0 && len(value) > t.Length {
		value = value[:t.Length]
	}
	dst = append(dst, value...)
	if t.padded() {
		dst = append(dst, make([]byte, t.Length-len(value))...)
	}
	return dst
}

func (c *converter) appendMoment(dst []byte) ([]byte, error) {
	if c.from == dates {
		c.whole *= millisPerDay
	}
	moment := time.UnixMilli(c.whole).UTC()
	if moment.Year() < 1 || moment.Year() > 9999 {
		return nil, errRange
	}
	if c.from == dates {
		return moment.AppendFormat(dst, time.DateOnly), nil
	}
	digits := strconv.Itoa(1e9 + moment.Nanosecond() + int(c.nanos))[1:]
	significant := len(strings.TrimRight(digits, "0"))
	if c.from == times { // which shows no more digits than it has, or than its precision
		dst = moment.AppendFormat(dst, time.TimeOnly)
		digits = digits[:min(max(significant, 1), c.was.Precision)]
	} else { // which shows at least as many
		dst = moment.AppendFormat(dst, time.DateTime)
		digits = digits[:max(significant, c.was.Precision)]
	}
	if digits != "" {
		dst = append(append(dst, '.'), digits...)
	}
	return dst, nil
}

// appendFloat prints a float of so many bits as Java does. From version 19 on, Java prints the
// fewest digits that identify the value. Earlier ones print more for large numbers and for some
// small powers of two, so those are refused.
func appendFloat(dst []byte, f float64, bits int) ([]byte, error) {
	magnitude := math.Abs(f)
	fraction, _ := math.Frexp(magnitude)
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...), nil
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...), nil
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...), nil
	case magnitude >= 1e15, bits == 32 && magnitude >= 1<<24, f != 0 && magnitude < 1e-20, fraction == 0.5 && magnitude < 1e-6:
		return nil, errJVM
	}
	format := byte('E')
	if f == 0 || magnitude >= 1e-3 && magnitude < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
	dst = append(dst, digits...)
	if !strings.Contains(digits, ".") {
		dst = append(dst, ".0"...)
	}
	if !scientific {
		return dst, nil
	}
	power, err := strconv.ParseInt(exponent, 10, 64)
	return strconv.AppendInt(append(dst, 'E'), power, 10), err
}
