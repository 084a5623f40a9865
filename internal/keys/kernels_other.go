//go:build !amd64 || purego

package keys

func mix(hashes, words []uint64, seed uint64) { mixGo(hashes, words, seed) }

func sift(groups, hashes []uint64, first uint32, rows *[pass]uint32) int {
	return siftGo(groups, hashes, first, rows)
}
