// Package keys turns key columns into hashes and bytes that are equal exactly
// when the keys are, and holds the hash table that matches them.
package keys

//go:generate go run -C ../../../tools/kernels . -out ../../internal/arrays/keys/asm_amd64.s -stubs ../../internal/arrays/keys/asm_amd64.go -pkg keys

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

// Part describes one column of a key.
type Part struct {
	Type     arrow.DataType
	NullSafe bool // NULL equals NULL
}

// Supported says whether a plain type can be part of a key.
func Supported(t arrow.DataType) bool {
	return t.ID() == arrow.BOOL || arrow.IsBaseBinary(t.ID()) || column.Width(t) > 0
}

// Encoder encodes batches of keys, for one goroutine. Encoders with the same
// parts and seed agree, in any process.
//
// A key of up to eight fixed bytes becomes one word, and since its hash is a
// bijection, the hash alone identifies it. Any other key is a byte string: each
// part in turn, after a presence byte if it is null-safe and a length if it is
// of variable width. A lone string is its own bytes.
type Encoder struct {
	parts []Part
	seed  uint64
	exact bool

	hashes  []uint64
	words   []uint64
	offsets []int32
	cursors []int32
	bytes   []byte
}

// NewEncoder returns an encoder for keys of the given parts.
func NewEncoder(parts []Part, seed uint64) *Encoder {
	total := 0
	for _, p := range parts {
		total += column.UnpackedWidth(p.Type)
		if p.NullSafe || arrow.IsBaseBinary(p.Type.ID()) {
			total += 9
		}
	}
	return &Encoder{parts: parts, seed: seed, exact: total <= 8}
}

func resize[T any](s []T, n int) []T { return slices.Grow(poison.Reuse(s), n)[:n] }

// Encode returns the keys of columns, which have the types of the parts. The
// batch may share memory with columns, and lasts until the next call.
func (e *Encoder) Encode(columns []arrow.Array) (Batch, error) {
	n := columns[0].Len()
	e.hashes = resize(e.hashes, n)
	b := Batch{Hashes: e.hashes, Valid: e.validity(columns)}
	switch {
	case e.exact:
		mix(b.Hashes, e.pack(columns), e.seed)
		return b, nil
	case len(columns) == 1 && !e.parts[0].NullSafe && arrow.IsBinaryLike(columns[0].DataType().ID()):
		b.Offsets, b.Bytes = column.Offsets[int32](columns[0].Data()), column.Bytes(columns[0].Data())
	default:
		if err := e.concatenate(columns); err != nil {
			return Batch{}, err
		}
		b.Offsets, b.Bytes = e.offsets, e.bytes
	}
	if n > 0 {
		b.hashKeys(e.seed)
	}
	return b, nil
}

// validity marks the rows that can match: no NULL in a part that is not null-safe.
func (e *Encoder) validity(columns []arrow.Array) (valid []byte) {
	for k, a := range columns {
		if e.parts[k].NullSafe || a.NullN() == 0 {
			continue
		}
		bits := column.Validity(a)
		for i := range valid {
			bits[i] &= valid[i]
		}
		valid = bits
	}
	return valid
}

// pack joins fixed-width parts into one word a row.
func (e *Encoder) pack(columns []arrow.Array) []uint64 {
	if a := columns[0]; column.UnpackedWidth(a.DataType()) == 8 {
		return arrow.GetData[uint64](canonical(a))
	}
	e.words = resize(e.words, columns[0].Len())
	clear(e.words)
	for _, a := range columns {
		switch values := canonical(a); column.UnpackedWidth(a.DataType()) {
		case 1:
			shiftIn(e.words, values, 8)
		case 2:
			shiftIn(e.words, arrow.GetData[uint16](values), 16)
		case 4:
			shiftIn(e.words, arrow.GetData[uint32](values), 32)
		default:
			width := column.UnpackedWidth(a.DataType())
			for i := range e.words {
				for _, b := range values[i*width : (i+1)*width] {
					e.words[i] = e.words[i]<<8 | uint64(b)
				}
			}
		}
	}
	return e.words
}

func shiftIn[W uint8 | uint16 | uint32](words []uint64, values []W, bits uint) {
	for i, v := range values {
		words[i] = words[i]<<bits | uint64(v)
	}
}

// canonical returns a fixed-width column's bytes such that equal values have
// equal bytes.
func canonical(a arrow.Array) []byte {
	switch a := a.(type) {
	case *array.Boolean:
		return column.Flags(a)
	case *array.Float16:
		return withoutNegativeZero[uint16](a, 1<<15)
	case *array.Float32:
		return withoutNegativeZero[uint32](a, 1<<31)
	case *array.Float64:
		return withoutNegativeZero[uint64](a, 1<<63)
	}
	return column.Values(a.Data())
}

