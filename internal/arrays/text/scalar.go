package text

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// parser appends the Arrow representation of s to dst; for a boolean, one byte.
type parser func(dst, s []byte) ([]byte, error)

func appendLittle(dst []byte, v uint64, width int) []byte {
	return binary.LittleEndian.AppendUint64(dst, v)[:len(dst)+width]
}

// parser returns nil for a type that is no scalar.
func (st Style) parser(t arrow.DataType) parser {
	scratch, width := make([]byte, 0, 64), column.UnpackedWidth(t)
	switch id := t.ID(); {
	case id == arrow.STRING || id == arrow.LARGE_STRING:
		return func(dst, s []byte) ([]byte, error) {
			if !utf8.Valid(s) {
				return dst, ErrUTF8
			}
			return append(dst, s...), nil
		}
	case id == arrow.BINARY || id == arrow.LARGE_BINARY:
		return func(dst, s []byte) ([]byte, error) { return appendBinary(dst, s), nil }
	case id == arrow.FIXED_SIZE_BINARY:
		return func(dst, s []byte) ([]byte, error) { return appendFixed(dst, s, width) }
	case id == arrow.BOOL:
		return func(dst, s []byte) ([]byte, error) {
			v, err := parseBool(s)
			if v {
				return append(dst, 1), nil
			}
			return append(dst, 0), err
		}
	case arrow.IsInteger(id):
		return st.integerParser(scratch, width, arrow.IsSignedInteger(id))
	case id == arrow.FLOAT16 || id == arrow.FLOAT32 || id == arrow.FLOAT64:
		return st.floatParser(scratch, width)
	case arrow.IsDecimal(id):
		return st.decimalParser(scratch, width, t.(arrow.DecimalType))
	}
	read := st.tickParser(t)
	if read == nil {
		return nil
	}
	return func(dst, s []byte) ([]byte, error) {
		v, err := read(s)
		if err == nil && width == 4 && v != int64(int32(v)) {
			err = ErrRange
		}
		return appendLittle(dst, uint64(v), width), err
	}
}

// integerBounds returns the magnitudes of the least and the greatest integer of a width.
func integerBounds(width int, signed bool) (lowest, highest uint64) {
	highest = uint64(math.MaxUint64) >> (64 - 8*width)
	if signed {
		return highest/2 + 1, highest / 2
	}
	return 0, highest
}

func (st Style) integerParser(scratch []byte, width int, signed bool) parser {
	lowest, highest := integerBounds(width, signed)
	return func(dst, s []byte) ([]byte, error) {
		negative, v, err := st.integer(scratch, s)
		if err == nil && ((negative && v > lowest) || (!negative && v > highest)) {
			err = ErrRange
		}
		if negative {
			v = -v
		}
		return appendLittle(dst, v, width), err
	}
}

func (st Style) floatParser(scratch []byte, width int) parser {
	return func(dst, s []byte) ([]byte, error) {
		if width == 4 {
			f, err := st.float(scratch, s, 32)
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), err
		}
		f, err := st.float(scratch, s, 64)
		if width == 8 {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), err
		}
		half := ToHalf(f)
		if math.IsInf(FromHalf(half), 0) && !math.IsInf(f, 0) {
			err = ErrRange
		}
		return binary.LittleEndian.AppendUint16(dst, half), err
	}
}

func (st Style) decimalParser(scratch []byte, width int, t arrow.DecimalType) parser {
	precision, scale := min(int(t.GetPrecision()), 76), int(t.GetScale())
	return func(dst, s []byte) ([]byte, error) {
		n, _, err := st.number(scratch, s)
		if err != nil {
			return dst, err
		}
		w, err := n.scaled(precision, scale)
		if n.negative {
			w.negate()
		}
		for i := 0; i < width; i += 8 {
			dst = appendLittle(dst, w[i/8], min(width, 8))
		}
		return dst, err
	}
}

// tickParser reads the temporal types, which are all counts of some unit.
func (st Style) tickParser(t arrow.DataType) func([]byte) (int64, error) {
	counted := func(read func([]byte) (moment, error), unit arrow.TimeUnit) func([]byte) (int64, error) {
		return func(s []byte) (int64, error) {
			m, err := read(s)
			if err != nil {
				return 0, err
			}
			return m.in(unit)
		}
	}
	switch t := t.(type) {
	case *arrow.Date32Type:
		return st.day
	case *arrow.Date64Type:
		return counted(func(s []byte) (moment, error) {
			days, err := st.day(s)
			return moment{seconds: days * secondsPerDay}, err
		}, arrow.Millisecond)
	case *arrow.TimestampType:
		return counted(st.timestamp, t.Unit)
	case *arrow.Time32Type:
		return counted(parseTime, t.Unit)
	case *arrow.Time64Type:
		return counted(parseTime, t.Unit)
	case *arrow.DurationType:
		return func(s []byte) (int64, error) { return parseDuration(s, t.Unit) }
	}
	return nil
}

const hexPrefix = `\x`

// appendBinary reads \x and hex digits as the bytes they spell, and any other
// text as its own bytes.
func appendBinary(dst, s []byte) []byte {
	if digits, ok := bytes.CutPrefix(s, []byte(hexPrefix)); ok {
		if decoded, err := hex.AppendDecode(dst, digits); err == nil {
			return decoded
		}
	}
	return append(dst, s...)
}

var errUUID = errors.New("is not a UUID")

// AppendUUID appends the 16 bytes that s spells as 8-4-4-4-12 hex digits.
func AppendUUID(dst, s []byte) ([]byte, error) {
	if len(s) != 36 || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return dst, errUUID
	}
	for _, group := range [...][]byte{s[:8], s[9:13], s[14:18], s[19:23], s[24:]} {
		var err error
		dst, err = hex.AppendDecode(dst, group)
		if err != nil {
			return dst, errUUID
		}
	}
	return dst, nil
}

func appendFixed(dst, s []byte, width int) ([]byte, error) {
	if width == 16 && len(s) == 36 {
		return AppendUUID(dst, s)
	}
	longer := appendBinary(dst, s)
	if n := len(longer) - len(dst); n != width {
		return dst, fmt.Errorf("has %d bytes, not %d", n, width)
	}
	return longer, nil
}
