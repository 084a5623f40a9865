package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// stir is the factor of package keys.
const stir = 0xD6E8FEB86659FD93

func mix() {
	build.TEXT("mixAVX512", build.NOSPLIT, "func(hashes, words []uint64, seed uint64)")
	build.Pragma("noescape")
	build.Doc("mixAVX512 is mixGo for a multiple of eight words.")
	hashes, _ := slice("hashes")
	words, n := slice("words")
	seed, factor := build.ZMM(), repeat(stir)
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

func mixAVX2() {
	build.TEXT("mixAVX2", build.NOSPLIT, "func(hashes, words []uint64, seed uint64)")
	build.Pragma("noescape")
	build.Doc("mixAVX2 is mixGo for a multiple of eight words.")
	hashes, _ := slice("hashes")
	words, n := slice("words")
	seed, factorLow, factorHigh := broadcast64(parameter("seed")), repeat64(stir&(1<<32-1)), repeat64(stir>>32)
	eights(n, func(i reg.Register) {
		for half := range 2 {
			x, high, cross := build.YMM(), build.YMM(), build.YMM()
			build.VPXOR(operand.Mem{Base: words, Disp: 32 * half, Index: i, Scale: 8}, seed, x)
			for round := range 3 {
				build.VPSRLQ(operand.Imm(32), x, high)
				build.VPXOR(high, x, x)
				if round == 2 {
					break
				}
				// AVX2 multiplies only halves. The xor has left the high one as it was.
				build.VPMULUDQ(factorLow, high, high)
				build.VPMULUDQ(factorHigh, x, cross)
				build.VPMULUDQ(factorLow, x, x)
				build.VPADDQ(high, cross, cross)
				build.VPSLLQ(operand.Imm(32), cross, cross)
				build.VPADDQ(cross, x, x)
			}
			build.VMOVDQU(x, operand.Mem{Base: hashes, Disp: 32 * half, Index: i, Scale: 8})
		}
	})
	leave()
}

func screenAVX2() {
	build.TEXT("screenAVX2", build.NOSPLIT, "func(groups, hashes []uint64, passed *byte)")
	build.Pragma("noescape")
	build.Doc("screenAVX2 is screenGo for a multiple of eight hashes.")
	groups, count := slice("groups")
	hashes, n := slice("hashes")
	passed := parameter("passed")
	zero, one, seven, firstOverflow := repeat64(0), repeat64(0x0101010101010101), repeat64(7), repeat64(1<<56)
	lanes := repeat64(1<<56 - 1)
	spread := build.YMM() // the shuffle that fills each word with its low byte
	build.VPUNPCKLQDQ(repeat64(0x0808080808080808), zero, spread)
	eights(n, func(i reg.Register) {
		var failed [2]reg.GPVirtual
		for half := range failed {
			hash, word := build.YMM(), build.YMM()
			build.VMOVDQU(operand.Mem{Base: hashes, Disp: 32 * half, Index: i, Scale: 8}, hash)
			// Four loads are quicker than a gather on most processors without AVX-512.
			for k := range 4 {
				group, loaded := build.GP64(), build.YMM()
				build.MOVL(operand.Mem{Base: hashes, Disp: 32*half + 8*k + 4, Index: i, Scale: 8}, group.As32())
				build.IMULQ(count, group)
				build.SHRQ(operand.Imm(32), group)
				if k == 0 {
					loaded = word
				}
				build.VPBROADCASTQ(operand.Mem{Base: groups, Index: group, Scale: 8}, loaded)
				if k > 0 {
					build.VPBLENDD(operand.Imm(3<<(2*k)), loaded, word, word)
				}
			}

			marks, overflow := build.YMM(), build.YMM()
			build.VPSHUFB(spread, hash, marks)
			build.VPMAXUB(one, marks, marks)
			build.VPCMPEQB(word, marks, marks)
			build.VPAND(lanes, marks, marks)
			build.VPSRLQ(operand.Imm(8), hash, overflow)
			build.VPAND(seven, overflow, overflow)
			build.VPSLLVQ(overflow, firstOverflow, overflow)
			build.VPAND(word, overflow, overflow)
			build.VPOR(overflow, marks, marks)
			build.VPCMPEQQ(zero, marks, marks)
			failed[half] = build.GP64()
			build.VMOVMSKPD(marks, failed[half].As32())
		}
		build.SHLQ(operand.Imm(4), failed[1])
		build.ORQ(failed[1], failed[0])
		build.NOTQ(failed[0])
		build.MOVB(failed[0].As8(), operand.Mem{Base: passed})
		build.INCQ(passed)
	})
	leave()
}
