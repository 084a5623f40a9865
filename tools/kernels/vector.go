package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These equal the constants of the same names in package vector.
const (
	panelRows  = 32
	groupSize  = 8
	floatsStep = 16
)

// isa is an instruction set for which the kernels of package vector are made.
type isa struct {
	name  string
	lanes int // floats in a register
	tile  int // centroids whose sums, for two registers of rows, fit in registers
	vec   func() reg.VecVirtual
}

var (
	avx2   = isa{"AVX2", 8, 4, build.YMM}
	avx512 = isa{"AVX512", 16, 8, build.ZMM}
)

func (s isa) kernels() {
	s.nearest()
	s.transpose()
	s.subtract()
	s.sum("product", false)
	s.sum("squares", true)
	s.codeDistances()
}

func (s isa) begin(name, signature, condition string) {
	build.TEXT(name+s.name, build.NOSPLIT, signature)
	build.Pragma("noescape")
	build.Doc(fmt.Sprintf("%s%s is %sGo%s.", name, s.name, name, condition))
}

func end() {
	build.VZEROUPPER()
	build.RET()
}

func (s isa) zero() reg.VecVirtual {
	v := s.vec()
	build.VXORPS(v, v, v)
	return v
}

func at(base reg.Register, bytes int) operand.Mem { return operand.Mem{Base: base, Disp: bytes} }

