package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// extent is what the statistics say of the values of one column in one group.
type extent[T cmp.Ordered] struct {
	low, high T
	// values and nulls say whether there may be any of each.
	values, nulls bool
}

// extents has the extent of each group for which one is known, by the id of the group.
type extents[T cmp.Ordered] map[uint64]extent[T]

// hasReliableBounds says whether the minimum and maximum that any writer records for a type
// can be trusted. Those of floats leave out NaN.
func hasReliableBounds(t *schema.Type) bool {
	return row.Bounded(t) && !arrow.IsFloating(t.Arrow.ID()) && t.Arrow.ID() != arrow.BOOL && t.Arrow.ID() != arrow.DECIMAL128
}

// stats returns the bounds of a column of a group, from the file that provides it.
// Nulls is 1 where the count is unknown.
func (s *Snapshot) stats(g *group, c int) (b row.Bounds, known bool) {
	f := s.schema.Fields[c]
	b = *row.NewBounds(f.Type)
	if key := slices.Index(s.schema.Partition, c); key >= 0 {
		b.Include(g.partition[key])
		return b, true
	}
	d, at := g.fileWith(f.ID)
	if at < 0 {
		b.Nulls = g.rows
		return b, true
	}
	was, place, count := d.fields[at], at, len(d.fields)
	if names := d.File.StatsColumns; names != nil {
		place, count = slices.Index(*names, was.Name), len(*names)
	}
	if place < 0 || was.Type.Arrow == nil || !arrow.TypeEqual(was.Type.Arrow, f.Type.Arrow) || !schema.KeepsValues(was.Type, f.Type) {
		return b, false
	}
	var lowErr, highErr error
	b.Low, lowErr = row.Field(d.File.Stats.Low, count, place, was.Type)
	b.High, highErr = row.Field(d.File.Stats.High, count, place, was.Type)
	nulls := meta.Items(d.File.Stats.Nulls)
	counted := len(nulls) == count && nulls[place] != nil && *nulls[place] >= 0
	b.Nulls = 1
	if counted {
		b.Nulls = *nulls[place]
	}
	if lowErr != nil || highErr != nil || b.Low.Null != b.High.Null {
		return b, false
	}
	if b.Low.Null {
		return b, counted && b.Nulls == g.rows
	}
	return b, row.Compare(b.Low, b.High, f.Type) <= 0
}

func extentsOf[T cmp.Ordered](s *Snapshot, c int, key func(row.Value) T) extents[T] {
	all := extents[T]{}
	for _, g := range s.groups {
		if b, known := s.stats(g, c); known {
			all[g.id] = extent[T]{key(b.Low), key(b.High), !b.Low.Null, b.Nulls > 0}
		}
	}
	return all
}

// extents returns extents of int64 or of string, or nil.
func (s *Snapshot) extents(c int) any {
	if kept, ok := s.bounds.Load(c); ok {
		return kept
	}
	var found any
	switch {
	case s.excerpt != nil:
		found = s.excerpt.extents(c)
	case c == table.RowID:
		found = s.rowIDExtents()
	case c < 0 || s.checkColumn(c) != nil || s.folds(c) || !hasReliableBounds(s.schema.Fields[c].Type):
	case s.schema.Fields[c].Type.Name == "CHAR":
		found = withoutPadding(extentsOf(s, c, func(v row.Value) string { return string(v.Bytes) }))
	case s.schema.Fields[c].Type.Arrow.ID() == arrow.STRING:
		found = extentsOf(s, c, func(v row.Value) string { return string(v.Bytes) })
	default:
		found = extentsOf(s, c, func(v row.Value) int64 { return v.Ticks(s.schema.Fields[c].Type) })
	}
	s.bounds.Store(c, found)
	return found
}

// withoutPadding widens extents so that they also hold each text without the spaces at
// its end, which is how a merge looks for it. Such a text may sort below the minimum, but
// not below the part of the minimum that comes before a space or a control character.
func withoutPadding(all extents[string]) extents[string] {
	for id, e := range all {
		if end := strings.IndexFunc(e.low, func(r rune) bool { return r <= ' ' }); end >= 0 {
			e.low = e.low[:end]
			all[id] = e
		}
	}
	return all
}

var _ table.Bounded = (*Snapshot)(nil)

// Bounds implements table.Bounded.
func (s *Snapshot) Bounds(c int) bool {
	numbers, _ := s.extents(c).(extents[int64])
	texts, _ := s.extents(c).(extents[string])
	return len(numbers)+len(texts) > 0
}

// Exclude implements table.Bounded.
func (s *Snapshot) Exclude(c int, q table.Query, fragments []uint64) []uint64 {
	switch known := s.extents(c).(type) {
	case extents[int64]:
		return known.exclude(q, fragments, integersOf)
	case extents[string]:
		return known.exclude(q, fragments, stringsOf)
	}
	return nil
}

// integersOf returns the values that are not NULL, in memory of their own.
func integersOf(a arrow.Array) []int64 {
	switch data := column.Values(a.Data()); column.Width(a.DataType()) {
	case 1:
		return withoutNulls(a, widened(arrow.GetData[int8](data)))
	case 2:
		return withoutNulls(a, widened(arrow.GetData[int16](data)))
	case 4:
		return withoutNulls(a, widened(arrow.GetData[int32](data)))
	default:
		return withoutNulls(a, slices.Clone(arrow.GetData[int64](data)))
	}
}

