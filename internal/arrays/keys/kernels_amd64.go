//go:build !purego

package keys

import "golang.org/x/sys/cpu"

// hasAVX512 is a variable, so that a test can reach the kernels for AVX2 too.
var hasAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW

// vectorised returns how many of n values the assembly can take.
func vectorised(n int) int {
	if hasAVX512 || cpu.X86.HasAVX2 {
		return n &^ 7
	}
	return 0
}

func mix(hashes, words []uint64, seed uint64) {
	n := vectorised(len(words))
	switch {
	case n == 0:
	case hasAVX512:
		mixAVX512(hashes[:n], words[:n], seed)
	default:
		mixAVX2(hashes[:n], words[:n], seed)
	}
	mixGo(hashes[n:], words[n:], seed)
}

func screen(groups, hashes []uint64, passed *[blockKeys / 8]byte) {
	switch n := len(hashes); {
	case n == 0 || vectorised(n) < n:
		screenGo(groups, hashes, passed)
	case hasAVX512:
		screenAVX512(groups, hashes, &passed[:n/8][0])
	default:
		screenAVX2(groups, hashes, &passed[:n/8][0])
	}
}
