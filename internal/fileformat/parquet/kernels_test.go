package parquet

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The highest value decides whether a page is accepted, so it must agree too.
func TestUnpackAgreesWithPlainGo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for width := 1; width <= 32; width++ {
		for n := range 70 {
			bit := r.IntN(20)
			src := make([]byte, (bit+n*width+7)/8+r.IntN(2)*20)
			for i := range src {
				src[i] = byte(r.Uint32())
			}
			got, want := make([]uint32, n), make([]uint32, n)
			if unpackIndices(got, src, bit, width) != unpackGo(want, src, bit, width) || !slices.Equal(got, want) {
				t.Fatalf("%d values of %d bits from bit %d differ", n, width, bit)
			}
		}
	}
}
