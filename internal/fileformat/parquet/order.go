package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// order is the sort order of a leaf's type. The zero value is that of a type without one.
type order struct {
	compare func(a, b []byte) int
	// extremes finds the least and the greatest of one or more values in the plain
	// encoding. It reports false if they have none.
	extremes func(plain []byte) (low, high []byte, ok bool)
}

// orderOf leaves out half floats, which few readers compare, and JSON, whose cut bound
// would be no JSON.
func orderOf(e element) order {
	unsigned := e.logical.kind == logicalInteger && !e.logical.signed
	switch kind := e.logical.kind; {
	case kind == logicalNull, kind == logicalFloat16, kind == logicalJSON, e.length > longestBound:
		return order{}
	case e.physical == typeBool:
		return integerOrder[uint8]()
	case e.physical == typeInt32 && unsigned:
		return integerOrder[uint32]()
	case e.physical == typeInt32:
		return integerOrder[int32]()
	case e.physical == typeInt64 && unsigned:
		return integerOrder[uint64]()
	case e.physical == typeInt64:
		return integerOrder[int64]()
	case e.physical == typeFloat:
		return order{compareNumbers[float32], extremeFloats[float32]}
	case e.physical == typeDouble:
		return order{compareNumbers[float64], extremeFloats[float64]}
	case e.physical == typeBytes:
		return order{bytes.Compare, extremeArrays}
	case kind == logicalDecimal:
		return fixedOrder(e.length, compareDecimals)
	}
	return fixedOrder(e.length, bytes.Compare)
}

type integer interface {
	uint8 | int32 | uint32 | int64 | uint64
}

func integerOrder[T integer]() order { return order{compareNumbers[T], extremeIntegers[T]} }

func compareNumbers[T integer | float32 | float64](a, b []byte) int {
	var pair [2]T
	both := arrow.GetBytes(pair[:])
	copy(both, a)
	copy(both[len(both)/2:], b)
	return cmp.Compare(pair[0], pair[1])
}

// compareDecimals takes two big-endian numbers of one size.
func compareDecimals(a, b []byte) int {
	return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
}

func fixedOrder(width int, compare func(a, b []byte) int) order {
	return order{compare, func(plain []byte) (low, high []byte, _ bool) {
		low, high = plain[:width], plain[:width]
		for value := range slices.Chunk(plain, width) {
			if compare(value, low) < 0 {
				low = value
			} else if compare(value, high) > 0 {
				high = value
			}
		}
		return low, high, true
	}}
}

func extremeIntegers[T integer](plain []byte) (low, high []byte, _ bool) {
	values := arrow.GetData[T](plain)
	least, most := values[0], values[0]
	for _, v := range values {
		least, most = min(least, v), max(most, v)
	}
	return arrow.GetBytes([]T{least}), arrow.GetBytes([]T{most}), true
}

// extremeFloats gives no bounds beside a NaN. The format allows those of the other values,
// but an engine that sorts NaN last would then skip rows that match "x > 1".
func extremeFloats[T float32 | float64](plain []byte) (low, high []byte, _ bool) {
	values := arrow.GetData[T](plain)
	least, most := values[0], values[0]
	for _, v := range values {
		switch {
		case v >= least && v <= most:
		case v < least:
			least = v
		case v > most:
			most = v
		default:
			return nil, nil, false
		}
	}
	// The format wants -0 as a lower bound, and +0 as an upper one.
	var zero T
	if least == 0 {
		least = -zero
	}
	if most == 0 {
		most = zero
	}
	return arrow.GetBytes([]T{least}), arrow.GetBytes([]T{most}), true
}

// extremeArrays compares whole byte arrays only where their first 16 bytes leave doubt.
func extremeArrays(plain []byte) (low, high []byte, _ bool) {
	low = plain[4:][:binary.LittleEndian.Uint32(plain)]
	high = low
	least, most := prefixOf(low), prefixOf(high)
	for {
		plain = skipBetween(plain, least, most)
		if len(plain) == 0 {
			return low, high, true
		}
		value := plain[4:][:binary.LittleEndian.Uint32(plain)]
		plain = plain[4+len(value):]
		if bytes.Compare(value, high) > 0 {
			high, most = value, prefixOf(value)
		} else if bytes.Compare(value, low) < 0 {
			low, least = value, prefixOf(value)
		}
	}
}

// prefix is the first 16 bytes of a byte array, padded with zeros, as two big-endian words.
type prefix [2]uint64

func prefixOf(value []byte) prefix {
	var padded [16]byte
	copy(padded[:], value)
	return prefix{binary.BigEndian.Uint64(padded[:]), binary.BigEndian.Uint64(padded[8:])}
}

// prefixMasks has, for each length, the bits of a prefix that belong to the array.
var prefixMasks = func() (masks [17]prefix) {
	for n := range masks {
		masks[n] = prefixOf(bytes.Repeat([]byte{0xff}, n))
	}
	return masks
}()

// skipBetween drops the leading byte arrays whose prefixes surely lie between two others.
func skipBetween(plain []byte, least, most prefix) []byte {
	at := 0
	for at+20 <= len(plain) {
		next := plain[at : at+20 : at+20]
		size := binary.LittleEndian.Uint32(next)
		mask := &prefixMasks[min(size, 16)]
		first, second := binary.BigEndian.Uint64(next[4:])&mask[0], binary.BigEndian.Uint64(next[12:])&mask[1]
		_, borrow := bits.Sub64(least[1], second, 0)
		_, above := bits.Sub64(least[0], first, borrow)
		_, borrow = bits.Sub64(second, most[1], 0)
		_, below := bits.Sub64(first, most[0], borrow)
		if above&below == 0 {
			break
		}
		at += 4 + int(size)
	}
	return plain[at:]
}
