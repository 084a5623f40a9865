package keys

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Batch is a run of encoded keys.
type Batch struct {
	Hashes []uint64
	// Valid has a bit for each row that can match. Nil means all.
	Valid []byte
	// Offsets and Bytes hold the keys, unless the hashes identify them.
	Offsets []int32
	Bytes   []byte
}

// Key returns the bytes of row i, in a batch that has Offsets.
func (b *Batch) Key(i int) []byte { return b.Bytes[b.Offsets[i]:b.Offsets[i+1]] }

// CanMatch says whether row i has a key that can equal another.
func (b *Batch) CanMatch(i int) bool { return b.Valid == nil || bitutil.BitIsSet(b.Valid, i) }

// Arrays returns the batch as two Arrow arrays that share its memory.
func (b *Batch) Arrays() (hashes, keys arrow.Array) {
	n := len(b.Hashes)
	hashes = column.New(arrow.PrimitiveTypes.Uint64, n, b.Valid, arrow.GetBytes(b.Hashes))
	if b.Offsets == nil {
		return hashes, array.NewNull(n)
	}
	return hashes, binaryArray(b.Offsets, b.Bytes)
}

func binaryArray(offsets []int32, bytes []byte) arrow.Array {
	return column.New(arrow.BinaryTypes.Binary, len(offsets)-1, nil, arrow.GetBytes(offsets), bytes)
}

// FromArrays is the reverse of Arrays.
func FromArrays(hashes, keys arrow.Array) Batch {
	b := Batch{Hashes: column.ValuesOf[uint64](hashes), Valid: column.Validity(hashes)}
	if keys.DataType().ID() != arrow.NULL {
		b.Offsets, b.Bytes = column.Offsets[int32](keys.Data()), column.Bytes(keys.Data())
	}
	return b
}

// Partition assigns a hash to one of n partitions. It stirs the hash once more,
// so that the keys of one partition still spread over a whole Table.
func Partition(hash uint64, n int) int {
	return int((hash * 0x9E3779B97F4A7C15 >> 32) * uint64(n) >> 32)
}

// Append adds row i of another batch, which must be one that can match.
func (b *Batch) Append(from *Batch, i int) {
	b.Hashes = append(b.Hashes, from.Hashes[i])
	if from.Offsets == nil {
		return
	}
	if b.Offsets == nil {
		b.Offsets = []int32{0}
	}
	b.Bytes = append(b.Bytes, from.Key(i)...)
	b.Offsets = append(b.Offsets, int32(len(b.Bytes)))
}
