package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

func unpackRows() {
	build.TEXT("unpackAVX2", build.NOSPLIT, "func(dst, src *byte, steps [][7]uint64)")
	build.Pragma("noescape")
	build.Doc("unpackAVX2 is unpackGo.")
	dst, src := parameter("dst"), parameter("src")
	step, n := slice("steps")
	field := func(i int) operand.Mem { return operand.Mem{Base: step, Disp: 8 * i} }
	build.Label("step")
	out, first, second := build.GP64(), build.GP64(), build.GP64()
	down, firstMask, up, secondMask := build.YMM(), build.YMM(), build.YMM(), build.YMM()
	build.MOVQ(field(0), out)
	build.MOVQ(field(1), first)
	build.VPBROADCASTQ(field(2), down)
	build.VPBROADCASTQ(field(3), firstMask)
	build.MOVQ(field(4), second)
	build.VPBROADCASTQ(field(5), up)
	build.VPBROADCASTQ(field(6), secondMask)
	build.ADDQ(dst, out)
	build.ADDQ(src, first)
	build.ADDQ(src, second)
	for offset := 0; offset < 128; offset += 32 {
		low, high := build.YMM(), build.YMM()
		build.VMOVDQU(operand.Mem{Base: first, Disp: offset}, low)
		build.VPSRLVQ(down, low, low)
		build.VPAND(firstMask, low, low)
		build.VPAND(operand.Mem{Base: second, Disp: offset}, secondMask, high)
		build.VPSLLVQ(up, high, high)
		build.VPOR(high, low, low)
		build.VMOVDQU(low, operand.Mem{Base: out, Disp: offset})
	}
	build.ADDQ(operand.Imm(7*8), step)
	build.DECQ(n)
	build.JNZ(operand.LabelRef("step"))
	leave()
}
