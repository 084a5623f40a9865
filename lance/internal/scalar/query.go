package scalar

import (
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
)

// ranges is a query in the index's own order: inclusive ranges that ascend and
// do not overlap.
type ranges struct {
	low, high *keys
	unbounded bool // the last range has no upper end
	nulls     bool
}

func (t keyType) ranges(q table.Query) (r ranges, err error) {
	if values := q.Values; values != nil {
		r.nulls = values.NullN() > 0
		values, err = column.DropNulls(values)
		if err != nil {
			return r, err
		}
		k := t.keysOf(values)
		pairs := slices.CompactFunc(new(radixSorter).sortKeys(k), func(a, b pair) bool {
			return a.word == b.word && (!t.wide || compare(k, int(a.payload), k, int(b.payload)) == 0)
		})
		r.low = new(k.gather(pairs))
		r.high = r.low
	} else {
		r.low, r.high, r.unbounded = t.bound(q.Low), t.bound(q.High), q.High == nil
	}
	if arrow.IsFloating(t.ID()) {
		r = t.floatRanges(r)
	}
	return r, nil
}

// bound returns the key of an array of one value, or the least possible key for nil.
func (t keyType) bound(a arrow.Array) *keys {
	switch {
	case a != nil:
		return t.keysOf(a)
	case t.wide:
		return &keys{words: []uint64{0}, offsets: []int64{0, 0}}
	}
	return &keys{words: []uint64{0}}
}

// floatRanges turns ranges in SQL's order of floats into ranges in the total order. A
// bound of zero is widened to include both zeros. If NaN is wanted, ranges are added
// for the negative NaNs, which sort first, and for the positive ones, which sort last.
func (t keyType) floatRanges(r ranges) ranges {
	const negativeZero, zero = signBit - 1, signBit
	infinity := signBit | map[int]uint64{2: 0x1f << 58, 4: 0xff << 55, 8: 0x7ff << 52}[t.width]
	isNaN := func(word uint64) bool { return word > infinity || word < ^infinity }
	low, high, nans := []uint64{0}, []uint64{^infinity - 1}, false
	for i, lo := range r.low.words {
		hi := r.high.words[i]
		if r.unbounded || isNaN(hi) {
			hi, nans = infinity, true
		}
		if lo == 0 && r.low != r.high {
			lo = ^infinity
		}
		if lo == zero {
			lo = negativeZero
		}
		if hi == negativeZero {
			hi = zero
		}
		if !isNaN(lo) && lo != low[len(low)-1] {
			low, high = append(low, lo), append(high, hi)
		}
	}
	low, high = append(low, infinity+1), append(high, math.MaxUint64)
	if !nans {
		low, high = low[1:len(low)-1], high[1:len(high)-1]
	}
	return ranges{low: &keys{words: low}, high: &keys{words: high}, nulls: r.nulls}
}

// contains says whether a key is in one of the ranges.
func (r *ranges) contains(k *keys, i int) bool {
	after := sort.Search(r.low.len(), func(j int) bool { return compare(r.low, j, k, i) > 0 })
	return after > 0 && (r.unbounded || compare(k, i, r.high, after-1) <= 0)
}
