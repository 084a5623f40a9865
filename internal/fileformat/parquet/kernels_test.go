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

func TestHuffmanAgreesWithPlainGo(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	sample := make([]byte, 1<<16)
	for i := range sample {
		sample[i] = byte(min(r.ExpFloat64()*3, 254)) // so that codes have all lengths
	}
	code, _ := newHuffman(sample)
	if code.few == nil {
		t.Fatal("the code has no pairs")
	}
	pairs := new(pairEntries)
	code.setPairs(pairs, true)
	rarest := slices.Max(sample)
	for n := range 600 {
		src := slices.Clone(sample[n : n+n/6])
		for i := range src {
			if n%3 == 1 && r.IntN(8) > n%8 {
				src[i] = rarest
			}
			if n%3 == 2 && r.IntN(n) < 3 {
				src[i] = 255 // which has no code
			}
		}
		got, want := make([]byte, 2*len(src)+16), make([]byte, 2*len(src)+16)
		w := bitWriter{written: 1, word: 5, filled: 3}
		wanted := w
		var left, wantedLeft int
		if n%2 == 0 {
			left, wantedLeft = codeSingles(got, src, &code.entries, &w), codeSinglesGo(want, src, &code.entries, &wanted)
		} else {
			left, wantedLeft = codePairs(got, src, pairs, &w), codePairsGo(want, src, pairs, &wanted)
		}
		if left != wantedLeft || w != wanted || !slices.Equal(got[:w.written], want[:w.written]) {
			t.Fatalf("the codes of %v differ", src)
		}
	}
}
