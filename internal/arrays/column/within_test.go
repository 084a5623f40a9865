package column

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestGatherWithinRefusesManyCopiesOfAWideRow(t *testing.T) {
	text := `"` + strings.Repeat("x", 800) + `"`
	for _, c := range []struct {
		typ  arrow.DataType
		wide string
	}{
		{arrow.BinaryTypes.String, text},
		{arrow.ListOf(arrow.BinaryTypes.String), "[" + text + "]"},
		{arrow.ListOf(arrow.PrimitiveTypes.Int64), "[" + strings.Repeat("1,", 99) + "1]"},
		{arrow.StructOf(arrow.Field{Name: "a", Type: arrow.BinaryTypes.String}), `{"a":` + text + "}"},
	} {
		a, _, err := array.FromJSON(memory.DefaultAllocator, c.typ, strings.NewReader(fmt.Sprintf("[%s,null]", c.wide)))
		if err != nil {
			t.Fatal(err)
		}
		chunks := NewChunks(c.typ, []arrow.Array{a})
		for _, try := range []struct {
			row           uint32
			copies, limit int
			fits          bool
		}{{0, 2, 1600, true}, {0, 3, 1600, false}, {0, 1, 10, true}, {1, 100, 1600, true}, {0, 100, 0, true}} {
			_, err := chunks.GatherWithin(slices.Repeat([]Pick{{Row: try.row}}, try.copies), try.limit)
			if (err == nil) != try.fits || err != nil && !errors.Is(err, ErrTooLarge) {
				t.Errorf("%v, %+v: got %v", c.typ, try, err)
			}
		}
	}
}
