package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func expandShort() {
	build.TEXT("expandAVX512", build.NOSPLIT,
		"func(out *byte, src []byte, starts *uint16, pos uint64, symbols *[256]uint16, count int, layouts *[256][32]byte) (used int, end uint64)")
	build.Pragma("noescape")
	build.Doc("expandAVX512 is expandGroups for a multiple of 32 codes, and symbols of up to two bytes.")
	out, starts, pos, layouts := parameter("out"), parameter("starts"), parameter("pos"), parameter("layouts")
	src, n := slice("src")
	symbols, count := parameter("symbols"), build.ZMM()
	var table [8]reg.VecVirtual
	for i := range table {
		table[i] = build.ZMM()
		build.VMOVDQU64(operand.Mem{Base: symbols, Disp: 64 * i}, table[i])
	}
	build.VPBROADCASTW(parameter("count").(reg.GPVirtual).As32(), count)
	const everyWord, below, atLeast = 0x0001000100010001, 1, 5
	bit6, bit7, twoBytes, i := repeat(64*everyWord), repeat(128*everyWord), repeat(256*everyWord), build.GP64()
	build.XORQ(i, i)

	build.Label("codes")
	codes, known, odd, upper, long := build.ZMM(), build.K(), build.K(), build.K(), build.K()
	build.VPMOVZXBW(operand.Mem{Base: src, Index: i, Scale: 1}, codes)
	build.VPCMPUW(operand.Imm(below), count, codes, known)
	build.KORTESTD(known, known)
	build.JCC(operand.LabelRef("done"))
	var quarters [4]reg.VecVirtual
	for q := range quarters {
		quarters[q] = build.ZMM()
		build.VMOVDQA64(codes, quarters[q])
		build.VPERMI2W(table[2*q+1], table[2*q], quarters[q])
	}
	words, lengths := quarters[0], build.GP64()
	build.VPTESTMW(bit6, codes, odd)
	build.VPTESTMW(bit7, codes, upper)
	build.VMOVDQU16(quarters[1], odd, words)
	build.VMOVDQU16(quarters[3], odd, quarters[2])
	build.VMOVDQU16(quarters[2], upper, words)
	build.VPCMPUW(operand.Imm(atLeast), twoBytes, words, long)
	build.KMOVD(long, lengths.As32())
	for lane := range 4 {
		x, marks, layout, extra := build.XMM(), build.XMM(), build.GP64(), build.GP64()
		build.VEXTRACTI32X4(operand.Imm(uint64(lane)), words, x)
		build.MOVBQZX(lengths.As8(), layout)
		build.SHRQ(operand.Imm(8), lengths)
		build.POPCNTQ(layout, extra)
		build.SHLQ(operand.Imm(5), layout)
		build.VPSHUFB(operand.Mem{Base: layouts, Index: layout, Scale: 1}, x, x)
		build.VMOVDQU64(x, operand.Mem{Base: out, Index: pos, Scale: 1})
		build.VPBROADCASTW(pos.(reg.GPVirtual).As32(), marks)
		build.VPADDW(operand.Mem{Base: layouts, Disp: 16, Index: layout, Scale: 1}, marks, marks)
		build.VMOVDQU64(marks, operand.Mem{Base: starts, Disp: 16 * lane, Index: i, Scale: 2})
		build.LEAQ(operand.Mem{Base: pos, Disp: 8, Index: extra, Scale: 1}, pos)
	}
	build.ADDQ(operand.Imm(32), i)
	build.CMPQ(i, n)
	build.JB(operand.LabelRef("codes"))

	build.Label("done")
	build.Store(i, build.ReturnIndex(0))
	build.Store(pos, build.ReturnIndex(1))
	leave()
}

// lookup puts the one or two bytes of each of sixteen items in two vectors of words, or jumps
// to refused. The items start so many after item i.
type lookup func(words [2]reg.VecVirtual, i reg.Register, ahead int, refused string)

func expandShortAVX2() {
	build.TEXT("expandAVX2", build.NOSPLIT,
		"func(out *byte, src []byte, starts *uint16, pos uint64, symbols *[256]uint16, count int, layouts *[256][32]byte) (used int, end uint64)")
	build.Pragma("noescape")
	build.Doc("expandAVX2 is expandAVX512 for a multiple of 16 codes.")
	src, n := slice("src")
	symbols, count, zero := parameter("symbols"), build.XMM(), build.XMM()
	build.VMOVQ(parameter("count"), count)
	build.VPBROADCASTB(count, count)
	build.VPXOR(count, count, zero)
	translate(n, zero, nil, func(words [2]reg.VecVirtual, i reg.Register, ahead int, refused string) {
		codes, unknown := build.XMM(), build.XMM()
		build.VMOVDQU(operand.Mem{Base: src, Disp: ahead, Index: i, Scale: 1}, codes)
		build.VPMAXUB(count, codes, unknown)
		build.VPCMPEQB(codes, unknown, unknown)
		build.VPTEST(unknown, unknown)
		build.JNZ(operand.LabelRef(refused))
		insertWords(words, zero, func(k int, index reg.Register) operand.Mem {
			build.MOVBQZX(operand.Mem{Base: src, Disp: ahead + k, Index: i, Scale: 1}, index)
			return operand.Mem{Base: symbols, Index: index, Scale: 2}
		})
	})
}

