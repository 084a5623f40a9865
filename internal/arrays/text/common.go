package text

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Nearly all values are spelled as programs write them. The functions here read only those
// spellings, eight bytes at a time, and leave everything else to the general parsers.

// Ones has a 1 in each of its bytes. Times a byte, it is a word full of that byte.
const Ones = 0x0101010101010101

// Below sets the top bit of the first byte of word that is less than limit, which is at
// most 128. It may set that of later bytes too, whatever they are.
func Below(word uint64, limit byte) uint64 {
	return (word - Ones*uint64(limit)) &^ word & (Ones * 0x80)
}

// Equal is Below for the first byte that equals c.
func Equal(word uint64, c byte) uint64 { return Below(word^(Ones*uint64(c)), 1) }

// First returns the index of the first byte that Below or Equal has marked.
func First(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// mostDigits is how many decimal digits always fit in a uint64.
const mostDigits = 19

var powersOfTen = func() (powers [mostDigits + 1]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// allDigits reports whether each byte of word is a digit.
func allDigits(word uint64) bool {
	return ((word+Ones*(0x7f-'9'))|(word-Ones*'0'))&(Ones*0x80) == 0
}

// moreDigits appends the digits that open s to value, and counts them. The value is
// meaningless if it gets more than mostDigits.
func moreDigits(value uint64, s []byte) (_ uint64, count int) {
	for ; count+8 <= len(s); count += 8 {
		word := binary.LittleEndian.Uint64(s[count:])
		if !allDigits(word) {
			break
		}
		// Join neighbours into numbers of two digits, then of four, then of eight.
		word -= Ones * '0'
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
		word = (word*100 + word>>16) & 0x0000ffff0000ffff
		value = value*1e8 + (word*10000+word>>32)&0xffffffff
	}
	for ; count < len(s) && isDigit(s[count]); count++ {
		value = value*10 + uint64(s[count]-'0')
	}
	return value, count
}

// commonFraction reads a number such as -12.5 as its digits and the count of those after
// the point. It reports false for any other spelling, and for too many digits.
func commonFraction(s []byte) (negative bool, digits uint64, decimals int, ok bool) {
	negative, s = cutSign(s)
	digits, whole := moreDigits(0, s)
	if whole == 0 || whole > mostDigits {
		return false, 0, 0, false
	}
	if whole == len(s) {
		return negative, digits, 0, true
	}
	room := mostDigits - whole
	if digits == 0 {
		room = mostDigits
	}
	digits, decimals = moreDigits(digits, s[whole+1:])
	return negative, digits, decimals, s[whole] == '.' && decimals > 0 && decimals <= room && whole+1+decimals == len(s)
}

// takesPoint reports whether a point before so many digits is surely the decimal mark,
// and tells nothing new about the column.
func (st *Style) takesPoint(decimals int) bool {
	switch {
	case decimals == 0:
		return true
	case st.CommaMayBeDecimal:
		return decimals != 3 && st.Column != nil && st.Column.seen&DecimalPoint != 0
	}
	return st.Decimal != ','
}

// nearestFloat returns the float of a size in bits that is nearest to digits / 10^decimals.
// It divides integers for at least 62 bits of the quotient, and keeps in the lowest whether
// any more follow. The conversion to a float is then the only rounding.
func nearestFloat(digits uint64, decimals, size int) float64 {
	if digits == 0 {
		return 0
	}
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

// commonTimestamp reads the form 2025-03-04 15:30:00.123, with T for the space or not, any
// fraction or none, and perhaps a Z.
func commonTimestamp(s []byte) (m moment, ok bool) {
	if len(s) < 19 || s[4] != '-' || s[7] != '-' || (s[10] != ' ' && s[10] != 'T') || s[13] != ':' || s[16] != ':' {
		return m, false
	}
	century, year, month, day := twoDigits(s[0:2]), twoDigits(s[2:4]), twoDigits(s[5:7]), twoDigits(s[8:10])
	hour, minute, second := twoDigits(s[11:13]), twoDigits(s[14:16]), twoDigits(s[17:19])
	if century|year|hour|minute|second < 0 || hour > 23 || minute > 59 || second > 59 {
		return m, false
	}
	year += 100 * century
	if !validDate(year, month, day) {
		return m, false
	}
	m.seconds = daysOf(year, month, day)*secondsPerDay + hour*3600 + minute*60 + second
	m.hasClock = true
	rest := s[19:]
	if len(rest) > 0 && rest[0] == '.' {
		fraction, count := moreDigits(0, rest[1:])
		if count == 0 || count > 9 {
			return m, false
		}
		m.nanos = int64(fraction * powersOfTen[9-count])
		rest = rest[1+count:]
	}
	m.hasZone = len(rest) > 0
	return m, len(rest) == 0 || string(rest) == "Z"
}
