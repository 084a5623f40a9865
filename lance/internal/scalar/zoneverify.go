package scalar

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/lance/internal/decode"
)

// ZoneChecker compares a segment's zones with the rows that it covers. It is for one goroutine.
type ZoneChecker struct {
	*Zones
	sorted  []zone
	summary summarizer
	columns []*decode.Column
	nullsOf map[uint64]*roaring.Bitmap // by the upper half of the addresses
}

// Checker returns a checker of the segment.
func (z *Zones) Checker() (c *ZoneChecker, err error) {
	c = &ZoneChecker{Zones: z, summary: z.summarizer(), nullsOf: map[uint64]*roaring.Bitmap{}}
	c.sorted = slices.SortedFunc(slices.Values(z.zones), func(a, b zone) int { return cmp.Compare(a.end, b.end) })
	for _, group := range z.nulls {
		c.nullsOf[group.High] = group.Low
	}
	c.columns, err = z.columns(c.summary.fields())
	return c, err
}

// Finds says whether a search would find each of some rows by its value. They are in one
// fragment, and their addresses ascend.
func (c *ZoneChecker) Finds(values arrow.Array, addresses []uint64) (bool, error) {
	if c.listsNulls && !c.listsJustTheNulls(values, addresses) {
		return false, nil
	}
	for at := 0; at < len(addresses); {
		i, _ := slices.BinarySearchFunc(c.sorted, addresses[at]+1, func(z zone, end uint64) int { return cmp.Compare(z.end, end) })
		if i == len(c.sorted) || c.sorted[i].first > addresses[at] {
			return false, nil
		}
		end, _ := slices.BinarySearch(addresses, c.sorted[i].end)
		summary, err := take(c.columns, []uint32{c.sorted[i].row})
		if err != nil || !c.summary.admits(summary, array.NewSlice(values, int64(at), int64(end))) {
			return false, err
		}
		at = end
	}
	return true, nil
}

// listsJustTheNulls matters because Lance answers IS NULL from that list alone.
func (c *ZoneChecker) listsJustTheNulls(values arrow.Array, addresses []uint64) bool {
	listed := c.nullsOf[addresses[0]>>32<<32]
	if listed == nil {
		return values.NullN() == 0
	}
	for i, address := range addresses {
		if listed.Contains(uint32(address)) != values.IsNull(i) {
			return false
		}
	}
	return true
}
