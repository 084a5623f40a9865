package text

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"
)

var errRounded = errors.New("looks like an integer that a spreadsheet rounded; write out all its digits")

// numeral is a number in decimal notation: ±whole.fraction × 10^exponent.
type numeral struct {
	negative        bool
	whole, fraction []byte
	exponent        int
	scientific      bool
}

func digitRun(s []byte) (digits, rest []byte) {
	i := 0
	for i+8 <= len(s) && nonDigits(binary.LittleEndian.Uint64(s[i:])) == 0 {
		i += 8
	}
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

func cutSign(s []byte) (negative bool, rest []byte) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

func scanNumeral(s []byte) (n numeral, ok bool) {
	n.negative, s = cutSign(s)
	n.whole, s = digitRun(s)
	if len(s) > 0 && s[0] == '.' {
		n.fraction, s = digitRun(s[1:])
	}
	if len(n.whole)+len(n.fraction) == 0 {
		return n, false
	}
	if len(s) > 0 && s[0]|0x20 == 'e' {
		negative, rest := cutSign(s[1:])
		var digits []byte
		digits, s = digitRun(rest)
		if len(digits) == 0 {
			return n, false
		}
		for _, d := range digits {
			n.exponent = min(n.exponent*10+int(d-'0'), 1<<27)
		}
		n.scientific = true
		if negative {
			n.exponent = -n.exponent
		}
	}
	return n, len(s) == 0
}

// groupMark returns the length of the digit-group separator that opens s, or 0.
func groupMark(s []byte, decimal byte) int {
	if c := s[0]; c != decimal && (c == ',' || c == '.' || c == ' ' || c == '\'') {
		return 1
	}
	for _, mark := range [...]string{"\u00a0", "\u202f", "\u2009", "\u2019"} {
		if bytes.HasPrefix(s, []byte(mark)) {
			return len(mark)
		}
	}
	return 0
}

// ungroup appends s to dst with a decimal point and without digit grouping.
func ungroup(dst, s []byte, decimal byte) ([]byte, bool) {
	if rest, ok := bytes.CutPrefix(s, []byte("\u2212")); ok {
		dst, s = append(dst, '-'), rest
	} else if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		dst, s = append(dst, s[0]), s[1:]
	}
	digits, s := digitRun(s)
	dst = append(dst, digits...)
	for first := true; len(s) > 0; first = false {
		mark := groupMark(s, decimal)
		if mark == 0 {
			break
		}
		if first && (len(digits) == 0 || len(digits) > 3 || digits[0] == '0') {
			return nil, false
		}
		digits, s = digitRun(s[mark:])
		lakh := len(digits) == 2 && decimal == '.' && len(s) > 0 && s[0] == ','
		if len(digits) != 3 && !lakh {
			return nil, false
		}
		dst = append(dst, digits...)
	}
	if len(s) > 0 && s[0] == decimal {
		dst, s = append(dst, '.'), s[1:]
	}
	return append(dst, s...), true
}

// uint256 is an unsigned 256-bit integer, least significant word first.
type uint256 [4]uint64

func (w *uint256) mulAdd(factor, carry uint64) {
	for i := range w {
		hi, lo := bits.Mul64(w[i], factor)
		lo, c := bits.Add64(lo, carry, 0)
		w[i], carry = lo, hi+c
	}
}

func (w *uint256) divide(by uint64) (rest uint64) {
	for i := len(w) - 1; i >= 0; i-- {
		if rest != 0 || w[i] != 0 {
			w[i], rest = bits.Div64(rest, w[i], by)
		}
	}
	return rest
}

func (w *uint256) negate() {
	var borrow uint64
	for i := range w {
		w[i], borrow = bits.Sub64(0, w[i], borrow)
	}
}

// scaled returns the magnitude of n × 10^scale, which must be an integer of at
// most precision digits.
func (n numeral) scaled(precision, scale int) (w uint256, err error) {
	shift := n.exponent + scale - len(n.fraction)
	if digits := len(n.whole) + len(n.fraction) + shift; shift >= 0 && digits <= min(precision, mostDigits) {
		value, _ := moreDigits(0, n.whole, 0)
		value, _ = moreDigits(value, n.fraction, 0)
		return uint256{value * powersOfTen[shift]}, nil
	}
	keep, used := len(n.whole)+len(n.fraction)+min(shift, 0), 0
	for _, part := range [...][]byte{n.whole, n.fraction} {
		for _, d := range part {
			keep--
			switch {
			case keep < 0 && d != '0':
				return w, ErrDigit
			case keep < 0 || (used == 0 && d == '0'):
			case used == precision:
				return w, ErrRange
			default:
				w.mulAdd(10, uint64(d-'0'))
				used++
			}
		}
	}
	if used == 0 {
		return w, nil
	}
	if used+shift > precision {
		return w, ErrRange
	}
	for range shift {
		w.mulAdd(10, 0)
	}
	return w, nil
}

