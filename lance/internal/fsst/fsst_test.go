package fsst

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lakegraft/graft/internal/base/fault"
)

type corpus struct {
	name     string
	value    func(*rand.Rand) string
	maxRatio float64
}

var words = strings.Fields("the quick brown fox jumps over a lazy dog while merging tables of many rows é \xff\xff \x00")

var corpora = []corpus{
	{"hex", func(r *rand.Rand) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }, 0.55},
	{"ragged hex", func(r *rand.Rand) string { return fmt.Sprintf("%x", r.Uint64()>>r.IntN(64)) }, 0.62},
	{"urls", func(r *rand.Rand) string { return fmt.Sprintf("https://example.com/users/%d/posts", r.IntN(1e6)) }, 0.3},
	{"text", func(r *rand.Rand) string {
		var b strings.Builder
		for range r.IntN(12) {
			b.WriteString(words[r.IntN(len(words))] + " ")
		}
		return b.String()
	}, 0.35},
	{"noise", func(r *rand.Rand) string {
		b := make([]byte, r.IntN(40))
		for i := range b {
			b[i] = byte(r.Uint32())
		}
		return string(b)
	}, 1.1},
	{"empty", func(*rand.Rand) string { return "" }, 1},
}

func (c corpus) make(n int) (data []byte, offsets []int32, e *Encoder) {
	rng := rand.New(rand.NewPCG(3, 4))
	offsets = []int32{0}
	var sample [][]byte
	for range n {
		value := c.value(rng)
		if len(data) < SampleSize {
			sample = append(sample, []byte(value))
		}
		data = append(data, value...)
		offsets = append(offsets, int32(len(data)))
	}
	e = new(Encoder)
	e.Train(sample)
	return data, offsets, e
}