func widened[T int8 | int16 | int32](narrow []T) []int64 {
	wide := make([]int64, len(narrow))
	for i, v := range narrow {
		wide[i] = int64(v)
	}
	return wide
}

func stringsOf(a arrow.Array) []string {
	texts, values := a.(*array.String), make([]string, a.Len())
	for i := range values {
		values[i] = texts.Value(i)
	}
	return withoutNulls(a, values)
}

func withoutNulls[T any](a arrow.Array, values []T) []T {
	if a.NullN() == 0 {
		return values
	}
	kept := values[:0]
	for i, v := range values {
		if a.IsValid(i) {
			kept = append(kept, v)
		}
	}
	return kept
}

func (known extents[T]) exclude(q table.Query, fragments []uint64, valuesOf func(arrow.Array) []T) []uint64 {
	keep := func(excluded func(extent[T]) bool) {
		fragments = slices.DeleteFunc(fragments, func(id uint64) bool {
			e, ok := known[id]
			return !ok || !excluded(e)
		})
	}
	fragments = slices.Clone(fragments)
	if q.Values == nil {
		var low, high []T
		if q.Low != nil {
			low = valuesOf(q.Low)
		}
		if q.High != nil {
			high = valuesOf(q.High)
		}
		keep(func(e extent[T]) bool {
			return !e.values || len(low) > 0 && e.high < low[0] || len(high) > 0 && e.low > high[0]
		})
		return fragments
	}
	keep(func(e extent[T]) bool { return !e.nulls || q.Values.NullN() == 0 })
	// The values are taken in parts that grow. If they are spread over the table, a small
	// first part already hits every group, and the rest need not be sorted.
	for from, n := 0, 256; from < q.Values.Len() && len(fragments) > 0; from, n = from+n, 8*n {
		hull := known[fragments[0]]
		for _, id := range fragments {
			hull.low, hull.high = min(hull.low, known[id].low), max(hull.high, known[id].high)
		}
		values := valuesOf(array.NewSlice(q.Values, int64(from), int64(min(from+n, q.Values.Len()))))
		values = slices.Compact(slices.DeleteFunc(values, func(v T) bool { return v < hull.low || v > hull.high }))
		slices.Sort(values)
		keep(func(e extent[T]) bool {
			at, _ := slices.BinarySearch(values, e.low)
			return !e.values || at == len(values) || values[at] > e.high
		})
	}
	return fragments
}

var _ table.Indexed = (*Snapshot)(nil)

// Index implements table.Indexed, for row ids alone.
func (s *Snapshot) Index(c int, _ []int) table.Index {
	if c != table.RowID {
		return nil
	}
	if s.excerpt != nil && !s.excerpt.HasRowIDs {
		return table.OmittedIndex{}
	}
	return rowIDs{s}
}

// rowIDs finds rows by arithmetic, in the groups that do not store their ids.
type rowIDs struct{ s *Snapshot }

func (rowIDs) Name() string            { return "the ranges of row ids" }
func (rowIDs) Cost(values int64) int64 { return 0 }

func (index rowIDs) Covers(fragment uint64) bool {
	g := index.s.byID[fragment]
	return g != nil && g.numbersByPosition()
}

// rowIDRange is the row ids of a group.
type rowIDRange struct {
	Group       uint64
	First, Rows int64
}

// rowIDRanges returns those of the groups that do not store their ids, in ascending order.
func (s *Snapshot) rowIDRanges() (ranges []rowIDRange) {
	if s.excerpt != nil {
		return s.excerpt.RowIDs
	}
	for _, g := range s.groups {
		if g.numbersByPosition() {
			ranges = append(ranges, rowIDRange{g.id, g.first, g.rows})
		}
	}
	slices.SortFunc(ranges, func(a, b rowIDRange) int { return cmp.Compare(a.First, b.First) })
	return ranges
}

func (index rowIDs) Lookup(_ context.Context, q table.Query) (map[uint64]*roaring.Bitmap, error) {
	groups := index.s.rowIDRanges()
	found := map[uint64]*roaring.Bitmap{}
	if q.Values == nil {
		low, high := int64(0), int64(math.MaxInt64)
		if q.Low != nil {
			low = max(low, integersOf(q.Low)[0])
		}
		if q.High != nil {
			high = integersOf(q.High)[0]
		}
		for _, g := range groups {
			if low < g.First+g.Rows && high >= g.First {
				found[g.Group] = roaring.New()
				found[g.Group].AddRange(uint64(max(low-g.First, 0)), uint64(min(high-g.First, g.Rows-1)+1))
			}
		}
		return found, nil
	}
	ids := integersOf(q.Values)
	slices.Sort(ids)
	for _, g := range groups {
		from, _ := slices.BinarySearch(ids, g.First)
		var offsets []uint32
		for ids = ids[from:]; len(ids) > 0 && ids[0] < g.First+g.Rows; ids = ids[1:] {
			offsets = append(offsets, uint32(ids[0]-g.First))
		}
		if offsets != nil {
			found[g.Group] = roaring.BitmapOf(offsets...)
		}
	}
	return found, nil
}
