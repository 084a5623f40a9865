package row

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// At returns one value of an array of a type. Its bytes may be the array's.
func At(a arrow.Array, i int, t *schema.Type) Value {
	if a.IsNull(i) {
		return Value{Null: true}
	}
	switch a := a.(type) {
	case *array.Boolean:
		if a.Value(i) {
			return Value{Int: 1}
		}
		return Value{}
	case *array.String, *array.Binary:
		offsets := column.Offsets[int32](a.Data())
		return Value{Bytes: column.Bytes(a.Data())[offsets[i]:offsets[i+1]]}
	case *array.Timestamp:
		return fromTicks(int64(a.Value(i)), t)
	case *array.Decimal128:
		n := a.Value(i)
		if kind, _ := layoutOf(t); kind == inSlot {
			return Value{Int: int64(n.LowBits())}
		}
		digits := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n.HighBits())), n.LowBits())
		for len(digits) > 1 && int8(digits[0]) == int8(digits[1])>>7 {
			digits = digits[1:]
		}
		return Value{Bytes: digits}
	}
	var word [8]byte
	width := column.Width(t.Arrow)
	copy(word[8-width:], column.Values(a.Data())[i*width:])
	return Value{Int: int64(binary.LittleEndian.Uint64(word[:])) >> (64 - 8*width)}
}

// fromTicks returns the value of an integer as an array of the type holds it.
func fromTicks(ticks int64, t *schema.Type) Value {
	stamp, ok := t.Arrow.(*arrow.TimestampType)
	if !ok {
		return Value{Int: ticks}
	}
	nanos := int64(stamp.Unit.Multiplier())
	if nanos >= 1e6 {
		return Value{Int: ticks * (nanos / 1e6)}
	}
	millis, rest := ticks/(1e6/nanos), ticks%(1e6/nanos)*nanos
	if rest < 0 {
		millis, rest = millis-1, rest+1e6
	}
	return Value{Int: millis, Nanos: int32(rest)}
}

// Ticks is the reverse of fromTicks. It rounds down, and stops at the ends of int64.
func (v Value) Ticks(t *schema.Type) int64 {
	stamp, ok := t.Arrow.(*arrow.TimestampType)
	if !ok {
		return v.Int
	}
	nanos := int64(stamp.Unit.Multiplier())
	switch perMilli := 1e6 / nanos; {
	case perMilli == 0 && v.Int%1000 < 0:
		return v.Int/1000 - 1
	case perMilli == 0:
		return v.Int / 1000
	case v.Int >= math.MaxInt64/perMilli:
		return math.MaxInt64
	case v.Int < math.MinInt64/perMilli:
		return math.MinInt64
	default:
		return v.Int*perMilli + int64(v.Nanos)/nanos
	}
}

// Repeat returns an array that has the value n times.
func (v Value) Repeat(t *schema.Type, n int) (arrow.Array, error) {
	if v.Null {
		return column.Nulls(t.Arrow, n), nil
	}
	one := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(v.Ticks(t))), uint64(v.Int>>63))
	switch kind, _ := layoutOf(t); {
	case t.Arrow.ID() == arrow.BOOL:
		return column.New(t.Arrow, n, nil, bytes.Repeat([]byte{-byte(min(uint64(v.Int), 1))}, (n+7)/8)), nil
	case kind == asBytes:
		if n*len(v.Bytes) > math.MaxInt32 {
			return nil, column.ErrTooLarge
		}
		offsets := make([]int32, n+1)
		for i := range offsets {
			offsets[i] = int32(i * len(v.Bytes))
		}
		return column.New(t.Arrow, n, nil, arrow.GetBytes(offsets), bytes.Repeat(v.Bytes, n)), nil
	case kind == longDecimal:
		one = append(bytes.Repeat([]byte{byte(int8(v.Bytes[0]) >> 7)}, 16-len(v.Bytes)), v.Bytes...)
		slices.Reverse(one)
	}
	return column.New(t.Arrow, n, nil, bytes.Repeat(one[:column.Width(t.Arrow)], n)), nil
}

// Compare orders two values of a type, neither NULL. Floats are in Java's order,
// in which the zeros differ.
func Compare(a, b Value, t *schema.Type) int {
	switch kind, _ := layoutOf(t); {
	case kind == asBytes:
		return bytes.Compare(a.Bytes, b.Bytes)
	case kind == longDecimal:
		return bigOf(a.Bytes).Cmp(bigOf(b.Bytes))
	case arrow.IsFloating(t.Arrow.ID()) && a.Int < 0 && b.Int < 0:
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(a.Int, b.Int), cmp.Compare(a.Nanos, b.Nanos))
}

func bigOf(digits []byte) *big.Int {
	n := new(big.Int).SetBytes(digits)
	if digits[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return n
}
