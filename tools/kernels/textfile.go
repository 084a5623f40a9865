package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func findMarks() {
	build.TEXT("findMarksAVX2", build.NOSPLIT, "func(places *uint16, text []byte, delimiters uint64) int")
	build.Pragma("noescape")
	build.Doc(
		"findMarksAVX2 is findMarksGo for a multiple of 64 bytes, and a word full of the delimiter.",
		"It may write eight places more than it finds.")
	const everyByte, together = 0x0101010101010101, 8
	places := parameter("places")
	text, n := slice("text")
	wanted := []reg.VecVirtual{broadcast64(parameter("delimiters")), repeat64('"' * everyByte), repeat64('\n' * everyByte), repeat64('\r' * everyByte)}
	at, count := build.GP64(), build.GP64()
	build.XORQ(at, at)
	build.XORQ(count, count)

	build.Label("block")
	var halves [2]reg.GPVirtual
	for h := range halves {
		bytes, found, equal := build.YMM(), build.YMM(), build.YMM()
		build.VMOVDQU(operand.Mem{Base: text, Index: at, Scale: 1, Disp: 32 * h}, bytes)
		build.VPCMPEQB(wanted[0], bytes, found)
		for _, other := range wanted[1:] {
			build.VPCMPEQB(other, bytes, equal)
			build.VPOR(equal, found, found)
		}
		halves[h] = build.GP64()
		build.VPMOVMSKB(found, halves[h].As32())
	}
	bits, out, marks := halves[0], build.GP64(), build.GP64()
	build.SHLQ(operand.Imm(32), halves[1])
	build.ORQ(halves[1], bits)
	build.LEAQ(operand.Mem{Base: places, Index: count, Scale: 2}, out)
	build.POPCNTQ(bits, marks)
	build.ADDQ(marks, count)

	// A fixed number is written, used or not, since a loop of varying length would be mispredicted.
	build.Label("places")
	for i := range together {
		place := build.GP64()
		build.TZCNTQ(bits, place)
		build.ADDQ(at, place)
		build.MOVW(place.As16(), operand.Mem{Base: out, Disp: 2 * i})
		build.BLSRQ(bits, bits)
	}
	build.LEAQ(operand.Mem{Base: out, Disp: 2 * together}, out)
	build.JNE(operand.LabelRef("places"))

	build.ADDQ(operand.Imm(64), at)
	build.CMPQ(at, n)
	build.JB(operand.LabelRef("block"))
	build.Store(count, build.ReturnIndex(0))
	leave()
}
