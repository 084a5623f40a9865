package index

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// Search asks for the rows that are nearest to a vector.
type Search struct {
	// Column may be empty if the table has only one of vectors.
	Column string
	Near   []float32
	// Metric defaults to that of the column's index, or else L2.
	Metric            string
	K, Probes, Refine int
	Where             string
	UseIndex          table.IndexUse
	Warn              func(message string)
}

// exactSearchRows is the most rows that are quicker to measure than an index is to
// read. It applies to the rows that pass a filter.
const exactSearchRows = 2048

// Nearest returns the addresses of the nearest rows with their exact distances, the
// nearest first. An index only picks candidates in the fragments that it covers. The
// candidates, and all rows of other fragments, are then measured from the table's own
// vectors.
func Nearest(ctx context.Context, s *dataset.Snapshot, search Search) ([]vector.Hit, error) {
	c, err := findVectors(s, search.Column)
	if err != nil {
		return nil, err
	}
	metric, err := vector.ParseMetric(search.Metric)
	if err != nil {
		return nil, err
	}
	segments, metric, err := c.openIndex(ctx, search, metric)
	for _, segment := range segments {
		defer segment.done()
	}
	if err != nil {
		return nil, err
	}
	q, err := vector.NewQuery(c.Shape, metric, search.Near)
	if err != nil {
		return nil, err
	}
	rows, count, err := rowsWhere(ctx, s, search)
	if err != nil {
		return nil, err
	}
	if search.UseIndex == table.IndexNever || search.UseIndex == table.IndexIfCheaper && search.Where != "" && count <= exactSearchRows {
		segments = nil
	}
	for _, segment := range segments {
		if err := keepCandidates(ctx, s, rows, segment, q, search); Unreadable(err) {
			search.Warn(fmt.Sprintf("index %q was not used: %v", segment.Name, err))
		} else if err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	best := vector.TopK{K: search.K}
	err = c.readAll(ctx, s.Fragments(), rows, dataset.ByAddress, func(values arrow.Array, ids []uint64) {
		some := vector.TopK{K: search.K}
		q.Measure(values, ids, &some)
		mu.Lock()
		defer mu.Unlock()
		for _, h := range some.Sorted() {
			best.Add(h)
		}
	})
	return best.Sorted(), err
}

// findVectors finds a column of vectors by its path. An empty path means the only one.
func findVectors(s *dataset.Snapshot, path string) (vectorColumn, error) {
	if path == "" {
		var paths []string
		for _, f := range reachableFields(s) {
			if _, ok := vectorColumnOf(s, f); ok {
				paths = append(paths, f.Path())
			}
		}
		if len(paths) == 0 {
			return vectorColumn{}, fault.Input("the table has no column of vectors, which are fixed-size lists of floats")
		} else if len(paths) > 1 {
			return vectorColumn{}, fault.Input("the table has several columns of vectors; name one of %s with --column", strings.Join(paths, ", "))
		}
		path = paths[0]
	}
	field, err := findField(s, path)
	if err != nil {
		return vectorColumn{}, err
	}
	c, ok := vectorColumnOf(s, field)
	if !ok {
		return c, notVectors(field)
	}
	return c, nil
}

func notVectors(f *schema.Field) error {
	return fault.Unsupported("column %q is of the type %s, and vectors must be fixed-size lists of 16-, 32- or 64-bit floats", f.Path(), f.Declared().Type)
}

// vectorSegment is an open segment that a search uses.
type vectorSegment struct {
	Segment
	opened *vector.Segment
	done   func()
}

// openIndex opens the readable segments of the column's first index that has the
// metric. If the search names no metric, it returns that of the first index. The caller
// must close the segments, even after an error.
func (c vectorColumn) openIndex(ctx context.Context, search Search, metric vector.Metric) (segments []vectorSegment, _ vector.Metric, _ error) {
	var warnings []string
	metricKnown, taken := search.Metric != "", roaring.New()
	for _, segment := range c.snapshot.Segments {
		kind, ok := kindOf(segment).(vectorFinder)
		if !ok || !slices.Equal(segment.Fields, []int32{c.field.ID}) || len(segments) > 0 && segment.Name != segments[0].Name {
			continue
		}
		if recorded, ok := vector.MetricOf(segment.IndexDetails); ok && !metricKnown {
			metric, metricKnown = recorded, true
		}
		live, err := Covering(c.snapshot, segment)
		live.Covered.AndNot(taken)
		if err == nil && live.Covered.IsEmpty() {
			continue
		}
		candidate := vectorSegment{Segment: live}
		if err == nil {
			candidate.opened, candidate.done, err = kind.openVectors(ctx, c.snapshot, segment)
		}
		switch {
		case Unreadable(err):
			warnings = append(warnings, fmt.Sprintf("index %q was not used: %v", segment.Name, err))
		case err != nil:
			return segments, metric, err
		case metricKnown && candidate.opened.Metric != metric:
			candidate.done()
			warnings = append(warnings, fmt.Sprintf("index %q was not used: its metric is %s", segment.Name, candidate.opened.Metric))
		default:
			segments = append(segments, candidate)
			metric, metricKnown = candidate.opened.Metric, true
			taken.Or(live.Covered)
		}
	}
	for _, warning := range slices.Compact(warnings) {
		if search.UseIndex != table.IndexNever && int(taken.GetCardinality()) < len(c.snapshot.Fragments()) {
			search.Warn(warning)
		}
	}
	return segments, metric, nil
}

// rowsWhere returns the rows that pass a search's filter, and counts them if there
// is one. Deleted rows may be among them.
func rowsWhere(ctx context.Context, s *dataset.Snapshot, search Search) (rows rowSet, count int64, err error) {
	rows = rowSet{}
	for _, f := range s.Fragments() {
		rows[f.ID] = roaring.New()
		if search.Where == "" {
			rows[f.ID].AddRange(0, uint64(f.Rows))
		}
	}
	if search.Where == "" {
		return rows, 0, nil
	}
	filter, err := scan.New(s, nil, search.Where)
	if err != nil {
		return nil, 0, err
	}
	addresses := scan.Of(s, []int{dataset.AddressColumn})
	filter.Columns, filter.Schema, filter.UseIndex, filter.Warn = addresses.Columns, addresses.Schema, search.UseIndex, search.Warn
	for batch, err := range filter.All(ctx) {
		if err != nil {
			return nil, 0, err
		}
		passed := batch.Column(0).(*array.Uint64).Values()
		set := rows[passed[0]>>32] // a batch is of one fragment
		for _, address := range passed {
			set.Add(uint32(address))
		}
		count += batch.NumRows()
	}
	return rows, count, nil
}

// keepCandidates searches a segment, and removes from rows those rows of the segment's
// fragments that the search did not return.
func keepCandidates(ctx context.Context, s *dataset.Snapshot, rows rowSet, segment vectorSegment, q vector.Query, search Search) error {
	live, err := liveRowsAmong(ctx, s, segment.Covered, rows, s.ReferenceOf(segment.IndexMetadata), nil)
	if err != nil {
		return err
	}
	hits, err := segment.opened.Search(ctx, q, search.K*search.Refine, search.K, search.Probes, live.remap)
	if err != nil {
		return err
	}
	ids, found := make([]uint64, len(hits)), rowSet{}
	for i, h := range hits {
		ids[i] = h.ID
	}
	if err := resolveIDs(ctx, s, segment.Segment, scalar.SortIDs(ids), found); err != nil {
		return err
	}
	for id := range roaring.Values(segment.Covered) {
		rows[uint64(id)].And(cmp.Or(found[uint64(id)], roaring.New()))
	}
	return nil
}

// Fetch returns columns of the rows at some addresses, in their order.
func Fetch(ctx context.Context, s *dataset.Snapshot, columns []int, addresses []uint64) ([]arrow.Array, error) {
	offsets := map[uint64][]uint32{}
	for _, address := range slices.Sorted(slices.Values(addresses)) {
		offsets[address>>32] = append(offsets[address>>32], uint32(address))
	}
	fragments, picks := slices.Sorted(maps.Keys(offsets)), make([]column.Pick, len(addresses))
	for i, address := range addresses {
		chunk, _ := slices.BinarySearch(fragments, address>>32)
		row, _ := slices.BinarySearch(offsets[address>>32], uint32(address))
		picks[i] = column.Pick{Chunk: uint32(chunk), Row: uint32(row)}
	}
	chunks := make([][]arrow.Array, len(columns))
	for _, id := range fragments {
		r, err := s.Open(ctx, id)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(columns) && err == nil; i++ {
			var a arrow.Array
			a, err = r.Take(columns[i], offsets[id])
			chunks[i] = append(chunks[i], a)
		}
		_ = r.Close() // it was only read
		if err != nil {
			return nil, err
		}
	}
	arrays := make([]arrow.Array, len(columns))
	for i := range arrays {
		var err error
		arrays[i], err = column.Gather(chunks[i], picks)
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
