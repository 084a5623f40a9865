package keys

import (
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"
)

const stir = 0xD6E8FEB86659FD93

// mixGo is a bijection on 64 bits.
func mixGo(hashes, words []uint64, seed uint64) {
	hashes = hashes[:len(words)]
	for i, x := range words {
		x ^= seed
		x = (x ^ x>>32) * stir
		x = (x ^ x>>32) * stir
		hashes[i] = x ^ x>>32
	}
}

func fold(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// hashKeys fills in the hashes of keys that are bytes. On those of the usual
// sizes, a call would cost more than the hash.
func (b *Batch) hashKeys(seed uint64) {
	secret := [4]uint64{1, 2, 3, 4}
	mixGo(secret[:], secret[:], seed)
	le, data, start := binary.LittleEndian, b.Bytes, b.Offsets[0]
	for i, end := range b.Offsets[1:] {
		key := data[start:end]
		switch n := len(key); {
		case n < 8 || n > 32:
			b.Hashes[i] = xxh3.HashSeed(key, seed)
		case n < 16:
			b.Hashes[i] = fold(fold(le.Uint64(key)^secret[0], le.Uint64(key[n-8:])^secret[1])+uint64(n), stir)
		default:
			head, tail := (*[16]byte)(key), (*[16]byte)(key[n-16:])
			sum := fold(le.Uint64(head[:])^secret[0], le.Uint64(head[8:])^secret[1]) + fold(le.Uint64(tail[:])^secret[2], le.Uint64(tail[8:])^secret[3])
			b.Hashes[i] = fold(sum+uint64(n), stir)
		}
		start = end
	}
}
