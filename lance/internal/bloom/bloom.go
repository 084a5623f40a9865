// Package bloom has the split-block Bloom filter of Parquet's specification, over XXH64. Lance
// uses it for its BLOOMFILTER index, and for the keys that a transaction inserts.
package bloom

import (
	"math"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// BlockBytes is the size of a block. A key sets one bit in each of the eight words of one block.
const BlockBytes = 32

var salts = [8]uint32{0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31}

// Add adds a key to a filter of one or more whole blocks.
func Add(filter, key []byte) {
	hash := xxhash.Sum64(key)
	blocks := uint64(len(filter) / BlockBytes)
	block := filter[BlockBytes*(hash>>32*blocks>>32):][:BlockBytes]
	for word, salt := range salts {
		bit := uint32(hash) * salt >> 27
		block[4*word+int(bit/8)] |= 1 << (bit % 8)
	}
}

// Size returns the bytes of a filter that, with so many keys, claims another with some probability.
func Size(keys int64, probability float64) int {
	const most = 128 << 20
	size := -float64(keys) / math.Log(1-math.Pow(probability, 1.0/8))
	return 1 << bits.Len(uint(min(max(size, BlockBytes), most))-1)
}
