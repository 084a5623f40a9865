package fastlanes

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

type word interface {
	uint8 | uint16 | uint32 | uint64
}

// packByBit follows the package comment one bit at a time.
func packByBit[T word](values []T, width int) []byte {
	size := 8 * int(unsafe.Sizeof(values[0]))
	out := make([]byte, PackedSize(width))
	for lane := range BlockLen / size {
		for r := range size {
			value := values[16*[]int{0, 4, 2, 6, 1, 5, 3, 7}[r/8]+128*(r%8)+lane]
			for b := range width {
				n := r*width + b
				at := n/size*1024 + lane*size + n%size
				out[at/8] |= byte(value>>b&1) << (at % 8)
			}
		}
	}
	return out
}

func checkWidths[T word](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	size := 8 * int(unsafe.Sizeof(T(0)))
	for width := 0; width <= size; width++ {
		values, want, got := make([]T, BlockLen), make([]T, BlockLen), make([]T, BlockLen)
		for i := range values {
			values[i], got[i] = T(rng.Uint64()), 1
			want[i] = values[i] & T(ones(uint(width)))
		}
		packed := bytes.Repeat([]byte{0xaa}, PackedSize(width)+1)[1:]
		PackBytes(packed, arrow.GetBytes(values), size, width)
		if !bytes.Equal(packed, packByBit(values, width)) {
			t.Fatalf("width %d: wrong packed bytes", width)
		}
		UnpackBytes(arrow.GetBytes(got), packed, size, width)
		if !slices.Equal(got, want) {
			t.Fatalf("width %d: wrong values", width)
		}
	}
}

func TestEveryWidth(t *testing.T) {
	t.Run("8", checkWidths[uint8])
	t.Run("16", checkWidths[uint16])
	t.Run("32", checkWidths[uint32])
	t.Run("64", checkWidths[uint64])
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte("any bytes are a valid block"), uint8(2), uint8(13))
	f.Fuzz(func(t *testing.T, data []byte, log, w uint8) {
		size := 8 << (log % 4)
		width := int(w) % (size + 1)
		packed, again := make([]byte, PackedSize(width)), make([]byte, PackedSize(width))
		copy(packed, data)
		values := make([]byte, PackedSize(size))
		UnpackBytes(values, packed, size, width)
		PackBytes(again, values, size, width)
		if !bytes.Equal(packed, again) {
			t.Fatal("packing the unpacked values gives other bytes")
		}
	})
}

func BenchmarkUnpack(b *testing.B) {
	values, packed := make([]byte, 8*BlockLen), make([]byte, PackedSize(51))
	for b.Loop() {
		UnpackBytes(values, packed, 64, 51)
	}
}

func TestKernelAgreesWithPlainGo(t *testing.T) {
	src := make([]byte, PackedSize(64))
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for size := 8; size <= 64; size *= 2 {
		for width := 1; width <= size; width++ {
			got, want := make([]byte, PackedSize(size)), make([]byte, PackedSize(size))
			unpack(got, src, stepsFor(size, width))
			unpackGo(want, src, stepsFor(size, width))
			if !slices.Equal(got, want) {
				t.Fatalf("%d bits of %d differ", width, size)
			}
		}
	}
}
