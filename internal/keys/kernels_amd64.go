//go:build !purego

package keys

import "golang.org/x/sys/cpu"

var hasAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasPOPCNT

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

func sift(groups, hashes []uint64, first uint32, rows *[pass]uint32) int {
	if n := len(hashes); n == 0 || vectorised(n) < n {
		return siftGo(groups, hashes, first, rows)
	}
	numbers := [8]uint32{first, first + 1, first + 2, first + 3, first + 4, first + 5, first + 6, first + 7}
	return siftAVX512(groups, hashes, &numbers, &rows[:len(hashes)][0])
}
