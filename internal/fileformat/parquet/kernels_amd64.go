//go:build !purego

package parquet

import (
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
