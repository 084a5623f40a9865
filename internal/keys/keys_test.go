package keys

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/column"
)

func parse(t *testing.T, typ arrow.DataType, values string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(values))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestRanksFollowValues(t *testing.T) {
	for typ, ascending := range map[arrow.DataType]string{
		arrow.FixedWidthTypes.Boolean:       `[null, false, true]`,
		arrow.PrimitiveTypes.Int16:          `[null, -300, -1, 0, 1, 256]`,
		arrow.PrimitiveTypes.Uint64:         `[0, 255, 256, 18446744073709551615]`,
		arrow.FixedWidthTypes.Float16:       `[null, -2, -1, 0, 0.5, 3]`,
		arrow.PrimitiveTypes.Float32:        `["-Inf", -1, 0, 1, "Inf", "NaN"]`,
		arrow.PrimitiveTypes.Float64:        `[null, "-Inf", -1e300, -1e-300, 0, 1, "Inf", "NaN"]`,
		&arrow.Decimal256Type{Precision: 9}: `["-500", "-1", "0", "500"]`,
		arrow.BinaryTypes.LargeString:       `[null, "", "a", "ab", "b"]`,
	} {
		ranks, err := Ranks(parse(t, typ, ascending))
		if err != nil {
			t.Fatal(err)
		}
		for i := 1; i < ranks.Len(); i++ {
			if b := ranks.(*array.Binary); bytes.Compare(b.Value(i-1), b.Value(i)) >= 0 {
				t.Errorf("%s: value %d of %s does not rank above the one before", typ, i, ascending)
			}
		}
	}
}

func TestPartsDoNotRunTogether(t *testing.T) {
	text := arrow.BinaryTypes.String
	b, err := NewEncoder([]Part{{text, true}, {text, true}}, 1).Encode([]arrow.Array{
		parse(t, text, `["ab", "a", "", null, "ab", null]`), parse(t, text, `["", "b", "ab", "ab", null, null]`),
	})
	table := NewTable(Refuse, 0, 0)
	if table.Add(&b, 0, nil, nil); err != nil || table.Repeat != nil {
		t.Fatalf("rows %v have one key: %v", table.Repeat, err)
	}
}

// Equal hashes of different keys, and a table that must grow, must not change
// what is found.
func TestTableAgreesWithMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func(n int) *Batch {
		b := &Batch{Offsets: []int32{0}}
		for range n {
			key := r.Uint64N(6000)
			b.Hashes, b.Bytes = append(b.Hashes, key/3*0x9E3779B97F4A7C15), append(b.Bytes, byte(key), byte(key>>8))
			b.Offsets = append(b.Offsets, int32(len(b.Bytes)))
		}
		return b
	}
	source, probed := random(5000), random(5000)
	table, rows := NewTable(All, 0, 0), map[string][]uint32{}
	table.Add(source, 7, nil, nil)
	for i := range source.Hashes {
		rows[string(source.key(i))] = append(rows[string(source.key(i))], uint32(i))
	}
	var got, want []Hit
	for i := range probed.Hashes {
		for _, row := range slices.Backward(rows[string(probed.key(i))]) {
			want = append(want, Hit{uint32(i), column.Pick{Chunk: 7, Row: row}})
		}
	}
	for next := 0; next < len(probed.Hashes); {
		got, next = table.Probe(probed, next, got, len(got)+100)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d hits, want %d", len(got), len(want))
	}
}

func TestKernelsAgreeWithPlainGo(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for n := range pass + 1 {
		words, groups, seed := make([]uint64, n), make([]uint64, 1+r.IntN(999)), r.Uint64()
		for i := range words {
			words[i] = r.Uint64()
		}
		for i := range groups {
			groups[i] = r.Uint64() & r.Uint64()
		}
		got, want := make([]uint64, n), make([]uint64, n)
		mix(got, words, seed)
		if mixGo(want, words, seed); !slices.Equal(got, want) {
			t.Fatalf("mix differs on %d words", n)
		}
		var rows, wantRows [pass]uint32
		if !slices.Equal(rows[:sift(groups, got, 70, &rows)], wantRows[:siftGo(groups, got, 70, &wantRows)]) {
			t.Fatalf("sift differs on %d hashes", n)
		}
	}
}

func BenchmarkProbe(b *testing.B) {
	numbers := func(from, n int) *Batch {
		words := make([]uint64, n)
		for i := range words {
			words[i] = uint64(from + i)
		}
		mix(words, words, 1)
		return &Batch{Hashes: words}
	}
	table, probed := NewTable(Refuse, 1<<20, 0), numbers(1<<19, 10<<20)
	rand.Shuffle(len(probed.Hashes), func(i, j int) { probed.Hashes[i], probed.Hashes[j] = probed.Hashes[j], probed.Hashes[i] })
	table.Add(numbers(0, 1<<20), 0, nil, nil)
	var hits []Hit
	for b.Loop() {
		hits, _ = table.Probe(probed, 0, hits[:0], 1<<30)
	}
}
