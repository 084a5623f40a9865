package decode

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/lance/internal/file"
)

var benchFile = flag.String("file", "testdata/encodings.2.2.lance", "data file whose columns are benchmarked")

func BenchmarkColumns(b *testing.B) {
	const batch = 8192
	source := must(os.Open(*benchFile))
	defer source.Close()
	f := must(NewFile(must(file.Open(source, must(source.Stat()).Size(), *benchFile))))
	scan := func(read func(*Column, int64, int) (arrow.Array, error)) func(*Column) {
		return func(c *Column) {
			for start := int64(0); start < f.Rows; start += batch {
				must(read(c, start, int(min(batch, f.Rows-start))))
			}
		}
	}
	take := func(share float64) func(*Column) {
		random := rand.New(rand.NewPCG(1, 1))
		var offsets []uint32
		for row := range uint32(f.Rows) {
			if random.Float64() < share {
				offsets = append(offsets, row)
			}
		}
		return func(c *Column) {
			for start := 0; start < len(offsets); start += batch {
				must(c.Take(offsets[start:min(start+batch, len(offsets))]))
			}
		}
	}
	modes := []struct {
		name string
		run  func(*Column)
	}{
		{"borrow", scan((*Column).Borrow)}, {"read", scan((*Column).Read)},
		{"take50", take(0.5)}, {"take10", take(0.1)}, {"take0.01", take(0.0001)},
	}
	for _, field := range f.Schema.Fields {
		for _, mode := range modes {
			b.Run(field.Name+"/"+mode.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					mode.run(must(f.Column(field.Name)))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(f.Rows), "ns/row")
			})
		}
	}
}
