package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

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
	leave()
}

func screen() {
	build.TEXT("screenAVX512", build.NOSPLIT, "func(groups, hashes []uint64, passed *byte)")
	build.Pragma("noescape")
	build.Doc("screenAVX512 is screenGo for a multiple of eight hashes.")
	groups, count := slice("groups")
	hashes, n := slice("hashes")
	passed, size := parameter("passed"), build.ZMM()
	build.VPBROADCASTQ(count, size)
	one, seven, firstOverflow := repeat(0x0101010101010101), repeat(7), repeat(1<<56)
	lowBits, highBits := repeat(0x0001010101010101), repeat(0x0080808080808080)
	spread := build.ZMM() // the shuffle that fills each word with its low byte
	build.VPUNPCKLQDQ(repeat(0x0808080808080808), repeat(0), spread)
	eights(n, func(i reg.Register) {
		hash, group, word, all := build.ZMM(), build.ZMM(), build.ZMM(), build.K()
		build.VMOVDQU64(operand.Mem{Base: hashes, Index: i, Scale: 8}, hash)
		build.VPSRLQ(operand.Imm(32), hash, group)
		build.VPMULUDQ(size, group, group)
		build.VPSRLQ(operand.Imm(32), group, group)
		build.KXNORB(all, all, all)
		build.VPXORQ(word, word, word)
		build.VPGATHERQQ(operand.Mem{Base: groups, Index: group, Scale: 8}, all, word)

		tags, marks, overflow, some := build.ZMM(), build.ZMM(), build.ZMM(), build.K()
		build.VPSHUFB(spread, hash, tags)
		build.VPMAXUB(one, tags, tags)
		build.VPXORQ(word, tags, tags)
		build.VPSUBQ(lowBits, tags, marks)
		build.VPANDNQ(marks, tags, marks)
		build.VPANDQ(highBits, marks, marks)
		build.VPSRLQ(operand.Imm(8), hash, overflow)
		build.VPANDQ(seven, overflow, overflow)
		build.VPSLLVQ(overflow, firstOverflow, overflow)
		build.VPANDQ(word, overflow, overflow)
		build.VPORQ(overflow, marks, marks)
		build.VPTESTMQ(marks, marks, some)
		build.KMOVB(some, operand.Mem{Base: passed})
		build.INCQ(passed)
	})
	leave()
}
