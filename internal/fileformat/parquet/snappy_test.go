package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/lakegraft/graft/internal/store/exchange"
)

func streamSnappy(t testing.TB, block []byte, size int) ([]byte, error) {
	file := must(exchange.CreateUnnamed(t.TempDir()))
	defer file.Close()
	if err := expandSnappy(file, bufio.NewReader(bytes.NewReader(block)), size); err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<40))
}

func TestStreamedSnappy(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	plain := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(plain)
	for len(plain) < 4<<20 { // repeats from near and far, and runs
		from := r.IntN(len(plain) - 5000)
		plain = append(append(plain, plain[from:from+r.IntN(5000)]...), bytes.Repeat([]byte{byte(from)}, r.IntN(200))...)
	}
	for _, block := range [][]byte{snappy.Encode(nil, plain), s2.EncodeSnappyBetter(nil, plain)} {
		if got, err := streamSnappy(t, block, len(plain)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("got %d other bytes: %v", len(got), err)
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

// decodeBothWays fails if unsnappy writes outside its output, or if it differs from its
// plain Go twin or from the streaming decoder in what it accepts or returns.
func decodeBothWays(t *testing.T, block []byte, size int) ([]byte, error) {
	t.Helper()
	const guard = 100
	room := make([]byte, guard+size+guard)
	got := room[guard : guard+size : guard+size]
	err := unsnappy(got, block)
	if slices.Max(room[:guard]) != 0 || slices.Max(room[guard+size:]) != 0 {
		t.Fatal("bytes outside the output were written")
	}
	if err == nil && runtime.GOARCH != "amd64" { // s2 also knows a copy from distance zero
		_, err = snappy.DecodeStrict(nil, block)
	}
	twin := make([]byte, size)
	twinErr := decodeSnappy(twin, block, func(_, _ []byte, d, s int) (int, int) { return d, s })
	if (err == nil) != (twinErr == nil) || err == nil && !bytes.Equal(got, twin) {
		t.Fatalf("the decoder and its twin differ: %v and %v", err, twinErr)
	}
	streamed, streamErr := streamSnappy(t, block, size)
	if (err == nil) != (streamErr == nil) || err == nil && !bytes.Equal(got, streamed) {
		t.Fatalf("the decoders differ: %v and %v", err, streamErr)
	}
	return got, err
}

func TestSnappy(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for size := 1; size < 300_000; size += 1 + size/8 {
		text := repetitive(r, size)
		block := snappy.Encode(nil, text)
		if got, err := decodeBothWays(t, block, size); err != nil || !bytes.Equal(got, text) {
			t.Fatalf("%d bytes do not come back: %v", size, err)
		}
		if _, err := decodeBothWays(t, block[:len(block)-1], size); err == nil {
			t.Fatalf("%d bytes, cut short, were accepted", size)
		}
	}
	if _, err := decodeBothWays(t, append(snappy.Encode(nil, []byte("abc")), 0, 'd'), 3); err == nil {
		t.Fatal("an element past the stated size was accepted")
	}
	// A copy from before the start, in the middle of a block that is otherwise whole.
	literals := bytes.Repeat([]byte{0, 'x'}, 200)
	block := slices.Concat(binary.AppendUvarint(nil, 404), literals, []byte{1, 201}, literals)
	if _, err := decodeBothWays(t, block, 404); err == nil {
		t.Fatal("a copy from before the start was accepted")
	}
}

func FuzzSnappy(f *testing.F) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, size := range []int{10, 400, 3000} {
		f.Add(snappy.Encode(nil, repetitive(r, size)))
	}
	f.Add(snappy.Encode(nil, bytes.Repeat([]byte("abcabcabd"), 50)))
	f.Fuzz(func(t *testing.T, block []byte) {
		if size, n := binary.Uvarint(block); size < 1<<22 && n <= binary.MaxVarintLen32 {
			_, _ = decodeBothWays(t, block, int(size))
		}
	})
}
