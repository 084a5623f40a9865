//go:build !purego

package parquet

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/cpu"
)

func unpackIndices(dst []uint32, src []byte, bit, width int) uint32 {
	const widest, loaded = 25, 16
	half := bit + 4*width
	n := min(len(dst)/8, (len(src)-half/8-loaded+width)/width) * 8
	if !cpu.X86.HasAVX2 || width > widest || n <= 0 {
		return unpackGo(dst, src, bit, width)
	}
	var bits, highest [8]uint32
	for i := range 4 {
		bits[i], bits[4+i] = uint32(bit%8+i*width), uint32(half%8+i*width)
	}
	unpackAVX2(dst[:n], &src[bit/8], &src[half/8], width, &bits, &highest)
	return max(slices.Max(highest[:]), unpackGo(dst[n:], src, bit+n*width, width))
}

// snappyTags has, for each tag, the length as a byte and two 16-bit numbers: the distance
// is the bytes after the tag under the first, plus the second.
// A literal's distance is its length, and a rare element's 0.
var snappyTags = func() (tags [1280]byte) {
	for tag := range 256 {
		extra := snappyExtra(byte(tag))
		length, distance := snappyMeaning(byte(tag), 0)
		mask, base := 1<<(8*extra)-1, max(distance, 0)
		switch {
		case distance == 0 && extra == 0:
			base = length
		case distance == 0 || extra == 4:
			mask = 0
		}
		tags[tag] = byte(length)
		binary.LittleEndian.PutUint16(tags[256+2*tag:], uint16(mask))
		binary.LittleEndian.PutUint16(tags[768+2*tag:], uint16(base))
	}
	return tags
}()

func unsnappy(dst, src []byte) error {
	return decodeSnappy(dst, src, func(dst, src []byte, d, s int) (int, int) {
		const margin = 80
		return snappyAMD64(dst[:max(0, len(dst)-margin)], src[:max(0, len(src)-margin)], d, s, &snappyTags)
	})
}

func codeSingles(dst, src []byte, entries *[256]uint64, w *bitWriter) (left int) {
	if !cpu.X86.HasBMI2 {
		return codeSinglesGo(dst, src, entries, w)
	}
	_ = dst[w.written+2*len(src)+7]
	left, w.written, w.word, w.filled = huffman1BMI2(&dst[0], src, &entries[0], w.written, w.word, w.filled)
	return left
}

func codePairs(dst, src []byte, entries *pairEntries, w *bitWriter) (left int) {
	if !cpu.X86.HasBMI2 {
		return codePairsGo(dst, src, entries, w)
	}
	_ = dst[w.written+2*len(src)+7]
	left, w.written, w.word, w.filled = huffman2BMI2(&dst[0], src, &entries[0], w.written, w.word, w.filled)
	return left
}
