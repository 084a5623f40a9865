package parquet

import (
	"cmp"
	"math"
	"slices"

	"github.com/lakegraft/graft/internal/store"
)

// Ranges returns, in ascending order, the bytes that Read needs for some columns of a split.
func (f *File) Ranges(split Split, columns []int) (ranges []store.Range) {
	w := &window{start: math.MaxInt64}
	for _, i := range columns {
		for _, n := range f.columns[i].leaves(nil) {
			for _, g := range f.groups[split.from:split.to] {
				c := g.chunks[n.leaf]
				w.cover(c)
				ranges = append(ranges, store.Range{Start: c.offset, End: c.offset + c.size})
			}
		}
	}
	if len(ranges) > 0 && w.whole() {
		return []store.Range{{Start: w.start, End: w.end}}
	}
	slices.SortFunc(ranges, func(a, b store.Range) int { return cmp.Compare(a.Start, b.Start) })
	return ranges
}
