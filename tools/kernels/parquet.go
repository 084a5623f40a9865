package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func unpackIndices() {
	build.TEXT("unpackAVX2", build.NOSPLIT, "func(dst []uint32, low, high *byte, width int, bits *[8]uint32, highest *[8]uint32)")
	build.Pragma("noescape")
	build.Doc("unpackAVX2 is unpackGo for a multiple of eight values of up to 25 bits. Of the first",
		"eight, four lie at the given bits of the 16 bytes at low, and four of those at high.")
	dst, n := slice("dst")
	low, high, width := parameter("low"), parameter("high"), parameter("width")
	shifts, shuffle, mask, highest := build.YMM(), build.YMM(), build.YMM(), build.YMM()
	build.VMOVDQU(operand.Mem{Base: parameter("bits")}, shifts)
	build.VPSRLD(operand.Imm(3), shifts, shuffle)
	build.VPMULLD(repeat32(0x01010101), shuffle, shuffle)
	build.VPADDD(repeat32(0x03020100), shuffle, shuffle)
	build.VPAND(repeat32(7), shifts, shifts)
	count, one := build.XMM(), repeat32(1)
	build.VMOVQ(width, count)
	build.VPSLLD(count, one, mask)
	build.VPSUBD(one, mask, mask)
	build.VPXOR(highest, highest, highest)
	result := parameter("highest")
	eights(n, func(i reg.Register) {
		x := build.YMM()
		build.VMOVDQU(operand.Mem{Base: low}, x.AsX())
		build.VINSERTI128(operand.Imm(1), operand.Mem{Base: high}, x, x)
		build.VPSHUFB(shuffle, x, x)
		build.VPSRLVD(shifts, x, x)
		build.VPAND(mask, x, x)
		build.VPMAXUD(x, highest, highest)
		build.VMOVDQU(x, operand.Mem{Base: dst, Index: i, Scale: 4})
		build.ADDQ(width, low)
		build.ADDQ(width, high)
	})
	build.VMOVDQU(highest, operand.Mem{Base: result})
	leave()
}
