package column

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

func TestRowsShareADigestJustIfTheyAreIdentical(t *testing.T) {
	check := func(typ arrow.DataType, choices []string) {
		r := rand.New(rand.NewPCG(1, 2))
		// Two columns, sliced at different places, of which the first of one layout has no NULL.
		draw := func(skipped int, choices []string) arrow.Array {
			values := make([]string, skipped+40)
			for i := range values {
				values[i] = choices[r.IntN(len(choices))]
			}
			plain, err := ToPlain(parse(t, typ, values))
			if err != nil {
				t.Fatal(err)
			}
			return array.NewSlice(plain, int64(skipped), int64(len(values)))
		}
		withNull := append([]string{"null"}, choices...)
		a := []arrow.Array{draw(0, choices), draw(3, withNull)}
		b := []arrow.Array{draw(11, withNull), draw(0, withNull)}
		x, y := ByteValuesOf(Digests(a, 40)), ByteValuesOf(Digests(b, 40))
		for i := range 40 {
			for k := range 40 {
				if same := string(x.At(i)) == string(y.At(k)); same != IdenticalRows(a, i, b, k) {
					t.Fatalf("%s: rows %d of %v and %d of %v share a digest: %t", typ, i, a, k, b, same)
				}
			}
		}
	}
	for typ, choices := range samples {
		check(typ, choices)
	}
	check(text, []string{`""`, `"\u0001"`, `"\u0000"`, `"a"`, `"aa"`})
	check(arrow.PrimitiveTypes.Float64, []string{`0`, `"-0"`, `"NaN"`})
	check(arrow.ListOf(arrow.ListOf(text)), []string{`[]`, `[[]]`, `[null]`, `[["a"],["b"]]`, `[["a","b"],[]]`, `[["ab",""],[]]`, `[[null]]`})
}
