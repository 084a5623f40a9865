package text

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Nearly all values are spelled as programs write them. The functions here read only those
// spellings, eight bytes at a time, and leave everything else to the general parsers.

// ones has a 1 in each of its bytes. Times a byte, it is a word full of that byte.
const ones = 0x0101010101010101

// below sets the top bit of the first byte of word that is less than limit, which is at
// most 128. It may set that of later bytes too, whatever they are.
func below(word uint64, limit byte) uint64 {
	return (word - ones*uint64(limit)) &^ word & (ones * 0x80)
}

// equalTo is below for the first byte that equals c.
func equalTo(word uint64, c byte) uint64 { return below(word^(ones*uint64(c)), 1) }

// firstMarked returns the index of the first byte that below or equalTo has marked.
func firstMarked(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// mostDigits is how many decimal digits always fit in a uint64.
const mostDigits = 19

var powersOfTen = func() (powers [mostDigits + 1]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

var floatPowersOfTen = func() (powers [mostDigits + 1]float64) {
	for i, power := range powersOfTen {
		powers[i] = float64(power)
	}
	return powers
}()

// nonDigits marks the first byte of word that is no digit, as below does.
func nonDigits(word uint64) uint64 {
	return ((word + ones*(0x7f-'9')) | (word - ones*'0')) & (ones * 0x80)
}

// lastWord returns the bytes from an offset on, of which there are fewer than eight, and then zeros.
func lastWord(s []byte, at int) (word uint64) {
	if len(s) >= 8 {
		return binary.LittleEndian.Uint64(s[len(s)-8:]) >> 8 >> (8 * uint(at+7-len(s)) & 63)
	}
	for i := len(s) - 1; i >= at; i-- {
		word = word<<8 | uint64(s[i])
	}
	return word
}

// valueOf returns the number that eight digits spell, given as bytes from 0 to 9. It joins
// neighbours into numbers of two digits, then of four, then of eight.
func valueOf(word uint64) uint64 {
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

// moreDigits appends to value the digits of s from an offset on, and returns where they end.
// The value is meaningless if it gets more than mostDigits.
func moreDigits(value uint64, s []byte, at int) (_ uint64, end int) {
	for {
		var word uint64
		if at+8 <= len(s) {
			word = binary.LittleEndian.Uint64(s[at:])
		} else {
			word = lastWord(s, at)
		}
		marks := nonDigits(word)
		word -= ones * '0'
		if marks != 0 {
			count := firstMarked(marks) & 7
			return value*powersOfTen[count] + valueOf(word<<8<<((56-8*count)&63)), at + count
		}
		value = value*1e8 + valueOf(word)
		at += 8
	}
}

// commonKind is the kind of a type whose common spelling is read here.
type commonKind uint8

const (
	uncommon commonKind = iota
	commonInteger
	commonFloat
	commonDecimal
	commonBool
	// JSON has the kinds from here on in quotes.
	commonInstant
	commonDate
)

// commonType is what reading the common spelling needs to know of a type.
type commonType struct {
	kind  commonKind
	width int
	// lowest and highest are the magnitudes of an integer's bounds. highest bounds a decimal too.
	lowest, highest uint64
	scale           int
	unit            arrow.TimeUnit
}

func commonTypeOf(t arrow.DataType) commonType {
	c := commonType{width: column.UnpackedWidth(t)}
	switch id := t.ID(); {
	case arrow.IsInteger(id):
		c.kind = commonInteger
		c.lowest, c.highest = integerBounds(c.width, arrow.IsSignedInteger(id))
	case id == arrow.FLOAT32 || id == arrow.FLOAT64:
		c.kind = commonFloat
	case id == arrow.DECIMAL128:
		decimal := t.(*arrow.Decimal128Type)
		if decimal.Scale >= 0 && decimal.Scale <= mostDigits && decimal.Precision > 0 {
			c.kind = commonDecimal
			c.scale = int(decimal.Scale)
			c.highest = powersOfTen[min(decimal.Precision, mostDigits-1)] - 1 // which fits an int64
		}
	case id == arrow.BOOL:
		c.kind = commonBool
	case id == arrow.TIMESTAMP:
		c.kind = commonInstant
		c.unit = t.(*arrow.TimestampType).Unit
	case id == arrow.DATE32:
		c.kind = commonDate
	}
	return c
}

// read returns the bits of the value that opens s, and its length. The length is 0 unless
// s starts with the common spelling, as a style takes it, of a value that the type holds.
func (c *commonType) read(s []byte, style *Style) (value uint64, length int) {
	if c.kind >= commonBool {
		return c.readOther(s)
	}
	if len(s) == 0 {
		return 0, 0
	}
	// The sign is handled without a branch, which could not be predicted.
	sign := 0
	if s[0] == '-' {
		sign = 1
	}
	digits, end := uint64(0), sign+1
	whole := 0
	if c.kind == commonInteger || len(s) < sign+2 || string(s[sign:sign+2]) != "0." {
		digits, end = moreDigits(0, s, sign)
		whole = end - sign
		if whole == 0 || whole > mostDigits {
			return 0, 0
		}
	}
	if c.kind == commonInteger {
		bound := c.highest
		if sign == 1 {
			bound = c.lowest
		}
		if digits > bound {
			return 0, 0
		}
		return (digits ^ -uint64(sign)) + uint64(sign), end
	}
	decimals := 0
	if end < len(s) && s[end] == '.' {
		point := end
		digits, end = moreDigits(digits, s, point+1)
		decimals = end - point - 1
		if decimals == 0 || whole+decimals > mostDigits || !style.takesPoint(decimals) {
			return 0, 0
		}
	}
	switch {
	case c.kind == commonDecimal:
		if decimals > c.scale {
			return 0, 0
		}
		over, scaled := bits.Mul64(digits, powersOfTen[c.scale-decimals])
		if over != 0 || scaled > c.highest {
			return 0, 0
		}
		return (scaled ^ -uint64(sign)) + uint64(sign), end
	case c.width == 4:
		return uint64(math.Float32bits(nearestFloat32(digits, decimals))) | uint64(sign)<<31, end
	}
	return math.Float64bits(nearestFloat64(digits, decimals)) | uint64(sign)<<63, end
}

// readOther is read for the kinds that are no numbers.
func (c *commonType) readOther(s []byte) (value uint64, length int) {
	switch {
	case c.kind == commonInstant:
		m, length := commonTimestamp(s)
		ticks, err := m.in(c.unit)
		if err != nil {
			return 0, 0
		}
		return uint64(ticks), length
	case c.kind == commonDate:
		if days, ok := commonDay(s); ok {
			return uint64(days), len("2025-03-04")
		}
	case len(s) >= 4 && string(s[:4]) == "true":
		return 1, 4
	case len(s) >= 5 && string(s[:5]) == "false":
		return 0, 5
	}
	return 0, 0
}

// takesPoint reports whether a point before so many digits is surely the decimal mark,
// and tells nothing new about the column.
func (st *Style) takesPoint(decimals int) bool {
	if st.CommaMayBeDecimal {
		return decimals != 3 && st.Column != nil && st.Column.seen&DecimalPoint != 0
	}
	return st.Decimal != ','
}

// nearestFloat64 returns the float that is nearest to digits / 10^decimals.
func nearestFloat64(digits uint64, decimals int) float64 {
	if digits < 1e15 { // both numbers are exact as floats, so the division is the only rounding
		return float64(int64(digits)) / floatPowersOfTen[decimals]
	}
	return divideExactly(digits, decimals, 64)
}

// nearestFloat32 is nearestFloat64 for 32 bits. A quotient in 64 bits is off by less than two
// in its last place. That matters only if it lies about halfway between two results.
func nearestFloat32(digits uint64, decimals int) float32 {
	const dropped, doubt = 52 - 23, 4
	quotient := float64(digits) / floatPowersOfTen[decimals]
	if fromHalfway := (math.Float64bits(quotient) + 1<<(dropped-1) + doubt) % (1 << dropped); fromHalfway > 2*doubt {
		return float32(quotient)
	}
	return float32(divideExactly(digits, decimals, 32))
}

// divideExactly returns the float of a size in bits that is nearest to digits / 10^decimals.
// It divides integers for at least 62 bits of the quotient, and keeps in the lowest whether
// any more follow. The conversion to a float is then the only rounding.
// digits must not be 0.
func divideExactly(digits uint64, decimals, size int) float64 {
	divisor := powersOfTen[decimals]
	up, down := bits.LeadingZeros64(digits), bits.LeadingZeros64(divisor)
	digits <<= up
	quotient, rest := bits.Div64(digits>>2, digits<<62, divisor<<down)
	if rest != 0 {
		quotient |= 1
	}
	const bias, fractionBits = 1023, 52
	scale := math.Float64frombits(uint64(bias+down-up-62) << fractionBits)
	if size == 32 {
		return float64(float32(int64(quotient))) * scale
	}
	return float64(int64(quotient)) * scale
}

// pairs checks that a word spells a pattern, in which 0 stands for any digit and digits marks
// those places. Each byte of the result is the number that it and the next one spell.
func pairs(word, pattern, digits uint64) (_ uint64, ok bool) {
	word ^= pattern
	wrong := word&^digits | (word+ones*6)&digits&(ones*0x10) | word&(ones*0xf0)
	return word*10 + word>>8, wrong == 0
}

// commonDay reads the form 2025-03-04 at the start of s, as days since 1970.
func commonDay(s []byte) (days int64, ok bool) {
	const pattern, digits = 0x2d30302d30303030, 0x00ffff00ffffffff // "0000-00-", with its first byte lowest
	if len(s) < 10 {
		return 0, false
	}
	date, ok := pairs(binary.LittleEndian.Uint64(s), pattern, digits)
	year, month, day := int64(100*(date&0xff)+date>>16&0xff), int64(date>>40&0xff), twoDigits(s[8:10])
	if !ok || !validDate(year, month, day) {
		return 0, false
	}
	return daysOf(year, month, day), true
}

// commonTimestamp reads the form 2025-03-04 15:30:00.123 at the start of s, with T for the
// space or not, any fraction or none, and perhaps a zone. Its length is 0 for any other.
func commonTimestamp(s []byte) (m moment, length int) {
	const pattern, digits = 0x30303a30303a3030, 0xffff00ffff00ffff // "00:00:00"
	if len(s) < 19 || (s[10] != ' ' && s[10] != 'T') {
		return m, 0
	}
	days, isDate := commonDay(s)
	clock, isClock := pairs(binary.LittleEndian.Uint64(s[11:]), pattern, digits)
	hour, minute, second := int64(clock&0xff), int64(clock>>24&0xff), int64(clock>>48&0xff)
	if !isDate || !isClock || hour > 23 || minute > 59 || second > 59 {
		return m, 0
	}
	m.seconds = days*secondsPerDay + hour*3600 + minute*60 + second
	m.hasClock = true
	length = 19
	if length < len(s) && s[length] == '.' {
		fraction, end := moreDigits(0, s, length+1)
		count := end - length - 1
		if count == 0 || count > 9 {
			return m, 0
		}
		m.nanos = int64(fraction * powersOfTen[9-count])
		length = end
	}
	if length < len(s) {
		offset, size := commonZone(s[length:])
		m.seconds -= offset
		m.hasZone = size > 0
		length += size
	}
	return m, length
}

// commonZone reads Z, +01 or -05:30 at the start of s, which is not empty. Its length is 0 for
// anything else.
func commonZone(s []byte) (seconds int64, length int) {
	if s[0] == 'Z' {
		return 0, 1
	}
	if len(s) < 3 || (s[0] != '+' && s[0] != '-') {
		return 0, 0
	}
	hours, minutes, length := twoDigits(s[1:]), int64(0), 3
	if len(s) >= 6 && s[3] == ':' {
		minutes, length = twoDigits(s[4:]), 6
	}
	if hours < 0 || hours > 23 || minutes < 0 || minutes > 59 {
		return 0, 0
	}
	if s[0] == '-' {
		return -(hours*3600 + minutes*60), length
	}
	return hours*3600 + minutes*60, length
}