func encodePairsAVX2() {
	build.TEXT("pairsAVX2", build.NOSPLIT,
		"func(out *byte, src *byte, n int, starts *uint16, pos uint64, pairs *[65536]uint32, layouts *[256][32]byte) (used int, end uint64)")
	build.Pragma("noescape")
	build.Doc("pairsAVX2 is pairWords for n pairs, a multiple of 16. It notes where the codes of each start.")
	src, pairs, zero, ones := parameter("src"), parameter("pairs"), build.XMM(), build.XMM()
	build.VPXOR(zero, zero, zero)
	build.VPCMPEQB(zero, zero, ones)
	translate(parameter("n"), zero, ones, func(words [2]reg.VecVirtual, i reg.Register, ahead int, refused string) {
		insertWords(words, zero, func(k int, index reg.Register) operand.Mem {
			build.MOVWQZX(operand.Mem{Base: src, Disp: 2 * (ahead + k), Index: i, Scale: 2}, index)
			return operand.Mem{Base: pairs, Index: index, Scale: 4}
		})
		unknown := build.XMM()
		build.VPMINUW(words[0], words[1], unknown)
		build.VPCMPEQW(zero, unknown, unknown)
		build.VPTEST(unknown, unknown)
		build.JNZ(operand.LabelRef(refused))
	})
}

// insertWords fills two vectors. locate may use index for the address of word k.
func insertWords(words [2]reg.VecVirtual, zero reg.VecVirtual, locate func(k int, index reg.Register) operand.Mem) {
	for k := range 16 {
		into := words[k/8]
		if k%8 == 0 {
			into = zero
		}
		build.VPINSRW(operand.Imm(uint64(k%8)), locate(k, build.GP64()), into, words[k/8])
	}
}

// translate is the body of a function that turns each of n items into one byte or two. A
// word whose second byte is zero gives one. flip, if set, is xored into the output.
func translate(n reg.Register, zero, flip reg.VecVirtual, find lookup) {
	out, starts, pos, layouts := parameter("out"), parameter("starts"), parameter("pos"), parameter("layouts")
	marks, i := build.XMM(), build.GP64()
	build.XORQ(i, i)

	// Sixteen items are looked up before the bytes of the last sixteen are stored. See the
	// note on stores in main.go.
	type lookedUp struct {
		words [2]reg.VecVirtual
		long  reg.GPVirtual // has a bit for each item of two bytes
	}
	newLookedUp := func() lookedUp { return lookedUp{[2]reg.VecVirtual{build.XMM(), build.XMM()}, build.GP64()} }
	lookUp := func(to lookedUp, ahead int, refused string) {
		find(to.words, i, ahead, refused)
		var seconds [2]reg.VecVirtual
		for half, words := range to.words {
			seconds[half] = build.XMM()
			build.VPSRLW(operand.Imm(8), words, seconds[half])
		}
		build.VPACKUSWB(seconds[1], seconds[0], seconds[0])
		build.VPCMPEQB(zero, seconds[0], seconds[0])
		build.VPMOVMSKB(seconds[0], to.long.As32())
		build.NOTQ(to.long)
	}
	store := func(from lookedUp) {
		for half, x := range from.words {
			layout, extra := build.GP64(), build.GP64()
			build.MOVBQZX(from.long.As8(), layout)
			build.SHRQ(operand.Imm(8), from.long)
			build.POPCNTQ(layout, extra)
			build.SHLQ(operand.Imm(5), layout)
			build.VPSHUFB(operand.Mem{Base: layouts, Index: layout, Scale: 1}, x, x)
			if flip != nil {
				build.VPXOR(flip, x, x)
			}
			build.VMOVQ(pos, marks)
			build.VPBROADCASTW(marks, marks)
			build.VPADDW(operand.Mem{Base: layouts, Disp: 16, Index: layout, Scale: 1}, marks, marks)
			build.VMOVDQU(x, operand.Mem{Base: out, Index: pos, Scale: 1})
			build.VMOVDQU(marks, operand.Mem{Base: starts, Disp: 16 * half, Index: i, Scale: 2})
			build.LEAQ(operand.Mem{Base: pos, Disp: 8, Index: extra, Scale: 1}, pos)
		}
		build.ADDQ(operand.Imm(16), i)
	}
	current, next := newLookedUp(), newLookedUp()
	lookUp(current, 0, "done")
	build.SUBQ(operand.Imm(16), n)
	build.JZ(operand.LabelRef("last"))

	build.Label("codes")
	lookUp(next, 16, "last")
	store(current)
	for half := range current.words {
		build.VMOVDQA(next.words[half], current.words[half])
	}
	build.MOVQ(next.long, current.long)
	build.CMPQ(i, n)
	build.JB(operand.LabelRef("codes"))

	build.Label("last")
	store(current)

	build.Label("done")
	build.Store(i, build.ReturnIndex(0))
	build.Store(pos, build.ReturnIndex(1))
	build.RET()
}
