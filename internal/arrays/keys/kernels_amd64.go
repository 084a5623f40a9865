//go:build !purego

package keys

import "golang.org/x/sys/cpu"

var hasAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW

// vectorised returns how many of n values the assembly can take.
func vectorised(n int) int {
	if hasAVX512 {
		return n &^ 7
	}
	return 0
}

func mix(hashes, words []uint64, seed uint64) {
	n := vectorised(len(words))
	if n > 0 {
		mixAVX512(hashes[:n], words[:n], seed)
	}
	mixGo(hashes[n:], words[n:], seed)
}

func screen(groups, hashes []uint64, passed *[blockKeys / 8]byte) {
	if n := len(hashes); n > 0 && vectorised(n) == n {
		screenAVX512(groups, hashes, &passed[:n/8][0])
	} else {
		screenGo(groups, hashes, passed)
	}
}
