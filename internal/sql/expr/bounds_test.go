package expr

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestBounds(t *testing.T) {
	rows := sample()
	for _, c := range cases(`
		i = 2 => i in 2
		i8 IN (3, 1, 1000, 3, -2.0) => i8 in -2 1 3
		v IN ('b', 'a') AND (p.x IS NULL AND b = true) => v in a b, p[0] null, b in true
		u8 <=> NULL AND u64 <=> 1 => u8 null, u64 in 1
		d BETWEEN 1 AND 2.5 => d >= 1.00 <= 2.50
		5 > i AND f >= 0.1 AND -1 < i => i >= -1 <= 5, f >= 0.1
		p.x > 1 AND p.y < 'b' AND i > 1 AND i > 2 => p[0] >= 1, p[1] <= b, i >= 1, i >= 2
		sec >= DATE '2024-01-01' AND big = 'a' => sec >= 2024-01-01T00:00:00Z, big in a
		i > 1.5 AND i8 < 1000 AND f = 0.1e0 AND day < '2024-01-01 12:00' => none
		i = 1 OR i = 2 => none
		i <> 1 AND NOT i = 1 AND i + 1 = 2 AND i = trap AND i = NULL AND i IN (1, u8) AND i IS NOT NULL => none`) {
		var got []string
		for _, b := range Bounds(rows.mustBind(t, c[0])) {
			field := rows.fields[b.Column.Index]
			shown := field.Name
			for _, child := range b.Path {
				shown, field = shown+fmt.Sprint([]int{child}), field.Type.(*arrow.StructType).Field(child)
			}
			part := func(word string, values arrow.Array) {
				if values == nil {
					return
				}
				if !arrow.TypeEqual(values.DataType(), field.Type) {
					t.Errorf("%s: a bound of type %s", c[0], values.DataType())
				}
				shown += " " + word + " " + spell(values)
			}
			part("in", b.Values)
			part(">=", b.Low)
			part("<=", b.High)
			got = append(got, shown+strings.Repeat(" null", rank(b.IsNull)))
		}
		if got == nil {
			got = []string{"none"}
		}
		if strings.Join(got, ", ") != c[1] {
			t.Errorf("%s: got %q, want %s", c[0], got, c[1])
		}
	}
}
