package row

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/paimon/internal/schema"
)

func typesOf(names ...string) (types []*schema.Type) {
	if err := json.Unmarshal([]byte(`["`+strings.Join(names, `","`)+`"]`), &types); err != nil {
		panic(err)
	}
	return types
}

func FuzzRow(f *testing.F) {
	types := typesOf("BOOLEAN", "SMALLINT", "FLOAT", "STRING", "BYTES", "DECIMAL(5, 2)", "DECIMAL(38, 0)", "DATE", "TIME(2)", "TIMESTAMP(0)", "TIMESTAMP(9)")
	f.Add(Append(nil, types, []Value{
		{Int: 1}, {Int: -2}, {Null: true}, {Bytes: []byte("seven b")}, {Bytes: []byte("more than 8")}, {Int: -125}, {Bytes: []byte{0xff, 0}},
		{Int: -1}, {Int: 101}, {Int: -1000}, {Int: -1, Nanos: 999_999},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		values, err := Decode(data, types)
		if err != nil {
			return
		}
		if again, err := Decode(Append(nil, types, values), types); err != nil || !slices.EqualFunc(again, values, Value.Equals) {
			t.Fatalf("%v became %v, %v", values, again, err)
		}
		for i, v := range values {
			a, _ := v.Repeat(types[i], 3)
			if v.Null {
				continue
			}
			if _, _ = v.text(types[i], true), v.text(types[i], false); i > 0 && i < 9 && Compare(At(a, 2, types[i]), v, types[i]) != 0 {
				t.Fatalf("%v became %v", v, a)
			}
		}
	})
}

func TestBounds(t *testing.T) {
	for _, c := range []struct {
		typ, values string
		low, high   Value
	}{
		{"STRING", `["abcdefghz", null, "abcdefgha", "abd"]`, Value{Bytes: []byte("abc")}, Value{Bytes: []byte("abd")}},
		{"STRING", `["éééé", ""]`, Value{}, Value{Bytes: []byte("ééê")}},
		{"STRING", `["a\ud7ff\udbff\udfffz"]`, Value{Bytes: []byte("a\ud7ff\U0010ffff")}, Value{Bytes: []byte("b")}},
		{"FLOAT", `[0, 0]`, Value{Int: math.MinInt32}, Value{}},
		{"DOUBLE", `[-1, -2, null]`, Value{Int: -1 << 62}, Value{Int: int64(math.Float64bits(1)) | math.MinInt64}},
		{"DECIMAL(30, 0)", `["128", "-129", "5"]`, Value{Bytes: []byte{0xff, 0x7f}}, Value{Bytes: []byte{0, 128}}},
		{"TIMESTAMP(6)", `[-1, 1001]`, Value{Int: -1, Nanos: 999_000}, Value{Int: 1, Nanos: 1000}},
		{"BOOLEAN", `[true, null, false]`, Value{}, Value{Int: 1}},
		{"INT", `[null]`, Value{Null: true}, Value{Null: true}},
	} {
		b := NewBounds(typesOf(c.typ)[0])
		a, _, err := array.FromJSON(memory.DefaultAllocator, b.Type.Arrow, strings.NewReader(c.values))
		if err != nil {
			t.Fatal(err)
		}
		b.Add(a)
		b.Truncate(3)
		if !b.Low.Equals(c.low) || !b.High.Equals(c.high) || b.Unordered || int(b.Nulls) != a.NullN() {
			t.Errorf("%s: got %+v", c.values, b)
		}
	}
	b, floats := NewBounds(typesOf("DOUBLE")[0]), array.NewFloat64Builder(memory.DefaultAllocator)
	floats.AppendValues([]float64{1, math.NaN()}, nil)
	b.Add(floats.NewArray())
	if !b.Unordered {
		t.Error("NaN has bounds")
	}
}

func TestTruncateToAnyLength(t *testing.T) {
	for _, n := range []int{3, math.MaxInt / 4, math.MaxInt} {
		b, v := NewBounds(typesOf("STRING")[0]), Value{Bytes: []byte("abc")}
		b.Include(v)
		b.Truncate(n)
		if !b.Low.Equals(v) || !b.High.Equals(v) {
			t.Errorf("%d: got %+v", n, b)
		}
	}
}