func TestRoundTrip(t *testing.T) {
	for _, trained := range corpora {
		_, _, e := trained.make(3000)
		table, err := ParseTable(e.code.Table())
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range corpora {
			data, offsets, _ := c.make(3000)
			packedOffsets, ends := make([]uint32, len(offsets)), make([]int32, len(offsets)-1)
			packed := Encode(e, nil, data, offsets, packedOffsets[1:])
			if c.name == trained.name && float64(len(packed)) > c.maxRatio*float64(len(data)) {
				t.Errorf("%s: %d bytes compress to %d", c.name, len(data), len(packed))
			}
			for _, dst := range [][]byte{nil, make([]byte, 0, len(data)+Slack)} {
				got, err := Decode(table, dst, packed, packedOffsets, ends)
				if err != nil || !bytes.Equal(got, data) || !slices.Equal(ends, offsets[1:]) {
					t.Fatalf("%s with the table of %s: wrong values, error %v", c.name, trained.name, err)
				}
				if dst != nil && cap(got) != cap(dst) {
					t.Errorf("%s: a large enough buffer was replaced", c.name)
				}
			}
		}
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	table, err := ParseTable(storeTable([]symbol{{'a', 1}}))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		src     string
		offsets []int32
	}{
		"unknown code":          {"\x00\x00\x00\x01\x00\x00\x00\x00\x00", []int32{0, 9}},
		"escape at the end":     {"\x00\xff", []int32{0, 2}},
		"end inside an escape":  {"\xffa", []int32{0, 1, 2}},
		"decreasing offsets":    {"\x00\x00\x00", []int32{0, 2, 1, 3}},
		"offset past the last":  {"\x00\x00\x00", []int32{0, 3, 2}},
		"offset past the input": {"\x00", []int32{0, 2}},
		"negative offset":       {"\x00", []int32{-1, 1}},
	} {
		if _, err := Decode(table, nil, []byte(c.src), c.offsets, make([]int32, 3)); !errors.Is(err, fault.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUncompressedValues(t *testing.T) {
	stored := storeTable(nil)
	stored[3] = 0
	table, err := ParseTable(stored)
	if err != nil {
		t.Fatal(err)
	}
	ends := make([]int64, 2)
	got, err := Decode(table, []byte("x"), []byte("-ab\xff"), []uint32{1, 3, 4}, ends)
	if err != nil || string(got) != "xab\xff" || !slices.Equal(ends, []int64{3, 4}) {
		t.Fatalf("got %q, %v, %v", got, ends, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(storeTable([]symbol{{'a', 1}, {0x0102030405060708, 8}})[:32], []byte("\x00\x01\xffz\x01\x01\x01\x01\x01\x01\x01\x01"), 2)
	f.Fuzz(func(t *testing.T, head, src []byte, cut int) {
		stored := make([]byte, TableSize)
		copy(stored, head)
		table, err := ParseTable(stored)
		if err != nil {
			return
		}
		ends := make([]int, 2)
		got, err := Decode(table, nil, src, []int{0, cut, len(src)}, ends)
		if err == nil && (ends[0] > ends[1] || ends[1] != len(got)) {
			t.Fatalf("ends %v for %d bytes", ends, len(got))
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	for _, c := range []corpus{corpora[0], corpora[3]} {
		data, offsets, e := c.make(8192)
		packedOffsets, ends := make([]uint32, len(offsets)), make([]int32, len(offsets))
		packed := Encode(e, nil, data, offsets, packedOffsets[1:])
		table, _ := ParseTable(e.code.Table())
		b.Run("encode "+c.name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				packed = Encode(e, packed[:0], data, offsets, packedOffsets[1:])
			}
		})
		b.Run("decode "+c.name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				data, _ = Decode(table, data[:0], packed, packedOffsets, ends)
			}
		})
	}
}

func TestKernelAgreesWithPlainGo(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for round := range 600 {
		symbols := make([]symbol, 1+r.IntN(maxSymbols))
		for i := range symbols {
			symbols[i] = (symbol{r.Uint64N(256), 1})
			if r.IntN(4) < round%5 {
				symbols[i] = symbol{256 + r.Uint64N(1<<16-256), 2}
			}
		}
		table, err := ParseTable(storeTable(symbols))
		if err != nil || table.short == nil {
			t.Fatalf("the table is not short: %v", err)
		}
		src := make([]byte, 1+r.IntN(blockCodes))
		for i := range src {
			src[i] = byte(r.IntN(len(symbols)))
		}
		// Both must stop before the group of eight that holds a code which is no symbol.
		firstRefused := len(src)
		if round%2 == 0 {
			firstRefused = r.IntN(len(src))
			src[firstRefused] = byte([]int{len(symbols), escape, len(symbols) + r.IntN(256-len(symbols))}[round/2%3])
		}
		var starts, wantStarts [blockCodes + 2]uint16
		got, want := make([]byte, maxSymbolLen*len(src)), make([]byte, maxSymbolLen*len(src))
		used, end := table.expandMany(got, src, &starts, 0, 0)
		wantUsed, wantEnd := table.expandGroups(want, src, &wantStarts, 0, 0)
		if used != firstRefused&^7 {
			t.Fatalf("round %d: %d codes were accepted, of which the first %d are symbols", round, used, firstRefused)
		}
		if used != wantUsed || end != wantEnd || !bytes.Equal(got[:end], want[:end]) || !slices.Equal(starts[:used], wantStarts[:used]) {
			t.Fatalf("round %d: %d codes made %d bytes, want %d and %d, or other ones", round, used, end, wantUsed, wantEnd)
		}
	}
}

func TestEncodingPairsAgreesWithPlainGo(t *testing.T) {
	_, _, e := corpora[0].make(2000)
	if !e.code.paired {
		t.Fatal("hex digits are not coded in pairs")
	}
	r := rand.New(rand.NewPCG(7, 8))
	for round := range 300 {
		data, offsets := []byte("x"), []int32{1}
		for range 1 + r.IntN(300) {
			size := 2 * r.IntN([]int{2, 20, 1200}[round%3])
			if r.IntN(400) == 0 {
				size++
			}
			for range size {
				data = append(data, "0123456789abcdef"[r.IntN(16)])
			}
			if size > 0 && r.IntN(200) == 0 {
				data[len(data)-1-r.IntN(size)] = '!' // which needs an escape
			}
			offsets = append(offsets, int32(len(data)))
		}
		ends, wantEnds := make([]int32, len(offsets)-1), make([]int32, len(offsets)-1)
		got := Encode(e, []byte("y"), data, offsets, ends)
		want := encodePairs(e, append(make([]byte, 0, 2*len(data)+3), 'y'), data, offsets, wantEnds)
		if !bytes.Equal(got, want) || !slices.Equal(ends, wantEnds) {
			t.Fatalf("round %d differs", round)
		}
	}
}
