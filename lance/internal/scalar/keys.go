package scalar

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

const signBit = 1 << 63

// keys is a list of values, in a form that is compared in the same way for all types. A
// boolean, or a number of up to 8 bytes, is a narrow key: a 64-bit word whose unsigned
// order is that of the values. Any other value is a wide key: a byte string, with a
// word that holds its first 8 bytes and decides most comparisons.
type keys struct {
	words   []uint64
	offsets []int64 // into bytes, one more than words; nil if narrow
	bytes   []byte
}

func (k *keys) len() int        { return len(k.words) }
func (k *keys) wide() bool      { return k.offsets != nil }
func (k *keys) at(i int) []byte { return k.bytes[k.offsets[i]:k.offsets[i+1]] }

// reset empties k and keeps its memory.
func (k *keys) reset(wide bool) {
	k.words, k.bytes = poison.Reuse(k.words), poison.Reuse(k.bytes)
	if wide {
		k.offsets = append(poison.Reuse(k.offsets), 0)
	}
}

// add appends the keys from lo up to hi of another list.
func (k *keys) add(from *keys, lo, hi int) {
	k.words = append(k.words, from.words[lo:hi]...)
	if k.wide() {
		shift := int64(len(k.bytes)) - from.offsets[lo]
		for _, offset := range from.offsets[lo+1 : hi+1] {
			k.offsets = append(k.offsets, offset+shift)
		}
		k.bytes = append(k.bytes, from.bytes[from.offsets[lo]:from.offsets[hi]]...)
	}
}

// slice shares the memory of k.
func (k *keys) slice(lo, hi int) keys {
	if !k.wide() {
		return keys{words: k.words[lo:hi]}
	}
	return keys{k.words[lo:hi], k.offsets[lo : hi+1], k.bytes}
}

func compare(a *keys, i int, b *keys, j int) int {
	if x, y := a.words[i], b.words[j]; x != y || !a.wide() {
		return cmp.Compare(x, y)
	}
	return bytes.Compare(a.at(i), b.at(j))
}

// prefix returns the first eight bytes, padded with zeros, as a number.
func prefix(b []byte) uint64 {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b)
	}
	var word uint64
	for i, c := range b {
		word |= uint64(c) << (56 - 8*i)
	}
	return word
}

// keyType converts between the arrays of a plain type and keys, without loss.
type keyType struct {
	arrow.DataType
	width int // 0 for booleans and strings
	wide  bool
}

func typeOf(t arrow.DataType) keyType {
	width := column.Width(t)
	return keyType{t, width, width > 8 || t.ID() == arrow.FIXED_SIZE_BINARY || arrow.IsBaseBinary(t.ID())}
}

// grow lengthens a slice by n, and returns that part. It at least doubles the
// capacity, where append would copy a long slice several times as often.
func grow[T any](s *[]T, n int) []T {
	if len(*s)+n > cap(*s) {
		*s = append(make([]T, 0, max(len(*s)+n, 2*cap(*s))), *s...)
	}
	*s = (*s)[:len(*s)+n]
	return (*s)[len(*s)-n:]
}

// add appends the values of a to k. The key of a NULL is arbitrary.
func (t keyType) add(k *keys, a arrow.Array) {
	if a.Len() == 0 {
		return
	}
	d, words := a.Data(), grow(&k.words, a.Len())
	switch id := t.ID(); {
	case id == arrow.BOOL:
		clear(words)
		for i, bits := 0, d.Buffers()[1].Bytes(); i < len(words); i++ {
			if bitutil.BitIsSet(bits, d.Offset()+i) {
				words[i] = 1
			}
		}
	case !t.wide:
		t.toWords(words, column.Values(d))
	case arrow.IsBinaryLike(id):
		addStrings(k, column.Offsets[int32](d), column.Bytes(d))
	case arrow.IsLargeBinaryLike(id):
		addStrings(k, column.Offsets[int64](d), column.Bytes(d))
	default:
		start := len(k.bytes)
		k.bytes = append(k.bytes, column.Values(d)...)
		for at := start; at < len(k.bytes); at += t.width {
			k.offsets = append(k.offsets, int64(at+t.width))
			if id != arrow.FIXED_SIZE_BINARY {
				slices.Reverse(k.bytes[at : at+t.width])
				k.bytes[at] ^= 0x80
			}
		}
	}
	for i := k.len() - a.Len(); t.wide && i < k.len(); i++ {
		k.words[i] = prefix(k.at(i))
	}
}

