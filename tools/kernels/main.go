// Command kernels generates the assembly of the package that -pkg names. Each
// function has a plain Go twin there, which says what it computes.
//
// # Stores
//
// Hosts of virtual machines often turn off speculative store bypass. A load then waits
// until the addresses of all earlier stores are known. A loop that stores at a place which
// depends on what it has just loaded runs one turn at a time, so such loops load the input
// of the next turn before they store.
package main

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	flag.Parse()
	build.ConstraintExpr("!purego")
	switch name := flag.Lookup("pkg").Value.String(); name {
	case "keys":
		mix()
		screen()
		mixAVX2()
		screenAVX2()
	case "parquet":
		unpackIndices()
		snappy()
		huffman(1)
		huffman(2)
	case "textfile":
		findMarks()
	case "fastlanes":
		unpackRows()
	case "fsst":
		expandShort()
		expandShortAVX2()
		encodePairsAVX2()
	case "vector":
		avx2.kernels()
		avx512.kernels()
	default:
		log.Fatalf("there are no kernels for package %q", name)
	}
	build.Generate()
}

func parameter(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func slice(name string) (base, length reg.Register) {
	return build.Load(build.Param(name).Base(), build.GP64()), build.Load(build.Param(name).Len(), build.GP64())
}

// repeat returns a vector with a constant in each of its eight lanes.
func repeat(value uint64) reg.VecVirtual {
	scalar, vector := build.GP64(), build.ZMM()
	build.MOVQ(operand.U64(value), scalar)
	build.VPBROADCASTQ(scalar, vector)
	return vector
}

// repeat64 is repeat for four lanes, without AVX-512.
func repeat64(value uint64) reg.VecVirtual {
	scalar := build.GP64()
	build.MOVQ(operand.U64(value), scalar)
	return broadcast64(scalar)
}

func broadcast64(scalar reg.Register) reg.VecVirtual {
	vector := build.YMM()
	build.VMOVQ(scalar, vector.AsX())
	build.VPBROADCASTQ(vector.AsX(), vector)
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
}

// repeat32 is repeat for eight lanes of 32 bits, without AVX-512.
func repeat32(value uint32) reg.VecVirtual {
	scalar, vector := build.GP32(), build.YMM()
	build.MOVL(operand.U32(value), scalar)
	build.VMOVD(scalar, vector.AsX())
	build.VPBROADCASTD(vector.AsX(), vector)
	return vector
}

// leave ends a function that has used wide registers.
func leave() {
	build.VZEROUPPER()
	build.RET()
}
