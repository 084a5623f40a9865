//go:build !purego

package vector

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// TestKernels compares each set that this CPU has with the plain Go. The inputs
// are small integers, so no order of adding rounds.
func TestKernels(t *testing.T) {
	defer func(avx2, avx512 bool) { hasAVX2, hasAVX512 = avx2, avx512 }(hasAVX2, hasAVX512)
	for _, set := range [][2]bool{{hasAVX2, hasAVX512}, {hasAVX2, false}, {false, false}} {
		hasAVX2, hasAVX512 = set[0], set[1]
		random := rand.New(rand.NewPCG(1, 1))
		floats := func(n int) []float32 {
			values := make([]float32, n+1)
			for i := range values {
				values[i] = float32(random.IntN(17) - 8)
			}
			return values[1:] // not aligned
		}
		for dim := 1; dim <= 100; dim++ {
			check := func(kernel string, same bool) {
				if !same {
					t.Fatalf("%s differs at %d dimensions, with AVX2 and AVX-512 %v", kernel, dim, set)
				}
			}
			a, b, got, want := floats(dim), floats(dim), make([]float32, dim+1), make([]float32, dim+1)
			check("product", product(a, b) == productGo(a, b))
			check("squares", squares(a, b) == squaresGo(a, b))
			subtract(got, a, b)
			subtractGo(want, a, b)
			check("subtract", slices.Equal(got, want))

			rows, panel, plain := floats(panelRows*dim), make([]float32, panelRows*dim+1), make([]float32, panelRows*dim+1)
			transpose(panel, rows, dim)
			transposeGo(plain, rows, dim, dim)
			check("transpose", slices.Equal(panel, plain))

			packed := floats((1 + dim%5) * groupSize * (dim + 1))
			packed[2], packed[3] = infinity, float32(math.NaN())
			var best [2][panelRows]float32
			var which [2][panelRows]uint32
			nearest(panel, packed, dim, &best[0], &which[0])
			nearestGo(panel, packed, dim, &best[1], &which[1])
			check("nearest", best[0] == best[1] && which[0] == which[1])

			width := codeStep * (1 + dim%7)
			codes, picks := make([]byte, 10*width), make([]uint32, dim%11)
			for i := range codes {
				codes[i] = byte(random.Uint32())
			}
			for i := range picks {
				picks[i] = random.Uint32N(10)
			}
			s, measured, plainly := codeSpace{codes, width, make([]float64, 10)}, make([]float32, len(picks)+1), make([]float32, len(picks)+1)
			for i := range s.bias {
				s.bias[i] = 1e6 * random.NormFloat64()
			}
			s.codeDistances(measured, 3, picks)
			s.codeDistancesGo(plainly, 3, picks)
			check("codeDistances", slices.Equal(measured, plainly))
		}
	}
}