func addStrings[O int32 | int64](k *keys, offsets []O, data []byte) {
	shift := int64(len(k.bytes)) - int64(offsets[0])
	for i, out := 0, grow(&k.offsets, len(offsets)-1); i < len(out); i++ {
		out[i] = int64(offsets[i+1]) + shift
	}
	data = data[offsets[0]:offsets[len(offsets)-1]]
	copy(grow(&k.bytes, len(data)), data)
}

// signFlip is the bit to invert so that signed numbers sort as unsigned words.
func (t keyType) signFlip() uint64 {
	if arrow.IsUnsignedInteger(t.ID()) {
		return 0
	}
	return signBit
}

func (t keyType) toWords(words []uint64, values []byte) {
	switch t.width {
	case 1:
		widen(words, values, 56, t.signFlip())
	case 2:
		widen(words, arrow.GetData[uint16](values), 48, t.signFlip())
	case 4:
		widen(words, arrow.GetData[uint32](values), 32, t.signFlip())
	default:
		widen(words, arrow.GetData[uint64](values), 0, t.signFlip())
	}
	if arrow.IsFloating(t.ID()) {
		mirrorNegatives(words)
	}
}

type unsigned interface {
	uint8 | uint16 | uint32 | uint64
}

func widen[T unsigned](words []uint64, values []T, shift uint, flip uint64) {
	for i, v := range values[:len(words)] {
		words[i] = uint64(v)<<(shift&63) ^ flip
	}
}

func narrow[T unsigned](values []T, words []uint64, shift uint, flip uint64) {
	for i, word := range words {
		values[i] = T((word ^ flip) >> (shift & 63))
	}
}

// mirrorNegatives reverses the order of the words of negative floats.
func mirrorNegatives(words []uint64) {
	for i, word := range words {
		if word < signBit {
			words[i] = word ^ (signBit - 1)
		}
	}
}

// array returns a copy of the values of k.
func (t keyType) array(k *keys) arrow.Array {
	var offsets, values []byte
	switch id := t.ID(); {
	case id == arrow.BOOL:
		values = make([]byte, (k.len()+7)/8)
		for i, word := range k.words {
			values[i/8] |= byte(word) << (i % 8)
		}
	case !t.wide:
		values = t.fromWords(k.words)
	default:
		values = bytes.Clone(k.bytes[k.offsets[0]:k.offsets[k.len()]])
		for at := 0; arrow.IsDecimal(id) && at < len(values); at += t.width {
			values[at] ^= 0x80
			slices.Reverse(values[at : at+t.width])
		}
		if arrow.IsBinaryLike(id) {
			offsets = rebased[int32](k.offsets)
		} else if arrow.IsLargeBinaryLike(id) {
			offsets = rebased[int64](k.offsets)
		}
	}
	if offsets != nil {
		return column.New(t.DataType, k.len(), nil, offsets, values)
	}
	return column.New(t.DataType, k.len(), nil, values)
}

func rebased[O int32 | int64](offsets []int64) []byte {
	out := make([]O, len(offsets))
	for i, offset := range offsets {
		out[i] = O(offset - offsets[0])
	}
	return arrow.GetBytes(out)
}

func (t keyType) fromWords(words []uint64) []byte {
	if arrow.IsFloating(t.ID()) {
		words = slices.Clone(words)
		mirrorNegatives(words)
	}
	values := make([]byte, len(words)*t.width)
	switch t.width {
	case 1:
		narrow(values, words, 56, t.signFlip())
	case 2:
		narrow(arrow.GetData[uint16](values), words, 48, t.signFlip())
	case 4:
		narrow(arrow.GetData[uint32](values), words, 32, t.signFlip())
	default:
		narrow(arrow.GetData[uint64](values), words, 0, t.signFlip())
	}
	return values
}

// keysOf returns the keys of a in new memory.
func (t keyType) keysOf(a arrow.Array) *keys {
	k := &keys{}
	k.reset(t.wide)
	t.add(k, a)
	return k
}

func uint64Array(values []uint64) arrow.Array {
	return column.FromValues(arrow.PrimitiveTypes.Uint64, values)
}
