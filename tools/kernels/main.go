// Command kernels generates the assembly of the package that -pkg names. Each
// function has a plain Go twin there, which says what it computes.
package main

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	flag.Parse()
	build.ConstraintExpr("!purego")
	switch name := flag.Lookup("pkg").Value.String(); name {
	case "keys":
		mix()
		sift()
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
