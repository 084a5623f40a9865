// Package bucket computes in which of a partition's buckets Paimon keeps a row.
//
// The usual function encodes the bucket key as a row (see package row), leaves out the count
// of its fields, and hashes the rest by the 32-bit Murmur3 for x86 with the seed 42. A table
// with dynamic buckets records the same hashes of its keys in an index.
package bucket

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

const optionFunction = "bucket-function.type"

// Function is the bucket function of a table, for one goroutine.
type Function struct {
	columns []int
	types   []*schema.Type
	// modulus is set for the function mod, which takes the key itself for its hash.
	modulus bool
	hashes  []int32
}

// New refuses a function that graft does not know.
func New(s *schema.Schema) (*Function, error) {
	f := &Function{columns: s.BucketKey, types: s.Types(s.BucketKey), modulus: s.Is(optionFunction, "mod", "")}
	for i, t := range f.types {
		if !row.Supports(t) {
			return nil, fault.Unsupported("graft cannot hash the %s column %q, which is part of the table's bucket key; write the table with Paimon", t.Name, s.Fields[f.columns[i]].Name)
		}
	}
	isInteger := len(f.types) == 1 && slices.Contains([]string{"INT", "INTEGER", "BIGINT"}, f.types[0].Name)
	isKnown := s.Is(optionFunction, "default", "default") || f.modulus && isInteger
	if !isKnown {
		return nil, fault.Unsupported("the table has the option %s = %s, and graft writes only with default, or with mod of one INT or BIGINT; write the table with Paimon", optionFunction, s.Options[optionFunction])
	}
	return f, nil
}

// Buckets appends the bucket of each row to dst. columns are all of the table's, and count
// is the number of buckets of the rows' partition.
func (f *Function) Buckets(dst []int32, columns []arrow.Array, count int32) []int32 {
	if f.modulus {
		key := columns[f.columns[0]]
		for i := range key.Len() {
			dst = append(dst, int32((row.At(key, i, f.types[0]).Int%int64(count)+int64(count))%int64(count)))
		}
		return dst
	}
	f.hashes = f.Hashes(f.hashes[:0], columns)
	for _, hash := range f.hashes {
		rest := hash % count
		dst = append(dst, max(rest, -rest))
	}
	return dst
}

// Hashes appends the hash of each row's bucket key to dst. columns are all of the table's.
func (f *Function) Hashes(dst []int32, columns []arrow.Array) []int32 {
	first := columns[f.columns[0]]
	if len(f.columns) == 1 && first.DataType().ID() == arrow.INT64 && first.NullN() == 0 {
		header := mix(mix(seed, 0), 0)
		for _, v := range column.ValuesOf[int64](first) {
			dst = append(dst, finish(mix(mix(header, uint32(v)), uint32(v>>32)), 16))
		}
		return dst
	}
	var encoded []byte
	values := make([]row.Value, len(f.columns))
	for i := range first.Len() {
		for k, c := range f.columns {
			values[k] = row.At(columns[c], i, f.types[k])
		}
		encoded = row.AppendKey(encoded[:0], f.types, values)
		dst = append(dst, murmur(encoded[4:]))
	}
	return dst
}

const seed = 42

// murmur hashes whole words, as every row consists of.
func murmur(data []byte) int32 {
	state := uint32(seed)
	for i := 0; i < len(data); i += 4 {
		state = mix(state, binary.LittleEndian.Uint32(data[i:]))
	}
	return finish(state, uint32(len(data)))
}

func mix(state, word uint32) uint32 {
	word = bits.RotateLeft32(word*0xcc9e2d51, 15) * 0x1b873593
	return bits.RotateLeft32(state^word, 13)*5 + 0xe6546b64
}

func finish(state, length uint32) int32 {
	state ^= length
	state = (state ^ state>>16) * 0x85ebca6b
	state = (state ^ state>>13) * 0xc2b2ae35
	return int32(state ^ state>>16)
}
