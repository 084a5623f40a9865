package column

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var (
	text   = arrow.BinaryTypes.String
	number = arrow.PrimitiveTypes.Int16
	pair   = arrow.StructOf(arrow.Field{Name: "a", Type: text, Nullable: true}, arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
	coded  = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}
)

var samples = map[arrow.DataType][]string{
	arrow.Null:                          {`null`},
	arrow.FixedWidthTypes.Boolean:       {`true`, `false`},
	arrow.PrimitiveTypes.Uint8:          {`1`, `255`},
	number:                              {`-1`, `2`},
	arrow.PrimitiveTypes.Float32:        {`0.5`, `2`},
	arrow.PrimitiveTypes.Int64:          {`1`, `-7`},
	&arrow.Decimal128Type{Precision: 5}: {`"12"`, `"-3"`},
	text:                                {`""`, `"a"`, `"` + strings.Repeat("long", 9) + `"`},
	arrow.BinaryTypes.LargeString:       {`""`, `"bc"`},
	arrow.BinaryTypes.StringView:        {`"a"`, `"too long to be inline"`},
	coded:                               {`"x"`, `"y"`},
	arrow.ListOf(coded):                 {`[]`, `["x",null,"y"]`},
	arrow.LargeListOf(pair):             {`[]`, `[null,{"a":"x","b":true}]`},
	arrow.ListViewOf(number):            {`[]`, `[1,null]`},
	arrow.FixedSizeListOf(2, number):    {`[1,2]`, `[null,3]`},
	arrow.MapOf(text, number):           {`[]`, `[{"key":"k","value":1}]`},
	pair:                                {`{"a":"x","b":null}`, `{"a":null,"b":true}`},
}

func parse(t *testing.T, typ arrow.DataType, values []string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader("["+strings.Join(values, ",")+"]"))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestGatherAndConcat(t *testing.T) {
	for typ, choices := range samples {
		r := rand.New(rand.NewPCG(1, 2))
		var chunks []arrow.Array
		var values [][]string
		var joined, picked []string
		var picks []Pick
		for chunk, n := range []int{200, 0, 9, 70} {
			all := make([]string, n+3)
			for i := range all {
				all[i] = choices[r.IntN(len(choices))]
				if chunk != 2 && r.IntN(4) == 0 {
					all[i] = "null"
				}
			}
			plain, err := ToPlain(array.NewSlice(parse(t, typ, all), 3, int64(n+3)))
			if err != nil {
				t.Fatal(err)
			}
			chunks, values, joined = append(chunks, plain), append(values, all[3:]), append(joined, all[3:]...)
		}
		for range 300 {
			p := Pick{Chunk: []uint32{0, 2, 3}[r.IntN(3)]}
			p.Row = r.Uint32N(uint32(len(values[p.Chunk])))
			picks, picked = append(picks, p), append(picked, values[p.Chunk][p.Row])
		}
		gathered, err := Gather(chunks, picks)
		if want := parse(t, Plain(typ), picked); err != nil || !array.Equal(gathered, want) || !Identical(gathered, want) {
			t.Errorf("%s: gathered %v, want %v: %v", typ, gathered, want, err)
		}
		whole, err := Concat(chunks)
		if want := parse(t, Plain(typ), joined); err != nil || !array.Equal(whole, want) {
			t.Errorf("%s: joined %v, want %v: %v", typ, whole, want, err)
		}
		if differ := typ != arrow.Null; Identical(array.NewSlice(gathered, 0, 200), chunks[0]) == differ {
			t.Errorf("%s: Identical cannot tell two arrays apart", typ)
		}
		if nulls := Nulls(Plain(typ), 3); !array.Equal(nulls, parse(t, Plain(typ), []string{"null", "null", "null"})) {
			t.Errorf("%s: Nulls gave %v", typ, nulls)
		}
	}
}

func TestRestore(t *testing.T) {
	plain := parse(t, arrow.ListOf(text), []string{`["x",null]`, `null`, `["y","x"]`})
	restored, err := Restore(plain, arrow.ListOf(coded))
	if err != nil || !arrow.TypeEqual(restored.DataType(), arrow.ListOf(coded)) {
		t.Fatalf("got %v: %v", restored, err)
	}
	if back, err := ToPlain(restored); err != nil || !array.Equal(back, plain) {
		t.Fatalf("got %v back: %v", back, err)
	}
}

func TestGatherRefusesToOverflow(t *testing.T) {
	big := parse(t, text, []string{`"` + strings.Repeat("x", 1<<20) + `"`})
	if _, err := Gather([]arrow.Array{big}, make([]Pick, 2048)); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}
