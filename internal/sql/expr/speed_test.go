package expr

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/lakegraft/graft/internal/arrays/column"
)

var everyday = []string{
	"a > b", "op = 'D'", "a + b > 0", "op <> 'D' AND a > b OR a IS NULL", "a IN (1, 5, 9, 500)", "f * 2 < 100",
	"CASE WHEN a > b THEN a ELSE b END > 5", "d + d > 10", "d > 10", "op || 'x' LIKE '%D_%'", "n < a", "n + a > 0",
}

func randomBatch(n int) *batch {
	random, b := rand.New(rand.NewPCG(3, 4)), &batch{}
	numbers := func() []string {
		values := make([]string, n)
		for i := range values {
			values[i] = strconv.Itoa(random.IntN(1000))
		}
		return values
	}
	b.add("a", int64Type, numbers()...)
	b.add("b", int64Type, numbers()...)
	b.add("n", int32Type, numbers()...)
	b.add("f", float64Type, numbers()...)
	b.add("d", column.Decimal(12, 2), numbers()...)
	ops := make([]string, n)
	for i := range ops {
		ops[i] = []string{"I", "U", "D", ""}[random.IntN(4)]
	}
	b.add("op", utf8Type, ops...)
	return b
}

func TestNoAllocationPerRow(t *testing.T) {
	rows := randomBatch(8192)
	for _, source := range everyday {
		e := rows.mustBind(t, source)
		allocations := testing.AllocsPerRun(2, func() {
			if _, err := Filter(e, rows); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 200 {
			t.Errorf("%s: %v allocations", source, allocations)
		}
	}
}

func BenchmarkFilter(b *testing.B) {
	rows := randomBatch(1 << 16)
	for _, source := range everyday {
		e := rows.mustBind(b, source)
		b.Run(source, func(b *testing.B) {
			for b.Loop() {
				if _, err := Filter(e, rows); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows.Len()), "ns/row")
		})
	}
}
