package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// The values differ only in their sizes, or in one byte, and so often share their first and
// last eight bytes.
func TestDictionaryTellsSimilarValuesApart(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, width := range []int{0, 4, 8, 12, 16, 17} {
		var values [][]byte
		for range 5000 {
			value := make([]byte, width)
			if width == 0 {
				value = make([]byte, 1+r.IntN(20))
			}
			value[r.IntN(len(value))] = byte(r.IntN(3))
			if width == 0 {
				value = append(binary.LittleEndian.AppendUint32(nil, uint32(len(value))), value...)
			}
			values = append(values, value)
		}
		d := dictionaryWriter{firstSlots: 4}
		indices, ok := d.take(make([]uint16, 0, 100), bytes.Join(values, nil), width)
		if !ok || len(indices) != len(values) {
			t.Fatalf("width %d: got %d indices", width, len(indices))
		}
		distinct := map[string]bool{}
		for i, index := range indices {
			distinct[string(values[i])] = true
			if got := d.values[d.ends[index]:d.ends[index+1]]; !bytes.Equal(got, values[i]) {
				t.Fatalf("width %d: %v became %v", width, values[i], got)
			}
		}
		if d.count() != len(distinct) {
			t.Errorf("width %d: %d entries for %d values", width, d.count(), len(distinct))
		}
	}
}
