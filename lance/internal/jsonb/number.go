package jsonb

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/lakegraft/graft/internal/arrays/text"
)

// Integers take 1, 2, 4 or 8 bytes. A decimal is 8, 16 or 32 bytes of two's
// complement and a last byte for the scale; early writers put a precision byte
// between the two.
const (
	tagZero    = 0x00
	tagNaN     = 0x10
	tagInf     = 0x20
	tagNegInf  = 0x30
	tagInt     = 0x40
	tagUint    = 0x50
	tagFloat   = 0x60
	tagDecimal = 0x70

	maxDecimalDigits = 76
)

// appendNumber encodes a well-formed JSON number, Infinity or -Infinity.
func appendNumber(dst, token []byte) []byte {
	integer := !slices.ContainsFunc(token, func(c byte) bool { return c == '.' || c > '9' })
	if integer {
		if token[0] != '-' {
			if v, err := strconv.ParseUint(string(token), 10, 64); err == nil {
				return appendInteger(dst, tagUint, v, v)
			}
		} else if v, err := strconv.ParseInt(string(token), 10, 64); err == nil {
			return appendInteger(dst, tagInt, uint64(v), uint64(^v)<<1)
		}
	}
	f, _ := strconv.ParseFloat(string(token), 64) // the only error is overflow, to an infinity
	switch {
	case math.IsInf(f, 1):
		return append(dst, tagInf)
	case math.IsInf(f, -1):
		return append(dst, tagNegInf)
	}
	// Up to 15 digits always survive a float64, and decimals have no exponent.
	if len(token) > 15 && !bytes.ContainsAny(token, "eE") {
		var buf [40]byte
		exact := token
		if !integer {
			exact = bytes.TrimSuffix(bytes.TrimRight(token, "0"), []byte("."))
		}
		if !bytes.Equal(exact, strconv.AppendFloat(buf[:0], f, 'f', -1, 64)) {
			if out, ok := appendDecimal(dst, token); ok {
				return out
			}
		}
	}
	return binary.BigEndian.AppendUint64(append(dst, tagFloat), math.Float64bits(f))
}

// appendInteger writes v in the fewest bytes that hold magnitude.
func appendInteger(dst []byte, tag byte, v, magnitude uint64) []byte {
	switch {
	case v == 0:
		return append(dst, tagZero)
	case magnitude <= math.MaxUint8:
		return append(dst, tag, byte(v))
	case magnitude <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, tag), uint16(v))
	case magnitude <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, tag), uint32(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, tag), v)
}

func appendDecimal(dst, token []byte) ([]byte, bool) {
	whole, fraction, _ := bytes.Cut(token, []byte("."))
	if len(bytes.TrimLeft(whole, "-0"))+len(fraction) > maxDecimalDigits {
		return nil, false
	}
	v, _ := new(big.Int).SetString(string(whole)+string(fraction), 10)
	size := 8
	for v.BitLen() >= 8*size {
		size *= 2
	}
	if v.Sign() < 0 {
		v.Add(v, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	dst = append(append(dst, tagDecimal), v.FillBytes(make([]byte, size))...)
	return append(dst, byte(len(fraction))), true
}

func appendNumberText(dst, payload []byte) ([]byte, bool) {
	if len(payload) == 0 {
		return nil, false
	}
	tag, body := payload[0], payload[1:]
	switch n := len(body); {
	case tag == tagZero && n == 0:
		return append(dst, '0'), true
	case tag == tagNaN && n == 0:
		return append(dst, "NaN"...), true
	case tag == tagInf && n == 0:
		return append(dst, "1e999"...), true
	case tag == tagNegInf && n == 0:
		return append(dst, "-1e999"...), true
	case (tag == tagInt || tag == tagUint) && (n == 1 || n == 2 || n == 4 || n == 8):
		var word [8]byte
		copy(word[:], body)
		v := binary.BigEndian.Uint64(word[:])
		if tag == tagInt {
			return strconv.AppendInt(dst, int64(v)>>(64-8*n), 10), true
		}
		return strconv.AppendUint(dst, v>>(64-8*n), 10), true
	case tag == tagFloat && n == 8:
		return appendFloatText(dst, math.Float64frombits(binary.BigEndian.Uint64(body))), true
	case tag == tagDecimal && (n == 9 || n == 17 || n == 18 || n == 33 || n == 34):
		return appendDecimalText(dst, body[:n&^7], int(body[n-1])), true
	}
	return nil, false
}

// appendFloatText prints the shortest digits, always in a form that reads back as a float.
func appendFloatText(dst []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "1e999"...)
	case math.IsInf(f, -1):
		return append(dst, "-1e999"...)
	}
	dst = text.AppendFloat(dst, f, 64)
	if n := len(dst); dst[n-3] == '-' && dst[n-2] == '0' { // 1e-07 becomes 1e-7
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst
}

func appendDecimalText(dst, value []byte, scale int) []byte {
	littleEndian := slices.Clone(value)
	slices.Reverse(littleEndian)
	return text.AppendDecimal(dst, littleEndian, scale)
}
