package dataset

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/cespare/xxhash/v2"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// A merge on a table's primary key tells Lance's writers which keys it inserted,
// so that they do not insert them too. The filter is Parquet's split-block Bloom
// filter over XXH64, of a fixed size; Lance takes any other for a conflict.
const (
	keyFilterBytes       = 32 << 10
	keyFilterItems       = 8192
	keyFilterProbability = 0.00057
)

var keyFilterSalts = [8]uint32{0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31}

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
		hash := xxhash.Sum64(bytes)
		block := filter[32*(hash>>32*(keyFilterBytes/32)>>32):]
		for w, salt := range keyFilterSalts {
			bit := uint32(hash) * salt >> 27
			block[4*w+int(bit/8)] |= 1 << (bit % 8)
		}
	}
}

// keyFilter unites the filters of the new fragments, if the merge was on the
// primary key.
func (u *update) keyFilter(on []int) *pb.KeyFilter {
	key := u.base.key
	if len(key) == 0 || !slices.Equal(slices.Sorted(slices.Values(key)), on) {
		return nil
	}
	bloom := &pb.KeyFilter_Bloom{Bitmap: make([]byte, keyFilterBytes), NumBits: 8 * keyFilterBytes, NumberOfItems: keyFilterItems, Probability: keyFilterProbability}
	for _, rows := range u.rows {
		for i, bits := range rows.KeyFilter[:min(len(rows.KeyFilter), keyFilterBytes)] {
			bloom.Bitmap[i] |= bits
		}
	}
	filter := &pb.KeyFilter{Bloom: bloom}
	for _, c := range key {
		filter.FieldIds = append(filter.FieldIds, u.base.FieldTree.Fields[c].ID)
	}
	return filter
}
