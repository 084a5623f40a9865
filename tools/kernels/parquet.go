package main

import (
	"fmt"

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

// The fields of the package's snappyTags.
const (
	tagLengths = 0
	tagMasks   = 256
	tagBases   = 768
)

func snappy() {
	build.TEXT("snappyAMD64", build.NOSPLIT, "func(dst, src []byte, d, s int, tags *[1280]byte) (dOut, sOut int)")
	build.Pragma("noescape")
	build.Doc("snappyAMD64 is snappyElement, again and again, without a branch on the kind of an",
		"element. It stops at one that is rare or malformed, or that starts past the end of",
		"dst or src. It may touch 66 bytes beyond those.")
	start, dEnd := slice("dst")
	src, sEnd := slice("src")
	d, s, tags := parameter("d"), parameter("s"), parameter("tags")
	for _, r := range [][2]reg.Register{{start, dEnd}, {start, d}, {src, sEnd}, {src, s}} {
		build.ADDQ(r[0], r[1])
	}
	tag, length, distance, from, spare := build.GP64(), build.GP64(), build.GP64(), build.GP64(), build.GP64()
	field := func(offset int, scale uint8) operand.Mem {
		return operand.Mem{Base: tags, Disp: offset, Index: tag, Scale: scale}
	}
	move := func(offset int) {
		x := build.XMM()
		build.MOVOU(operand.Mem{Base: from, Disp: offset}, x)
		build.MOVOU(x, operand.Mem{Base: d, Disp: offset})
	}
	jump := func(a, b operand.Op, condition func(operand.Op), label string) {
		build.CMPQ(a, b)
		condition(operand.LabelRef(label))
	}
	jump(s, sEnd, build.JAE, "done")
	build.MOVBQZX(operand.Mem{Base: s}, tag)
	build.JMP(operand.LabelRef("test"))

	build.Label("element")
	build.MOVBQZX(field(tagLengths, 1), length)
	build.MOVWQZX(field(tagMasks, 2), distance)
	build.ANDL(operand.Mem{Base: s, Disp: 1}, distance.As32())
	build.MOVWQZX(field(tagBases, 2), spare)
	build.ADDQ(spare, distance)
	build.MOVQ(d, from)
	build.SUBQ(distance, from)
	jump(from, start, build.JL, "done")
	jump(distance, length, build.JB, "overlap")
	build.LEAQ(operand.Mem{Base: s, Disp: 1}, spare)
	build.TESTB(operand.Imm(3), tag.As8())
	build.CMOVQEQ(spare, from)
	move(0)
	jump(length, operand.Imm(16), build.JA, "long")
	build.Label("next")
	build.ADDQ(length, d)
	// Each tag waits for the one before. So the next is loaded both from behind a literal
	// and from behind a copy, before the kind of this element is known.
	literal, kind, afterLiteral := length, distance, spare
	build.MOVQ(tag, literal)
	build.SHRQ(operand.Imm(2), literal)
	build.MOVQ(tag, kind)
	build.ANDQ(operand.Imm(3), kind)
	build.MOVBQZX(operand.Mem{Base: s, Disp: 2, Index: literal, Scale: 1}, afterLiteral)
	build.MOVBQZX(operand.Mem{Base: s, Disp: 1, Index: kind, Scale: 1}, tag)
	build.LEAQ(operand.Mem{Base: literal, Disp: 1}, literal)
	build.CMOVQEQ(afterLiteral, tag)
	build.CMOVQEQ(literal, kind)
	build.LEAQ(operand.Mem{Base: s, Disp: 1, Index: kind, Scale: 1}, s)
	build.Label("test")
	jump(d, dEnd, build.JAE, "done")
	jump(s, sEnd, build.JB, "element")

	build.Label("done")
	build.SUBQ(start, d)
	build.SUBQ(build.Load(build.Param("src").Base(), spare), s)
	build.Store(d, build.ReturnIndex(0))
	build.Store(s, build.ReturnIndex(1))
	build.RET()

	build.Label("long")
	move(16)
	move(32)
	move(48)
	build.JMP(operand.LabelRef("next"))

	// A copy that reads its own output goes a word or a byte at a time.
	build.Label("overlap")
	jump(distance, operand.Imm(0), build.JE, "done")
	build.XORQ(spare, spare)
	jump(distance, operand.Imm(8), build.JB, "bytes")
	at := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: spare, Scale: 1} }
	build.Label("words")
	build.MOVQ(at(from), distance)
	build.MOVQ(distance, at(d))
	build.ADDQ(operand.Imm(8), spare)
	jump(spare, length, build.JB, "words")
	build.JMP(operand.LabelRef("next"))
	build.Label("bytes")
	build.MOVBQZX(at(from), distance)
	build.MOVB(distance.As8(), at(d))
	build.INCQ(spare)
	jump(spare, length, build.JB, "bytes")
	build.JMP(operand.LabelRef("next"))
}