// integer reads a whole number as a sign and a magnitude.
func (st Style) integer(scratch, s []byte) (negative bool, magnitude uint64, err error) {
	n, _, err := st.number(scratch, s)
	if err != nil {
		return false, 0, err
	}
	// Spreadsheets turn to scientific notation at twelve digits.
	if st.HumanWritten && n.exponent >= 11 && n.exponent > len(n.fraction) {
		return false, 0, errRounded
	}
	// 1.000 as an integer is more likely a thousand, whatever other values suggest.
	if st.HumanWritten && st.Decimal == 0 && len(n.fraction) == 3 && DecimalMarks(s) == EitherMark {
		return false, 0, ErrMark
	}
	w, err := n.scaled(20, 0)
	if err == nil && w[1] != 0 {
		err = ErrRange
	}
	return n.negative, w[0], err
}

func isSpecialFloat(s []byte) bool {
	_, s = cutSign(s)
	return len(s) > 0 && isLetter(s[0]) && isWord(s, "nan", "inf", "infinity")
}

func (st Style) float(scratch, s []byte, size int) (float64, error) {
	if isSpecialFloat(s) {
		if s[len(s)-1]|0x20 == 'n' {
			return math.Float64frombits(0x7ff8 << 48), nil
		}
		return strconv.ParseFloat(view(s), size)
	}
	_, plain, err := st.number(scratch, s)
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(view(plain), size)
	if err != nil {
		return 0, ErrRange
	}
	return f, nil
}

// AppendDecimal formats a little-endian two's complement integer × 10^-scale.
func AppendDecimal(dst, value []byte, scale int) []byte {
	var raw [32]byte
	negative := value[len(value)-1] >= 0x80
	for i := copy(raw[:], value); negative && i < len(raw); i++ {
		raw[i] = 0xff
	}
	var w uint256
	for i := range w {
		w[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	if w == (uint256{}) {
		scale = max(scale, 0)
	}
	if negative {
		w.negate()
		dst = append(dst, '-')
	}
	var buffer [90]byte
	at := len(buffer)
	for w != (uint256{}) {
		group := w.divide(1e18)
		for i, last := 0, w == (uint256{}); i < 18 && (group > 0 || !last); i++ {
			at--
			buffer[at], group = byte('0'+group%10), group/10
		}
	}
	digits := buffer[at:]
	point := len(digits) - scale
	switch {
	case point <= 0 && scale == 0:
		return append(dst, '0')
	case scale <= 0:
		return appendZeros(append(dst, digits...), -scale)
	case point <= 0:
		return append(appendZeros(append(dst, "0."...), -point), digits...)
	}
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

// AppendFloat writes the fewest digits that read back as f at the given size in
// bits, and never in a form that looks like an integer.
func AppendFloat(dst []byte, f float64, size int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 16:
		return AppendFloat(dst, shortestHalf(f), 64)
	case abs != 0 && (abs < 1e-5 || abs >= 1e16):
		return strconv.AppendFloat(dst, f, 'e', -1, size)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'f', -1, size)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

func shortestHalf(f float64) float64 {
	var scratch [24]byte
	for digits := 0; digits < 5 && f != math.Trunc(f); digits++ {
		short, _ := strconv.ParseFloat(view(strconv.AppendFloat(scratch[:0], f, 'e', digits, 64)), 64)
		if ToHalf(short) == ToHalf(f) {
			return short
		}
	}
	return f
}

// ToHalf rounds f to the nearest float16, ties to even, and returns its bits.
func ToHalf(f float64) uint16 {
	sign, abs := uint16(math.Float64bits(f)>>48)&0x8000, math.Abs(f)
	switch {
	case math.IsNaN(f):
		return sign | 0x7e00
	case abs >= 65520:
		return sign | 0x7c00
	case abs < 0x1p-14:
		return sign | uint16(math.RoundToEven(abs*0x1p24))
	}
	const dropped = 52 - 10
	b := math.Float64bits(abs)
	b += 1<<(dropped-1) - 1 + b>>dropped&1
	return sign | uint16(b>>dropped-(1023-15)<<10)
}

// FromHalf returns the value of a float16's bits.
func FromHalf(h uint16) float64 {
	sign, rest := uint64(h&0x8000)<<48, uint64(h&0x7fff)
	switch {
	case rest < 0x400:
		return math.Float64frombits(sign | math.Float64bits(float64(rest)*0x1p-24))
	case rest >= 0x7c00:
		return math.Float64frombits(sign | 0x7ff<<52 | rest&0x3ff<<42)
	}
	return math.Float64frombits(sign | (rest+(1023-15)<<10)<<42)
}
