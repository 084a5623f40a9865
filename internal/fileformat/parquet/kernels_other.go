//go:build !amd64 || purego

package parquet

import "github.com/klauspost/compress/s2"

func unpackIndices(dst []uint32, src []byte, bit, width int) uint32 {
	return unpackGo(dst, src, bit, width)
}

func unsnappy(dst, src []byte) error {
	if stated, err := s2.DecodedLen(src); err != nil || stated != len(dst) {
		return errSnappy
	}
	_, err := s2.Decode(dst, src)
	return err
}

func codeSingles(dst, src []byte, entries *[256]uint64, w *bitWriter) (left int) {
	return codeSinglesGo(dst, src, entries, w)
}

func codePairs(dst, src []byte, entries *pairEntries, w *bitWriter) (left int) {
	return codePairsGo(dst, src, entries, w)
}
