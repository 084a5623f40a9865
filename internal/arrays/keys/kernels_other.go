//go:build !amd64 || purego

package keys

func mix(hashes, words []uint64, seed uint64) { mixGo(hashes, words, seed) }

func screen(groups, hashes []uint64, passed *[blockKeys / 8]byte) { screenGo(groups, hashes, passed) }
