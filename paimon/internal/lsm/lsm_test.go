package lsm

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
)

func parse(t *testing.T, typ arrow.DataType, json string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(json))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestKeysAscendWithTheirValues(t *testing.T) {
	for _, values := range []arrow.Array{
		parse(t, arrow.FixedWidthTypes.Boolean, `[false, true]`),
		parse(t, arrow.PrimitiveTypes.Int8, `[-128, -1, 0, 127]`),
		parse(t, arrow.PrimitiveTypes.Int32, `[-2147483648, -1, 0, 255, 256]`),
		column.FromValues(arrow.PrimitiveTypes.Int64, []int64{math.MinInt64, -1, 0, math.MaxInt64}),
		column.FromValues(arrow.PrimitiveTypes.Float32, []float32{-2, -1, float32(math.Copysign(0, -1)), 0, 1, float32(math.NaN())}),
		column.FromValues(arrow.PrimitiveTypes.Float64, []float64{math.Inf(-1), -1, math.Copysign(0, -1), 0, math.Inf(1), -math.NaN()}),
		parse(t, &arrow.Decimal128Type{Precision: 30}, `["-1e25", "-1", "0", "1", "1e19", "1e25"]`),
		parse(t, arrow.BinaryTypes.String, `["", "\u0000", "\u0000\u0000", "a", "a\u0000", "a\u0001", "long enough", "long enough!", "é"]`),
	} {
		// A second column that descends must not outweigh the first.
		second := make([]int16, values.Len())
		for i := range second {
			second[i] = math.MaxInt16 - int16(i)*2000
		}
		both := []arrow.Array{values, column.FromValues(arrow.PrimitiveTypes.Int16, second)}
		for _, keys := range []Keys{Encode(both[:1]), Encode(both), EncodeNullable(both, false)} {
			if !keys.ascend() {
				t.Errorf("the keys of %v do not ascend", values)
			}
		}
		withNull, _ := column.Concat([]arrow.Array{values, column.Nulls(values.DataType(), 1)})
		descending := EncodeNullable([]arrow.Array{withNull}, true)
		for i := range values.Len() {
			if Compare(&descending, i, &descending, i+1) <= 0 || descending.IsNull(i, 1) || !descending.IsNull(values.Len(), 1) {
				t.Errorf("%v does not descend at %d, down to NULL", withNull, i)
			}
		}
	}
}

// keysOf encodes numbers as one word, or as keys whose prefixes hardly differ.
func keysOf(numbers []int64, long bool) Keys {
	columns := []arrow.Array{column.FromValues(arrow.PrimitiveTypes.Int64, numbers)}
	if long {
		high := make([]int64, len(numbers))
		for i, n := range numbers {
			high[i] = n >> 6
		}
		columns = slices.Insert(columns, 0, column.FromValues(arrow.PrimitiveTypes.Int64, high))
	}
	return Encode(columns)
}

func TestSort(t *testing.T) {
	for seed := range uint64(40) {
		d := rand.New(rand.NewPCG(seed, 0))
		numbers := make([]int64, []int{2, 100, 3000}[seed%3])
		picks := make([]column.Pick, len(numbers))
		half := len(numbers) / 2
		for i, n := range d.Perm(len(numbers)) {
			numbers[i] = int64(n-half) * []int64{1, 1 << 33}[seed/2%2]
			picks[i] = column.Pick{Chunk: uint32(i / half), Row: uint32(i % half)}
		}
		repeats := d.IntN(3) == 0
		if repeats {
			numbers[0] = numbers[len(numbers)-1]
		}
		value := func(p column.Pick) int64 { return numbers[int(p.Chunk)*half+int(p.Row)] }
		repeated := Sort(picks, []Keys{keysOf(numbers[:half], seed%2 == 0), keysOf(numbers[half:], seed%2 == 0)})
		got := make([]int64, len(picks))
		for i, p := range picks {
			got[i] = value(p)
		}
		if !slices.Equal(got, slices.Sorted(slices.Values(numbers))) || repeats != (repeated >= 0) || repeats && got[repeated] != numbers[0] {
			t.Fatalf("seed %d: repeated is %d in %v", seed, repeated, got)
		}
	}
}

