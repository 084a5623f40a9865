package lsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Keys are the encoded keys of a batch of records.
type Keys struct {
	prefixes []uint64
	// offsets is nil if each prefix is the whole key.
	offsets []int32
	data    []byte
}

// Len is the number of keys.
func (k *Keys) Len() int { return len(k.prefixes) }

// Size is about the memory that the keys take.
func (k *Keys) Size() int64 { return int64(12*len(k.prefixes) + len(k.data)) }

func (k *Keys) bytes(i int) []byte { return k.data[k.offsets[i]:k.offsets[i+1]] }

// Compare orders key i of a and key k of b, which are of the same types.
func Compare(a *Keys, i int, b *Keys, k int) int {
	if x, y := a.prefixes[i], b.prefixes[k]; x != y || a.offsets == nil {
		return cmp.Compare(x, y)
	}
	return bytes.Compare(a.bytes(i), b.bytes(k))
}

// Encode returns the keys of some rows. The columns have no NULL and no nested type.
func Encode(columns []arrow.Array) Keys {
	parts := partsOf(columns)
	width := 0
	for _, p := range parts {
		width += cmp.Or(p.width, math.MaxInt16)
	}
	switch first := parts[0]; {
	case width <= 8:
		at := first.width
		for _, p := range parts[1:] {
			for i, word := range p.high {
				first.high[i] |= word >> (8 * at)
			}
			at += p.width
		}
		return Keys{prefixes: first.high}
	case len(parts) == 1 && first.width == 0:
		return withPrefixes(first.offsets, first.data)
	}
	offsets := make([]int32, columns[0].Len()+1)
	var data []byte
	for i := range offsets[1:] {
		for k := range parts {
			data = parts[k].appendValue(data, i)
		}
		offsets[i+1] = int32(len(data))
	}
	return withPrefixes(offsets, data)
}

// EncodeNullable is Encode for the columns that order the records of one key. NULL comes
// first, also where the other values descend.
func EncodeNullable(columns []arrow.Array, descending bool) Keys {
	parts := partsOf(columns)
	offsets := make([]int32, columns[0].Len()+1)
	var data []byte
	for i := range offsets[1:] {
		for k := range parts {
			p := &parts[k]
			if p.valid != nil && !bitutil.BitIsSet(p.valid, i) {
				data = append(data, 0)
				continue
			}
			start := len(data) + 1
			data = p.appendValue(append(data, 1), i)
			for at := start; descending && at < len(data); at++ {
				data[at] = ^data[at]
			}
		}
		offsets[i+1] = int32(len(data))
	}
	return withPrefixes(offsets, data)
}

// IsNull says whether all of so many columns are NULL in a key of EncodeNullable.
func (k *Keys) IsNull(i, columns int) bool { return len(k.bytes(i)) == columns }

func withPrefixes(offsets []int32, data []byte) Keys {
	k := Keys{prefixes: make([]uint64, len(offsets)-1), offsets: offsets, data: data}
	for i := range k.prefixes {
		k.prefixes[i] = prefixOf(k.bytes(i))
	}
	return k
}

// prefixOf returns the first eight bytes, with zeros for any that are missing.
func prefixOf(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// part is one column of a key.
type part struct {
	// width is 0 for a text or a binary, which has offsets and data.
	width   int
	offsets []int32
	data    []byte
	// high has the first eight bytes of each encoded value, and low any others.
	high, low []uint64
	valid     []byte
}

func partsOf(columns []arrow.Array) []part {
	parts := make([]part, len(columns))
	for i, a := range columns {
		parts[i] = partOf(a)
		if a.NullN() > 0 {
			parts[i].valid = column.Validity(a)
		}
	}
	return parts
}

const signBit = 1 << 63

func partOf(a arrow.Array) part {
	if id := a.DataType().ID(); id == arrow.STRING || id == arrow.BINARY {
		return part{offsets: column.Offsets[int32](a.Data()), data: column.Bytes(a.Data())}
	}
	p := part{width: max(column.Width(a.DataType()), 1), high: make([]uint64, a.Len())}
	switch a := a.(type) {
	case *array.Boolean:
		for i, flag := range column.Flags(a) {
			p.high[i] = uint64(flag) << 56
		}
	case *array.Decimal128:
		p.low = make([]uint64, a.Len())
		for i, v := range a.Values() {
			p.high[i] = uint64(v.HighBits()) ^ signBit
			p.low[i] = v.LowBits()
		}
	case *array.Float32:
		for i, v := range a.Float32Values() {
			p.high[i] = orderedFloat(uint64(math.Float32bits(v))<<32, math.IsNaN(float64(v))) &^ math.MaxUint32
		}
	case *array.Float64:
		for i, v := range a.Float64Values() {
			p.high[i] = orderedFloat(math.Float64bits(v), math.IsNaN(v))
		}
	default:
		switch data := column.Values(a.Data()); p.width {
		case 1:
			orderedIntegers(p.high, arrow.GetData[int8](data), 56)
		case 2:
			orderedIntegers(p.high, arrow.GetData[int16](data), 48)
		case 4:
			orderedIntegers(p.high, arrow.GetData[int32](data), 32)
		default:
			orderedIntegers(p.high, arrow.GetData[int64](data), 0)
		}
	}
	return p
}

func orderedIntegers[T int8 | int16 | int32 | int64](words []uint64, values []T, shift uint) {
	for i, v := range values[:len(words)] {
		words[i] = uint64(v)<<shift ^ signBit
	}
}

// orderedFloat puts -0 before 0, and makes all NaNs equal and greatest.
func orderedFloat(bits uint64, isNaN bool) uint64 {
	switch {
	case isNaN:
		return math.MaxUint64
	case bits&signBit != 0:
		return ^bits
	}
	return bits | signBit
}

func (p *part) appendValue(dst []byte, i int) []byte {
	switch {
	case p.low != nil:
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, p.high[i]), p.low[i])
	case p.width > 0:
		return binary.BigEndian.AppendUint64(dst, p.high[i])[:len(dst)+p.width]
	}
	for rest := p.data[p.offsets[i]:p.offsets[i+1]]; ; {
		zero := bytes.IndexByte(rest, 0)
		if zero < 0 {
			return append(append(dst, rest...), 0, 0)
		}
		dst = append(append(dst, rest[:zero]...), 0, 0xff)
		rest = rest[zero+1:]
	}
}
