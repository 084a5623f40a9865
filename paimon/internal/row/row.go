package row

import (
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Value is one field of a row.
type Value struct {
	Null bool
	// Int is an integer, a float's bits, a short decimal's digits, days or milliseconds.
	Int int64
	// Nanos are those of a timestamp's millisecond.
	Nanos int32
	// Bytes are a string, or a long decimal's digits in big-endian two's complement.
	Bytes []byte
}

// Empty is the row without fields.
var Empty = Append(nil, nil, nil)

var errRow = errors.New("a partition or a row of statistics is malformed")

// Supports says whether graft can put values of a type in a row.
func Supports(t *schema.Type) bool { return t.Arrow != nil && t.Children == nil && t.Name != "BLOB" }

type layout uint8

const (
	inSlot layout = iota
	asBytes
	longDecimal
	fineTimestamp
)

// layoutOf also returns the bytes of a slot that a number takes.
func layoutOf(t *schema.Type) (layout, int) {
	switch a := t.Arrow.(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return asBytes, 0
	case *arrow.Decimal128Type:
		if a.Precision > 18 {
			return longDecimal, 0
		}
		return inSlot, 8
	case *arrow.TimestampType:
		if t.Precision > 3 {
			return fineTimestamp, 0
		}
	}
	return inSlot, (t.Arrow.(arrow.FixedWidthDataType).BitWidth() + 7) / 8
}

func headerBytes(fields int) int { return (fields + 71) / 64 * 8 }

// Append encodes a row.
func Append(dst []byte, types []*schema.Type, values []Value) []byte {
	return appendRow(dst, types, values, false)
}

// AppendKey encodes a row as Java does before it hashes one: a NULL keeps the room that
// a long decimal or a fine timestamp would take.
func AppendKey(dst []byte, types []*schema.Type, values []Value) []byte {
	return appendRow(dst, types, values, true)
}

func appendRow(dst []byte, types []*schema.Type, values []Value, keepRoom bool) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(types)))
	start, header := len(dst), headerBytes(len(types))
	dst = append(dst, make([]byte, header+8*len(types))...)
	for i, v := range values {
		slot, offset := start+header+8*i, uint64(len(dst)-start)<<32
		var word uint64
		switch kind, width := layoutOf(types[i]); {
		case v.Null:
			dst[start+1+i/8] |= 1 << (i % 8)
			if keepRoom && kind == longDecimal {
				word, dst = offset, append(dst, make([]byte, 16)...)
			} else if keepRoom && kind == fineTimestamp {
				word, dst = offset, append(dst, make([]byte, 8)...)
			}
		case kind == inSlot:
			word = uint64(v.Int) << (64 - 8*width) >> (64 - 8*width)
		case kind == fineTimestamp:
			word, dst = offset|uint64(v.Nanos), binary.LittleEndian.AppendUint64(dst, uint64(v.Int))
		case kind == asBytes && len(v.Bytes) < 8:
			copy(dst[slot:], v.Bytes)
			dst[slot+7] = 0x80 | byte(len(v.Bytes))
			continue
		default:
			padding := -len(v.Bytes) & 7
			if kind == longDecimal {
				padding = 16 - len(v.Bytes)
			}
			word, dst = offset|uint64(len(v.Bytes)), append(append(dst, v.Bytes...), make([]byte, padding)...)
		}
		binary.LittleEndian.PutUint64(dst[slot:], word)
	}
	return dst
}

// Field decodes field i of a row that must have so many. Its bytes are the row's.
func Field(data []byte, fields, i int, t *schema.Type) (Value, error) {
	header := headerBytes(fields)
	if len(data) < 4+header+8*fields || binary.BigEndian.Uint32(data) != uint32(fields) {
		return Value{}, errRow
	}
	data = data[4:]
	if data[1+i/8]>>(i%8)&1 == 1 {
		return Value{Null: true}, nil
	}
	slot := data[header+8*i:][:8]
	word := binary.LittleEndian.Uint64(slot)
	offset, length := word>>32, word&(1<<32-1)
	switch kind, width := layoutOf(t); {
	case kind == inSlot:
		return Value{Int: int64(word) << (64 - 8*width) >> (64 - 8*width)}, nil
	case kind == asBytes && slot[7] >= 0x80 && slot[7] < 0x88:
		return Value{Bytes: slot[:slot[7]&7]}, nil
	case kind == fineTimestamp && length < 1e6 && offset+8 <= uint64(len(data)):
		return Value{Int: int64(binary.LittleEndian.Uint64(data[offset:])), Nanos: int32(length)}, nil
	case (kind == asBytes || kind == longDecimal && length > 0 && length <= 16) && offset+length <= uint64(len(data)):
		return Value{Bytes: data[offset:][:length]}, nil
	}
	return Value{}, errRow
}

// Decode decodes all of a row.
func Decode(data []byte, types []*schema.Type) (values []Value, err error) {
	values = make([]Value, len(types))
	for i := 0; i < len(types) && err == nil; i++ {
		values[i], err = Field(data, len(types), i, types[i])
	}
	return values, err
}

// Equals says whether two values of one type are the same, as two NULLs are.
func (v Value) Equals(other Value) bool {
	return v.Null == other.Null && v.Int == other.Int && v.Nanos == other.Nanos && string(v.Bytes) == string(other.Bytes)
}