// testRun is an Input that shows its current batch.
type testRun struct {
	rest, batch         []int64
	optional, wantsEven bool
	reads               int
}

func (r *testRun) input(batchRows int, ranged, long bool) Input {
	in := Input{AllWanted: !r.optional, Next: func() (Keys, error) {
		r.reads++
		n := min(batchRows, len(r.rest))
		r.batch, r.rest = r.rest[:n], r.rest[n:]
		return keysOf(r.batch, long), nil
	}}
	if r.wantsEven {
		in.Wanted = func() (places []uint32) {
			for i, key := range r.batch {
				if key%2 == 0 {
					places = append(places, uint32(i))
				}
			}
			return places
		}
	}
	if ranged && len(r.rest) > 0 {
		in.Range = keysOf([]int64{r.rest[0], r.rest[len(r.rest)-1]}, long)
	}
	return in
}

// merge returns the keys in the order of the merge, and the inputs that it gave for each.
func merge(runs []*testRun, inputs []Input, wantsShared bool) (order []int64, groups map[int64][]int, _ error) {
	groups = map[int64][]int{}
	for m, joined := NewMerger(inputs, wantsShared), false; ; {
		spans, err := m.Next()
		if err != nil || len(spans) == 0 {
			return order, groups, err
		}
		for _, span := range spans {
			for _, key := range runs[span.Input].batch[span.From:span.To] {
				if !joined {
					order = append(order, key)
				}
				groups[order[len(order)-1]] = append(groups[order[len(order)-1]], span.Input)
			}
			joined = span.Joined
		}
	}
}

func TestMergerBringsEqualKeysTogether(t *testing.T) {
	for seed := range uint64(300) {
		d := rand.New(rand.NewPCG(seed, 1))
		runs := make([]*testRun, 1+d.IntN(7))
		inputs := make([]Input, len(runs))
		wantsShared := d.IntN(3) == 0
		want, required := map[int64][]int{}, map[int64]bool{}
		for i := range runs {
			runs[i] = &testRun{optional: d.IntN(3) > 0, wantsEven: d.IntN(4) == 0}
			for key, end := d.Int64N(200), d.Int64N(300); key < end; key += 1 + d.Int64N(1+int64(i)) {
				runs[i].rest = append(runs[i].rest, key)
				want[key] = append(want[key], i)
				required[key] = required[key] || !runs[i].optional || runs[i].wantsEven && key%2 == 0 || wantsShared && len(want[key]) > 1
			}
			inputs[i] = runs[i].input(1+d.IntN(40), d.IntN(2) == 0, seed%2 == 0)
		}
		order, groups, err := merge(runs, inputs, wantsShared)
		if err != nil || !slices.IsSortedFunc(order, cmp.Compare) || len(order) != len(groups) {
			t.Fatalf("seed %d: %v, %v", seed, order, err)
		}
		for key, isRequired := range required {
			slices.Sort(groups[key])
			if (isRequired || groups[key] != nil && wantsShared) && !slices.Equal(groups[key], want[key]) {
				t.Fatalf("seed %d: key %d came from %v, not %v", seed, key, groups[key], want[key])
			}
		}
	}
}

func TestMergerPassesOverOptionalInputs(t *testing.T) {
	runs := []*testRun{{rest: []int64{10, 30}}, {rest: []int64{1, 9}, optional: true}, {rest: []int64{11, 29}, optional: true}, {rest: []int64{31}, optional: true}}
	var inputs []Input
	for _, r := range runs {
		inputs = append(inputs, r.input(5, true, false))
	}
	if order, _, err := merge(runs, inputs, false); err != nil || !slices.Equal(order, []int64{10, 30}) || runs[1].reads+runs[2].reads+runs[3].reads > 0 {
		t.Fatalf("got %v, %v", order, err)
	}
}

func TestMergerRefusesDisorder(t *testing.T) {
	for _, keys := range [][]int64{{1, 1}, {1, 3, 2, 4}, {1, 2, 2, 3}, {2, 3, 9, 4}} {
		run := &testRun{rest: keys}
		_, _, err := merge([]*testRun{run}, []Input{run.input(2, true, false)}, false)
		if _, ok := errors.AsType[*OrderError](err); !ok {
			t.Errorf("%v gives %v", keys, err)
		}
	}
}
