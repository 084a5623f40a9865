package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/lakegraft/graft/internal/exchange"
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

func FuzzStreamedSnappy(f *testing.F) {
	f.Add(snappy.Encode(nil, bytes.Repeat([]byte("abcabcabd"), 50)))
	f.Fuzz(func(t *testing.T, block []byte) {
		size, _ := binary.Uvarint(block)
		got, err := streamSnappy(t, block, int(size%(1<<22)))
		if err != nil {
			return
		}
		if want, wantErr := snappy.Decode(nil, block); wantErr == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}
