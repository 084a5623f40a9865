// Package fastlanes bit-packs blocks of 1024 unsigned integers in the FastLanes order
// that Lance uses. The order lets one vector instruction work on many values.
//
// A block of T-bit values, where T is 8, 16, 32 or 64, is seen as T rows of 128 bytes.
// Each row has 1024/T lanes, of one value each. The rows do not lie in order: row r
// starts at value 16*order[r/8] + 128*(r%8), where order is 0, 4, 2, 6, 1, 5, 3, 7.
//
// Packed to W bits, the block is W rows of the same shape, or 128*W bytes, with no
// header. Each lane holds the low W bits of its T values one after another, low bits
// first, running on from one packed row to the next. Lanes are little-endian. Here is
// one lane for T = 8 and W = 3, whose values in rows 0 to 7 are a to h:
//
//	         bit   0    1    2    3    4    5    6    7
//	             +--------------+--------------+---------+
//	packed row 0 | a0   a1   a2 | b0   b1   b2 | c0   c1 |
//	             +----+---------+----+---------+----+----+
//	packed row 1 | c2 | d0   d1   d2 | e0   e1   e2 | f0 |
//	             +----+----+---------+----+---------+----+
//	packed row 2 | f1   f2 | g0   g1   g2 | h0   h1   h2 |
//	             +---------+--------------+--------------+
//
// All lanes of a row shift by the same amount. The code therefore treats a row as sixteen
// 64-bit words whatever T is, and masks off the bits that cross into another lane.
package fastlanes

//go:generate go run -C ../../../tools/kernels . -out ../../lance/internal/fastlanes/avx2_amd64.s -stubs ../../lance/internal/fastlanes/avx2_amd64.go -pkg fastlanes
