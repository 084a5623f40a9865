package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/lakegraft/graft/internal/feed"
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

func TestLeavesShareTheirRoom(t *testing.T) {
	const columns, rows, room = 40, 3000, 256 << 10
	values := array.NewInt64Builder(memory.DefaultAllocator)
	for row := range rows {
		values.Append(int64(row) << 20)
	}
	fields, arrays, all := make([]arrow.Field, columns), make([]arrow.Array, columns), make([]int, columns)
	fill(arrays, values.NewArray())
	for c := range fields {
		fields[c], all[c] = arrow.Field{Name: strconv.Itoa(c), Type: arrow.PrimitiveTypes.Int64, Nullable: true}, c
	}
	var file bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	w := must(NewWriter(&file, schema, WriterOptions{}))
	if err := errors.Join(w.Write(arrays), w.Close()); err != nil {
		t.Fatal(err)
	}

	r := bytes.NewReader(file.Bytes())
	f := must(Open(r, r.Size()))
	s := f.newScan(r, f.Splits()[0], all, 1, feed.Room{Bytes: room, TempDir: t.TempDir()})
	defer s.release()
	expectRows(t, []arrow.RecordBatch{must(s.next())}, array.NewRecordBatch(schema, arrays, rows))
	held := 0
	for _, leaves := range s.leaves {
		l := leaves[0]
		held += len(l.page) - len(l.mapped) + len(l.dictionary.page) - len(l.dictionary.mapped)
	}
	if canMap && (held > room || held < room/2) {
		t.Errorf("the leaves hold %d bytes of pages in a room of %d", held, room)
	}
}
