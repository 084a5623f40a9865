package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
)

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

// repetitive has literals and copies of every length, near and far.
func repetitive(r *rand.Rand, size int) []byte {
	text := []byte{0}
	for len(text) < size {
		distance := 1 + r.IntN(min(len(text), 1<<r.IntN(17)))
		literal := r.IntN(2) == 0
		for range 1 + r.IntN(1<<r.IntN(9)) {
			if literal {
				text = append(text, byte(r.Uint32()))
			} else {
				text = append(text, text[len(text)-distance])
			}
		}
	}
	return text[:size]
}

// decodeBothWays fails if unsnappy writes outside its room, or differs from the
// decoder that goes element by element.
func decodeBothWays(t *testing.T, block []byte, size int) ([]byte, error) {
	t.Helper()
	const guard = 100
	room, want := make([]byte, guard+size+guard), make([]byte, size)
	got := room[guard : guard+size : guard+size]
	err := unsnappy(got, block)
	wantErr := decodeSnappy(want, block, func(_, _ []byte, d, s int) (int, int) { return d, s })
	if slices.Max(room[:guard]) != 0 || slices.Max(room[guard+size:]) != 0 {
		t.Fatal("bytes outside the output were written")
	}
	if wantErr == nil && (err != nil || !bytes.Equal(got, want)) {
		t.Fatalf("the decoders differ: %v", err)
	}
	return want, wantErr
}

func TestSnappy(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for size := 1; size < 300_000; size += 1 + size/8 {
		text := repetitive(r, size)
		block := snappy.Encode(nil, text)
		if got, err := decodeBothWays(t, block, size); err != nil || !bytes.Equal(got, text) {
			t.Fatalf("%d bytes do not come back: %v", size, err)
		}
		if unsnappy(make([]byte, size), block[:len(block)-1]) == nil {
			t.Fatalf("%d bytes, cut short, were accepted", size)
		}
	}
	// A copy from before the start, in the middle of a block that is otherwise whole.
	literals := bytes.Repeat([]byte{0, 'x'}, 200)
	block := slices.Concat(binary.AppendUvarint(nil, 404), literals, []byte{1, 201}, literals)
	if unsnappy(make([]byte, 404), block) == nil {
		t.Fatal("a copy from before the start was accepted")
	}
}

func FuzzSnappy(f *testing.F) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, size := range []int{10, 400, 3000} {
		f.Add(snappy.Encode(nil, repetitive(r, size)))
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		if size, _ := binary.Uvarint(block); size < 1<<16 {
			_, _ = decodeBothWays(t, block, int(size))
		}
	})
}
