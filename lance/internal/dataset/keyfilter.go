package dataset

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/lance/internal/bloom"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// A merge on a table's primary key tells Lance's writers which keys it inserted,
// so that they do not insert them too. The Bloom filter has a
// fixed size; Lance takes any other for a conflict.
const (
	keyFilterBytes       = 32 << 10
	keyFilterItems       = 8192
	keyFilterProbability = 0.00057
)

// hashedTypes are the types of key that every Lance with such filters hashes. One
// that cannot hash a key makes an empty filter, which collides with no other. Lance
// does start again after a commit that has no filter, so that is the safe thing to
// leave for any other type, even for fixed-size binary, which Lance 15 hashes.
var hashedTypes = []arrow.Type{
	arrow.INT32, arrow.INT64, arrow.UINT32, arrow.UINT64, arrow.STRING, arrow.LARGE_STRING, arrow.BINARY, arrow.LARGE_BINARY,
}

// primaryKey returns the columns of the declared key, or nil if there is none or a
// merge on it leaves no filter.
func (s *Snapshot) primaryKey() (columns []int) {
	for _, field := range s.FieldTree.PrimaryKey() {
		if field.Parent != nil || field.IsJSON() || !slices.Contains(hashedTypes, field.Declared().Type.ID()) {
			return nil
		}
		columns = append(columns, slices.Index(s.FieldTree.Fields, field))
	}
	return columns
}

// keyAppender returns what appends the bytes that Lance hashes for a row of one of
// the hashedTypes.
func keyAppender(a arrow.Array) func(key []byte, i int) []byte {
	word := binary.LittleEndian.AppendUint64
	switch a := a.(type) {
	case *array.Int32:
		return func(key []byte, i int) []byte { return word(key, uint64(a.Value(i))) }
	case *array.Int64:
		return func(key []byte, i int) []byte { return word(key, uint64(a.Value(i))) }
	case *array.Uint32:
		return func(key []byte, i int) []byte { return word(key, uint64(a.Value(i))) }
	case *array.Uint64:
		return func(key []byte, i int) []byte { return word(key, a.Value(i)) }
	case *array.String, *array.LargeString:
		texts := a.(interface{ Value(int) string })
		return func(key []byte, i int) []byte { return append(key, texts.Value(i)...) }
	default:
		values := a.(interface{ Value(int) []byte })
		return func(key []byte, i int) []byte { return append(key, values.Value(i)...) }
	}
}

// addKeys adds the key of each row to filter. A primary key is never NULL.
func addKeys(filter []byte, columns []arrow.Array, key []int) {
	parts := make([]func([]byte, int) []byte, len(key))
	for k, c := range key {
		parts[k] = keyAppender(columns[c])
	}
	var bytes []byte
	for i := range columns[0].Len() {
		bytes = bytes[:0]
		for _, part := range parts {
			bytes = part(bytes, i)
			if len(parts) > 1 {
				bytes = append(bytes, 0)
			}
		}
		bloom.Add(filter, bytes)
	}
}

// keyFilter unites the filters of the new fragments, if the merge was on the
// primary key.
func (u *update) keyFilter(on []int) *pb.KeyFilter {
	key := u.base.key
	if len(key) == 0 || !slices.Equal(slices.Sorted(slices.Values(key)), on) {
		return nil
	}
	united := &pb.KeyFilter_Bloom{Bitmap: make([]byte, keyFilterBytes), NumBits: 8 * keyFilterBytes, NumberOfItems: keyFilterItems, Probability: keyFilterProbability}
	for _, rows := range u.rows {
		for i, bits := range rows.KeyFilter[:min(len(rows.KeyFilter), keyFilterBytes)] {
			united.Bitmap[i] |= bits
		}
	}
	filter := &pb.KeyFilter{Bloom: united}
	for _, c := range key {
		filter.FieldIds = append(filter.FieldIds, u.base.FieldTree.Fields[c].ID)
	}
	return filter
}
