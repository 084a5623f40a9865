package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// repeat returns a vector with a constant in each of its eight lanes.
func repeat(value uint64) reg.VecVirtual {
	scalar, vector := build.GP64(), build.ZMM()
	build.MOVQ(operand.U64(value), scalar)
	build.VPBROADCASTQ(scalar, vector)
	return vector
}

// eights runs body for each index below n that is a multiple of eight.
func eights(n reg.Register, body func(i reg.Register)) {
	i := build.GP64()
	build.XORQ(i, i)
	build.JMP(operand.LabelRef("test"))
	build.Label("loop")
	body(i)
	build.ADDQ(operand.Imm(8), i)
	build.Label("test")
	build.CMPQ(i, n)
	build.JB(operand.LabelRef("loop"))
	build.VZEROUPPER()
}

func mix() {
	build.TEXT("mixAVX512", build.NOSPLIT, "func(hashes, words []uint64, seed uint64)")
	build.Pragma("noescape")
	build.Doc("mixAVX512 is mixGo for a multiple of eight words.")
	hashes, _ := slice("hashes")
	words, n := slice("words")
	seed, factor := build.ZMM(), repeat(0xD6E8FEB86659FD93)
	build.VPBROADCASTQ(parameter("seed"), seed)
	eights(n, func(i reg.Register) {
		x, high := build.ZMM(), build.ZMM()
		build.VPXORQ(operand.Mem{Base: words, Index: i, Scale: 8}, seed, x)
		for round := range 3 {
			build.VPSRLQ(operand.Imm(32), x, high)
			build.VPXORQ(high, x, x)
			if round < 2 {
				build.VPMULLQ(factor, x, x)
			}
		}
		build.VMOVDQU64(x, operand.Mem{Base: hashes, Index: i, Scale: 8})
	})
	build.RET()
}

func sift() {
	build.TEXT("siftAVX512", build.NOSPLIT, "func(groups, hashes []uint64, numbers *[8]uint32, rows *uint32) int")
	build.Pragma("noescape")
	build.Doc("siftAVX512 is siftGo for a multiple of eight hashes, whose first numbers are given.")
	groups, count := slice("groups")
	hashes, n := slice("hashes")
	rows, found := parameter("rows"), build.GP64()
	build.XORQ(found, found)
	size, numbers, eight := build.ZMM(), build.YMM(), build.YMM()
	build.VPBROADCASTQ(count, size)
	build.VMOVDQU32(operand.Mem{Base: parameter("numbers")}, numbers)
	step := build.GP32()
	build.MOVL(operand.U32(8), step)
	build.VPBROADCASTD(step, eight)
	one, seven, lowByte, firstOverflow := repeat(1), repeat(7), repeat(0xff), repeat(1<<56)
	lowBits, highBits := repeat(0x0001010101010101), repeat(0x0080808080808080)
	eights(n, func(i reg.Register) {
		hash, group, word, all := build.ZMM(), build.ZMM(), build.ZMM(), build.K()
		build.VMOVDQU64(operand.Mem{Base: hashes, Index: i, Scale: 8}, hash)
		build.VPSRLQ(operand.Imm(32), hash, group)
		build.VPMULUDQ(size, group, group)
		build.VPSRLQ(operand.Imm(32), group, group)
		build.KXNORB(all, all, all)
		build.VPXORQ(word, word, word)
		build.VPGATHERQQ(operand.Mem{Base: groups, Index: group, Scale: 8}, all, word)

		tags, marks, overflow := build.ZMM(), build.ZMM(), build.ZMM()
		build.VPANDQ(lowByte, hash, tags)
		build.VPMAXUQ(one, tags, tags)
		build.VPMULLQ(lowBits, tags, tags)
		build.VPXORQ(word, tags, tags)
		build.VPSUBQ(lowBits, tags, marks)
		build.VPANDNQ(marks, tags, marks)
		build.VPANDQ(highBits, marks, marks)
		build.VPSRLQ(operand.Imm(8), hash, overflow)
		build.VPANDQ(seven, overflow, overflow)
		build.VPSLLVQ(overflow, firstOverflow, overflow)
		build.VPANDQ(word, overflow, overflow)
		build.VPORQ(overflow, marks, marks)

		passed, packed, ones := build.K(), build.YMM(), build.GP64()
		build.VPTESTMQ(marks, marks, passed)
		build.VPCOMPRESSD_Z(numbers, passed, packed)
		build.VMOVDQU32(packed, operand.Mem{Base: rows, Index: found, Scale: 4})
		build.KMOVB(passed, ones.As32())
		build.POPCNTL(ones.As32(), ones.As32())
		build.ADDQ(ones, found)
		build.VPADDD(eight, numbers, numbers)
	})
	build.Store(found, build.ReturnIndex(0))
	build.RET()
}
