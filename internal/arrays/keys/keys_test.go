package keys

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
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
	if err != nil {
		t.Fatal(err)
	}
	if table := build(t, Refuse, []Run{{Batch: b}}, 1); table.Repeat != nil {
		t.Fatalf("rows %v have one key", table.Repeat)
	}
}

func build(t testing.TB, policy Policy, runs []Run, workers int) *Table {
	t.Helper()
	table, err := Build(t.Context(), policy, runs, workers)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// crowdedRun has keys of which three share each hash, and of which many fall
// just before the ends of shards, so that they overflow into the next.
func crowdedRun(r *rand.Rand, block, n int) Run {
	run := Run{Batch: Batch{Offsets: []int32{0}}, Ranks: Batch{Offsets: []int32{0}}, Block: uint32(block)}
	for range n {
		key := r.Uint64N(90_000)
		hash := key / 3 * 0x9E3779B97F4A7C15
		if key < 600 {
			hash = key/3%4<<62 - 1<<48 + hash>>32
		}
		run.Hashes, run.Bytes = append(run.Hashes, hash), append(run.Bytes, byte(key), byte(key>>8), byte(key>>16))
		run.Offsets = append(run.Offsets, int32(len(run.Bytes)))
		run.Ranks.Bytes = append(run.Ranks.Bytes, byte(r.IntN(3)))
		run.Ranks.Offsets = append(run.Ranks.Offsets, int32(len(run.Ranks.Bytes)))
	}
	run.Ranks.Hashes = run.Hashes
	return run
}

// model returns the positions that each key keeps, latest first, those dropped, and
// the first repeat.
func model(policy Policy, runs []Run) (kept map[string][]column.Pick, dropped []column.Pick, repeat *[2]column.Pick) {
	kept = map[string][]column.Pick{}
	for _, run := range runs {
		for row := range run.Hashes {
			key, at := string(run.Key(row)), run.position(uint32(row))
			switch old := kept[key]; {
			case old == nil || policy == All:
				kept[key] = slices.Insert(old, 0, at)
			case policy == Refuse:
				repeat = cmp.Or(repeat, &[2]column.Pick{old[0], at})
			case policy == Last, policy == Highest && run.Ranks.Bytes[row] >= runs[old[0].Chunk].Ranks.Bytes[old[0].Row]:
				dropped, old[0] = append(dropped, old[0]), at
			default:
				dropped = append(dropped, at)
			}
		}
	}
	return kept, dropped, repeat
}

func TestTableAgreesWithMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var runs []Run
	for block, n := range []int{1, 0, stride, 128 << 10, 777} {
		runs = append(runs, crowdedRun(r, block, n))
	}
	probed := crowdedRun(r, 0, 20_000)
	inOrder := func(a, b column.Pick) int { return cmp.Or(cmp.Compare(a.Chunk, b.Chunk), cmp.Compare(a.Row, b.Row)) }
	for policy := range All + 1 {
		kept, dropped, repeat := model(policy, runs)
		var want []Hit
		for row := range probed.Hashes {
			for _, at := range kept[string(probed.Key(row))] {
				want = append(want, Hit{uint32(row), at})
			}
		}
		tables := []*Table{build(t, policy, runs, 1), build(t, policy, runs, 4)}
		slices.SortFunc(dropped, inOrder)
		for i, table := range tables {
			if !slices.Equal(slices.SortedFunc(slices.Values(table.Dropped), inOrder), dropped) {
				t.Errorf("policy %d, table %d: other rows are dropped", policy, i)
			}
		}
		if !reflect.DeepEqual(tables[0].Repeat, repeat) || !reflect.DeepEqual(tables[1].Repeat, repeat) {
			t.Errorf("policy %d: the repeats are %v and %v, not %v", policy, tables[0].Repeat, tables[1].Repeat, repeat)
		}
		if policy != All {
			tables = append(tables, build(t, policy, append(build(t, policy, runs[:4], 1).Kept(), runs[4]), 1))
		}
		for i, table := range tables {
			var got []Hit
			for next := (Cursor{}); next.Row < len(probed.Hashes); {
				limit := len(got) + 100
				got, next = table.Probe(&probed.Batch, next, got, limit, nil)
				if len(got) > limit+1 {
					t.Fatalf("policy %d: got %d hits beyond the limit", policy, len(got)-limit)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("policy %d, table %d: got %d hits, want %d", policy, i, len(got), len(want))
			}
		}
	}
}

func TestEveryByteOfAKeyCounts(t *testing.T) {
	b := Batch{Offsets: []int32{0}}
	for size := range 40 {
		for changed := range size + 1 {
			key := make([]byte, size+1)
			key[changed] = 1
			b.Bytes = append(b.Bytes, key[:size]...)
			b.Offsets, b.Hashes = append(b.Offsets, int32(len(b.Bytes))), append(b.Hashes, 0)
		}
	}
	b.hashKeys(0)
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(b.Hashes)))); distinct != len(b.Hashes) {
		t.Fatalf("%d keys have %d hashes", len(b.Hashes), distinct)
	}
}

func TestKernelsAgreeWithPlainGo(t *testing.T) { compareKernels(t) }

func compareKernels(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for n := range blockKeys + 1 {
		words, groups, seed := make([]uint64, n), make([]uint64, 1+r.IntN(999)), r.Uint64()
		for i := range words {
			words[i] = r.Uint64()
		}
		for i := range groups {
			groups[i] = r.Uint64() & r.Uint64()
		}
		got, want := make([]uint64, n), make([]uint64, n)
		mix(got, words, seed)
		mixGo(want, words, seed)
		if !slices.Equal(got, want) {
			t.Fatalf("mix differs on %d words", n)
		}
		var passed, wantPassed [blockKeys / 8]byte
		screen(groups, got, &passed)
		screenGo(groups, got, &wantPassed)
		if passed != wantPassed {
			t.Fatalf("screen differs on %d hashes", n)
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
	table, probed := build(b, Refuse, []Run{{Batch: *numbers(0, 1<<20)}}, 1), numbers(1<<19, 10<<20)
	rand.Shuffle(len(probed.Hashes), func(i, j int) { probed.Hashes[i], probed.Hashes[j] = probed.Hashes[j], probed.Hashes[i] })
	var hits []Hit
	for b.Loop() {
		hits, _ = table.Probe(probed, Cursor{}, hits[:0], 1<<30, nil)
	}
}