func huffman(width int) {
	const stepCodes, stepBits, hasCode = 5, 55, 1 << 8 // as in package parquet
	name := fmt.Sprintf("huffman%dBMI2", width)
	build.TEXT(name, build.NOSPLIT,
		"func(dst *byte, src []byte, entries *uint64, written int, word, filled uint64) (left, writtenOut int, wordOut, filledOut uint64)")
	build.Pragma("noescape")
	build.Doc(name + map[int]string{1: " is codeSinglesGo.", 2: " is codePairsGo."}[width])
	dst, entries := parameter("dst"), parameter("entries")
	src, left := slice("src")
	at, word, filled := parameter("written"), parameter("word"), parameter("filled").(reg.GPVirtual)
	load := map[int]func(from, to operand.Op){1: build.MOVBQZX, 2: build.MOVWQZX}[width]
	// A step is looked up before the bits of the last one are stored. See the note on
	// stores in main.go.
	store := func() {
		whole := build.GP64()
		build.MOVQ(word, operand.Mem{Base: dst, Index: at, Scale: 1})
		build.MOVQ(filled, whole)
		build.ANDL(operand.Imm(56), whole.As32())
		build.SHRXQ(whole, word, word)
		build.SHRL(operand.Imm(3), whole.As32())
		build.ADDQ(whole, at)
		build.ANDL(operand.Imm(7), filled.As32())
	}
	build.JMP(operand.LabelRef("test"))

	build.Label("step")
	bits, n, entry := build.GP64(), build.GP64(), build.GP64()
	for i := range stepCodes {
		load(operand.Mem{Base: src, Disp: -width * (1 + i), Index: left, Scale: 1}, entry)
		build.MOVQ(operand.Mem{Base: entries, Index: entry, Scale: 8}, entry)
		if i == 0 {
			build.MOVQ(entry, bits)
			build.MOVQ(entry, n)
			continue
		}
		build.SHRXQ(entry, bits, bits)
		build.ORQ(entry, bits)
		build.ADDQ(entry, n)
	}
	build.SUBL(operand.U32(stepCodes*hasCode), n.As32())
	build.CMPL(n.As32(), operand.Imm(stepBits))
	build.JA(operand.LabelRef("done"))
	store()
	build.MOVQ(n, entry)
	build.NEGQ(entry)
	build.SHRXQ(entry, bits, bits)
	build.SHLXQ(filled, bits, bits)
	build.ORQ(bits, word)
	build.ADDL(n.As32(), filled.As32())
	build.SUBQ(operand.Imm(uint64(stepCodes*width)), left)
	build.Label("test")
	build.CMPQ(left, operand.Imm(uint64(stepCodes*width)))
	build.JGE(operand.LabelRef("step"))

	build.Label("done")
	store()
	for i, r := range []reg.Register{left, at, word, filled} {
		build.Store(r, build.ReturnIndex(i))
	}
	build.RET()
}