func withoutNegativeZero[W uint16 | uint32 | uint64](a arrow.Array, sign W) []byte {
	words := column.ValuesOf[W](a)
	if slices.Contains(words, sign) {
		words = slices.Clone(words)
		for i, w := range words {
			if w == sign {
				words[i] = 0
			}
		}
	}
	return arrow.GetBytes(words)
}

// concatenate fills e.offsets and e.bytes, one column at a time.
func (e *Encoder) concatenate(columns []arrow.Array) error {
	n := columns[0].Len()
	e.offsets, e.cursors = resize(e.offsets, n+1), resize(e.cursors, n)
	sizes, fixed, total := e.cursors, 0, int64(0)
	clear(sizes)
	for k, a := range columns {
		fixed += column.UnpackedWidth(a.DataType())
		if e.parts[k].NullSafe {
			fixed++
		}
		total += column.Size(a) + 2*int64(n)
		switch id := a.DataType().ID(); {
		case arrow.IsBinaryLike(id):
			addSizes(sizes, column.Offsets[int32](a.Data()), nullsOf(a))
		case arrow.IsLargeBinaryLike(id):
			addSizes(sizes, column.Offsets[int64](a.Data()), nullsOf(a))
		}
	}
	if total > math.MaxInt32 {
		return column.ErrTooLarge
	}
	e.offsets[0] = 0
	for i, size := range sizes {
		e.offsets[i+1] = e.offsets[i] + size + int32(fixed)
	}
	copy(e.cursors, e.offsets)
	e.bytes = resize(e.bytes, int(e.offsets[n]))
	clear(e.bytes)
	for k, a := range columns {
		e.appendPart(a, e.parts[k].NullSafe)
	}
	return nil
}

// nulls tells which rows of an array are NULL, without an interface call.
type nulls struct {
	bits  []byte
	start int
}

func nullsOf(a arrow.Array) nulls {
	if a.NullN() == 0 {
		return nulls{}
	}
	return nulls{a.NullBitmapBytes(), a.Data().Offset()}
}

func (n nulls) at(i int) bool { return n.bits != nil && bitutil.BitIsNotSet(n.bits, n.start+i) }

func addSizes[O int32 | int64](sizes []int32, offsets []O, null nulls) {
	for i := range sizes {
		sizes[i] += 4
		if !null.at(i) {
			sizes[i] += int32(offsets[i+1] - offsets[i])
		}
	}
}

// appendPart leaves the bytes of a NULL at zero.
func (e *Encoder) appendPart(a arrow.Array, nullSafe bool) {
	null := nullsOf(a)
	if nullSafe {
		for i, at := range e.cursors {
			e.cursors[i]++
			if !null.at(i) {
				e.bytes[at] = 1
			}
		}
	}
	switch id := a.DataType().ID(); {
	case arrow.IsBinaryLike(id):
		appendStrings(e, column.Offsets[int32](a.Data()), column.Bytes(a.Data()), null)
	case arrow.IsLargeBinaryLike(id):
		appendStrings(e, column.Offsets[int64](a.Data()), column.Bytes(a.Data()), null)
	default:
		values, width := canonical(a), column.UnpackedWidth(a.DataType())
		for i, at := range e.cursors {
			e.cursors[i] += int32(width)
			if !null.at(i) {
				copy(e.bytes[at:], values[i*width:(i+1)*width])
			}
		}
	}
}

func appendStrings[O int32 | int64](e *Encoder, offsets []O, bytes []byte, null nulls) {
	for i, at := range e.cursors {
		n := 0
		if !null.at(i) {
			n = copy(e.bytes[at+4:], bytes[offsets[i]:offsets[i+1]])
			binary.LittleEndian.PutUint32(e.bytes[at:], uint32(n))
		}
		e.cursors[i] += int32(4 + n)
	}
}

// FirstNonFinite returns the first row of a float column that holds NaN or an
// infinity, or -1.
func FirstNonFinite(a arrow.Array) int {
	switch a.DataType().ID() {
	case arrow.FLOAT16:
		return firstWithBits[uint16](a, 0x1f<<10)
	case arrow.FLOAT32:
		return firstWithBits[uint32](a, 0xff<<23)
	case arrow.FLOAT64:
		return firstWithBits[uint64](a, 0x7ff<<52)
	}
	return -1
}

func firstWithBits[W uint16 | uint32 | uint64](a arrow.Array, exponent W) int {
	for i, w := range column.ValuesOf[W](a) {
		if w&exponent == exponent && a.IsValid(i) {
			return i
		}
	}
	return -1
}