func copyOf(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

var labels int

func newLabel() string {
	labels++
	return fmt.Sprint("label", labels)
}

// upTo runs body for 0, step and so on below n, and at least once.
func upTo(n reg.Register, step int, body func(i reg.Register)) {
	i, label := build.GP64(), newLabel()
	build.XORQ(i, i)
	build.Label(label)
	body(i)
	build.ADDQ(operand.Imm(uint64(step)), i)
	build.CMPQ(i, n)
	build.JB(operand.LabelRef(label))
}

func (s isa) nearest() {
	s.begin("nearest", "func(panel, packed *float32, dim, count int, best *[32]float32, which *[32]uint32)", "")
	panel, packed, dim, count, best, which := parameter("panel"), parameter("packed"), parameter("dim"), parameter("count"), parameter("best"), parameter("which")
	upTo(count, groupSize, func(first reg.Register) {
		var c reg.Register
		for row := 0; row < panelRows; row += 2 * s.lanes {
			for from := 0; from < groupSize; from += s.tile {
				c = copyOf(packed)
				sums := s.multiply(at(copyOf(panel), 4*row), at(c, 4*from), dim)
				s.keepLeast(sums, first, from, at(best, 4*row), at(which, 4*row))
			}
		}
		build.LEAQ(at(c, 4*groupSize), packed)
	})
	end()
}

// multiply scores two registers of rows against a tile of centroids. It advances
// the registers of both addresses.
func (s isa) multiply(x, c operand.Mem, dim reg.Register) [][2]reg.VecVirtual {
	sums := make([][2]reg.VecVirtual, s.tile)
	for j := range sums {
		sums[j] = [2]reg.VecVirtual{s.vec(), s.vec()}
		build.VBROADCASTSS(c.Offset(4*j), sums[j][0])
		build.VMOVAPS(sums[j][0], sums[j][1])
	}
	upTo(dim, 1, func(reg.Register) {
		low, high := s.vec(), s.vec()
		build.ADDQ(operand.Imm(4*groupSize), c.Base)
		build.VMOVUPS(x, low)
		build.VMOVUPS(x.Offset(4*s.lanes), high)
		for j := range sums {
			factor := s.vec()
			build.VBROADCASTSS(c.Offset(4*j), factor)
			build.VFMADD231PS(factor, low, sums[j][0])
			build.VFMADD231PS(factor, high, sums[j][1])
		}
		build.ADDQ(operand.U32(4*panelRows), x.Base)
	})
	return sums
}

// keepLeast notes, for each row, any of the sums that is below its best so far.
func (s isa) keepLeast(sums [][2]reg.VecVirtual, first reg.Register, from int, best, which operand.Mem) {
	const less = 0x11
	for half := range 2 {
		best, which, least, index := best.Offset(4*s.lanes*half), which.Offset(4*s.lanes*half), s.vec(), s.vec()
		build.VMOVUPS(best, least)
		build.VMOVUPS(which, index)
		for j := range sums {
			number := build.GP32()
			build.LEAL(at(first, from+j), number)
			if s.lanes == 16 {
				below := build.K()
				build.VCMPPS(operand.Imm(less), least, sums[j][half], below)
				build.VPBROADCASTD(number, below, index)
			} else {
				below, numbers := s.vec(), s.vec()
				build.VCMPPS(operand.Imm(less), least, sums[j][half], below)
				build.VMOVD(number, numbers.AsX())
				build.VPBROADCASTD(numbers.AsX(), numbers)
				build.VBLENDVPS(below, numbers, index, index)
			}
			build.VMINPS(least, sums[j][half], least)
		}
		build.VMOVUPS(least, best)
		build.VMOVUPS(index, which)
	}
}

// transpose turns blocks of eight rows by eight columns, with the shuffles of
// AVX. Wider registers gain nothing, so both sets use this one.
func (s isa) transpose() {
	if s.lanes != 8 {
		return
	}
	s.begin("transpose", "func(panel, rows *float32, stride, columns int)", " for a multiple of eight columns")
	panel, rows, stride, columns := parameter("panel"), parameter("rows"), parameter("stride"), parameter("columns")
	upTo(columns, 8, func(column reg.Register) {
		from := build.GP64()
		build.LEAQ(operand.Mem{Base: rows, Index: column, Scale: 4}, from)
		for row := 0; row < panelRows; row += 8 {
			var in, pairs, fours [8]reg.VecVirtual
			for i := range in {
				in[i], pairs[i], fours[i] = s.vec(), s.vec(), s.vec()
				build.VMOVUPS(at(from, 0), in[i])
				build.LEAQ(operand.Mem{Base: from, Index: stride, Scale: 4}, from)
			}
			for i := 0; i < 8; i += 2 {
				build.VUNPCKLPS(in[i+1], in[i], pairs[i])
				build.VUNPCKHPS(in[i+1], in[i], pairs[i+1])
			}
			for i := 0; i < 8; i += 2 {
				pair := i/4*4 + i%4/2
				build.VUNPCKLPD(pairs[pair+2], pairs[pair], fours[i])
				build.VUNPCKHPD(pairs[pair+2], pairs[pair], fours[i+1])
			}
			for i := range 8 {
				out := s.vec()
				build.VPERM2F128(operand.Imm([]uint64{0x20, 0x31}[i/4]), fours[i%4+4], fours[i%4], out)
				build.VMOVUPS(out, at(panel, 4*(i*panelRows+row)))
			}
		}
		build.ADDQ(operand.U32(4*8*panelRows), panel)
	})
	end()
}

func float(base, i reg.Register, more int) operand.Mem {
	return operand.Mem{Base: base, Index: i, Scale: 4, Disp: 4 * more}
}

func (s isa) subtract() {
	s.begin("subtract", "func(out, a, b *float32, n int)", " for a multiple of 16 floats")
	out, a, b := parameter("out"), parameter("a"), parameter("b")
	upTo(parameter("n"), s.lanes, func(i reg.Register) {
		x := s.vec()
		build.VMOVUPS(float(a, i, 0), x)
		build.VSUBPS(float(b, i, 0), x, x)
		build.VMOVUPS(x, float(out, i, 0))
	})
	end()
}

// sum adds up products, or squared differences.
func (s isa) sum(name string, differences bool) {
	s.begin(name, "func(a, b *float32, n int) float32", " for a multiple of 16 floats")
	a, b := parameter("a"), parameter("b")
	sums := make([]reg.VecVirtual, floatsStep/s.lanes)
	for j := range sums {
		sums[j] = s.zero()
	}
	upTo(parameter("n"), floatsStep, func(i reg.Register) {
		for j, sum := range sums {
			x, y := s.vec(), operand.Op(float(b, i, j*s.lanes))
			build.VMOVUPS(float(a, i, j*s.lanes), x)
			if differences {
				build.VSUBPS(y, x, x)
				y = x
			}
			build.VFMADD231PS(y, x, sum)
		}
	})
	eight, four := build.YMM(), build.XMM()
	if s.lanes == 16 {
		build.VEXTRACTF64X4(operand.Imm(1), sums[0], eight)
		build.VADDPS(sums[0].AsY(), eight, eight)
	} else {
		build.VADDPS(sums[0], sums[1], eight)
	}
	build.VEXTRACTF128(operand.Imm(1), eight, four)
	build.VADDPS(eight.AsX(), four, four)
	build.VHADDPS(four, four, four)
	build.VHADDPS(four, four, four)
	build.Store(four, build.ReturnIndex(0))
	end()
}

// codeDistances works on four rows while it fetches those that are a little ahead.
func (s isa) codeDistances() {
	const ahead = 8
	s.begin("codeDistances", "func(out *float32, own float64, code, codes *byte, width int, bias *float64, rows []uint32)", " for a multiple of four rows, and of 32 bytes")
	code, codes, width, bias := parameter("code"), parameter("codes"), parameter("width"), parameter("bias")
	rows, n := slice("rows")
	own := build.YMM()
	build.VBROADCASTSD(build.Load(build.Param("own"), build.XMM()), own)
	row := func(i reg.Register, more int) reg.GPVirtual {
		r := build.GP64()
		build.MOVL(float(rows, i, more), r.As32())
		return r
	}
	biasOf := func(i reg.Register, more int) operand.Mem {
		return operand.Mem{Base: bias, Index: row(i, more), Scale: 8}
	}
	start := func(i reg.Register, more int) reg.Register {
		p := row(i, more)
		build.IMULQ(width, p)
		build.ADDQ(codes, p)
		return p
	}
	fetch := func(from operand.Op, more int) {
		i, done := build.GP64(), newLabel()
		build.MOVQ(from, i)
		build.ADDQ(operand.Imm(uint64(more)), i)
		build.CMPQ(i, n)
		build.JAE(operand.LabelRef(done))
		var starts [4]reg.Register
		for k := range starts {
			build.PREFETCHT0(biasOf(i, k))
			starts[k] = start(i, k)
		}
		upTo(width, 64, func(j reg.Register) {
			for _, p := range starts {
				build.PREFETCHT0(operand.Mem{Base: p, Index: j, Scale: 1})
			}
		})
		build.Label(done)
	}
	for first := 0; first < ahead; first += 4 {
		fetch(operand.U32(0), first)
	}
	upTo(n, 4, func(i reg.Register) {
		fetch(i, ahead)
		var starts [4]reg.Register
		var sums [4]reg.VecVirtual
		for k := range sums {
			starts[k], sums[k] = start(i, k), s.zero()
		}
		upTo(width, 2*s.lanes, func(j reg.Register) {
			x := s.vec()
			build.VPMOVZXBW(operand.Mem{Base: code, Index: j, Scale: 1}, x)
			for k, sum := range sums {
				y := s.vec()
				build.VPMOVZXBW(operand.Mem{Base: starts[k], Index: j, Scale: 1}, y)
				build.VPMADDWD(x, y, y)
				build.VPADDD(y, sum, sum)
			}
		})
		for k := 0; s.lanes == 16 && k < len(sums); k++ {
			half := build.YMM()
			build.VEXTRACTI64X4(operand.Imm(1), sums[k], half)
			build.VPADDD(sums[k].AsY(), half, half)
			sums[k] = half
		}
		four := build.XMM()
		build.VPHADDD(sums[1], sums[0], sums[0])
		build.VPHADDD(sums[3], sums[2], sums[2])
		build.VPHADDD(sums[2], sums[0], sums[0])
		build.VEXTRACTI128(operand.Imm(1), sums[0], four)
		build.VPADDD(sums[0].AsX(), four, four)

		low, high, total, products := build.XMM(), build.XMM(), build.YMM(), build.YMM()
		for k, pair := range []reg.VecVirtual{low, high} {
			build.VMOVSD(biasOf(i, 2*k), pair)
			build.VMOVHPD(biasOf(i, 2*k+1), pair, pair)
		}
		build.VINSERTF128(operand.Imm(1), high, low.AsY(), total)
		build.VADDPD(own, total, total)
		build.VCVTDQ2PD(four, products)
		build.VADDPD(products, products, products)
		build.VSUBPD(products, total, total)
		build.VCVTPD2PSY(total, four)
		build.VMOVUPS(four, float(parameter("out"), i, 0))
	})
	end()
}
