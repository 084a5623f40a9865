package scalar

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sort"
	"strconv"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

func pagesSchema(t keyType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "values", Type: t.DataType, Nullable: true}, {Name: "ids", Type: arrow.PrimitiveTypes.Uint64}}, nil)
}

func lookupSchema(t keyType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{
		{Name: "min", Type: t.DataType, Nullable: true}, {Name: "max", Type: t.DataType, Nullable: true},
		{Name: "null_count", Type: arrow.PrimitiveTypes.Uint32}, {Name: "page_idx", Type: arrow.PrimitiveTypes.Uint32},
	}, nil)
}

// btree is an open BTREE segment.
type btree struct {
	typ                   keyType
	data                  *decode.File
	rows, nulls, pageRows int
	min, max              *keys // of each page; meaningless for a NULL
}

func openBTree(ctx context.Context, t keyType, open indexfile.Opener) (Segment, error) {
	lookup, err := indexfile.OpenWith(open, lookupFile, lookupSchema(t))
	if err != nil {
		return nil, err
	}
	if string(lookup.Schema.Metadata["range_partitioned"]) == "true" {
		return nil, fault.Unsupported("%s is partitioned by range, which graft cannot read", lookup.Reader.Name())
	}
	b := &btree{typ: t, pageRows: pageRows}
	if size, ok := lookup.Schema.Metadata["batch_size"]; ok {
		n, err := strconv.ParseUint(string(size), 10, 31)
		b.pageRows = int(n)
		if err != nil || n == 0 {
			return nil, lookup.Damaged("its page size is impossible")
		}
	}
	b.data, err = indexfile.OpenWith(open, pagesFile, pagesSchema(t))
	if err != nil {
		return nil, err
	}
	b.rows = int(b.data.Rows)
	if int(lookup.Rows) != (b.rows+b.pageRows-1)/b.pageRows {
		return nil, lookup.Damaged("it does not have one row for each page")
	}
	return b, b.readLookup(ctx, lookup)
}

func (b *btree) readLookup(ctx context.Context, lookup *decode.File) (err error) {
	defer lookup.Prefetch(ctx, store.Selection{End: lookup.Rows})()
	var columns [4]arrow.Array
	for i, field := range lookup.Schema.Fields {
		columns[i], err = lookup.ReadAll(field.Name)
		if err != nil {
			return err
		}
	}
	b.min, b.max = b.typ.keysOf(columns[0]), b.typ.keysOf(columns[1])
	numbers := column.ValuesOf[uint32](columns[3])
	for page, nulls := range column.ValuesOf[uint32](columns[2]) {
		start := page * b.pageRows
		inOrder := int(numbers[page]) == page && (nulls == 0 || b.nulls == start) && int(nulls) <= min(b.pageRows, b.rows-start)
		if inOrder && b.nulls < start {
			inOrder = compare(b.max, page-1, b.min, page) <= 0 && compare(b.min, page, b.max, page) <= 0
		}
		if !inOrder {
			return lookup.Damaged("its pages are out of order")
		}
		b.nulls += int(nulls)
	}
	return nil
}

// probesPerWorker is the least work that pays for another goroutine.
const probesPerWorker = 128

func (b *btree) Lookup(ctx context.Context, q table.Query, visit func([]uint64) error) error {
	r, err := b.typ.ranges(q)
	if err != nil {
		return err
	}
	n := r.low.len()
	defer b.prefetch(ctx, &r)()
	found := make([][]span, max(1, min(runtime.GOMAXPROCS(0), n/probesPerWorker)))
	err = pool.Run(ctx, len(found), len(found), func(ctx context.Context, _, w int) (err error) {
		found[w], err = b.search(ctx, &r, n*w/len(found), n*(w+1)/len(found))
		return err
	})
	if err != nil {
		return err
	}
	spans := slices.Concat(found...)
	if r.nulls {
		spans = slices.Insert(spans, 0, span{0, b.nulls})
	}
	left := 0
	for _, s := range spans {
		left += s.hi - s.lo
	}
	if q.Limit > 0 && int64(left) > q.Limit {
		return table.ErrUnselective
	}
	rows := make([]uint32, min(left, lookupBatchIDs))
	ids := make([]uint64, len(rows))
	for left > 0 {
		count := min(left, lookupBatchIDs)
		left -= count
		spans = expand(spans, rows[:count])
		if err := b.fetch(ctx, rows[:count], ids[:count], len(found)); err != nil {
			return err
		}
		if err := visit(ids[:count]); err != nil {
			return err
		}
	}
	return nil
}

// prefetch asks an object store for the values and the ids of the pages in which ranges
// start. The ids are thus on their way before the search says which of them it wants.
func (b *btree) prefetch(ctx context.Context, r *ranges) (wait func()) {
	if !b.data.Reader.Remote() {
		return func() {}
	}
	rows := store.Selection{End: int64(b.rows), Offsets: roaring.New()}
	for lo, hi := range b.startPages(r, 0, r.low.len()) {
		rows.Offsets.AddRange(uint64(lo), uint64(hi))
	}
	return b.data.Prefetch(ctx, rows)
}

// startPages yields the rows of each page in which a range numbered from up to to starts.
func (b *btree) startPages(r *ranges, from, to int) iter.Seq2[int, int] {
	return func(yield func(lo, hi int) bool) {
		first := b.nulls / b.pageRows
		for i, next := from, first; i < to && next < b.max.len(); i++ {
			page := gallop(b.max, max(next-1, first), r.low, i, 0)
			if page < next || page == b.max.len() {
				continue
			}
			next = page + 1
			if !yield(page*b.pageRows, min(next*b.pageRows, b.rows)) {
				return
			}
		}
	}
}

func (b *btree) AnyIDs(ctx context.Context, test func([]uint64) bool) (bool, error) {
	var found atomic.Bool
	workers := min(runtime.GOMAXPROCS(0), 1+b.rows/maxRunRows)
	err := pool.Run(ctx, workers, workers, func(ctx context.Context, _, w int) error {
		stored, err := b.data.Column("ids")
		for row, end := b.rows*w/workers, b.rows*(w+1)/workers; err == nil && row < end && !found.Load(); row += batchRows {
			var ids arrow.Array
			ids, err = stored.Borrow(int64(row), min(batchRows, end-row))
			if err != nil {
				break
			}
			err = ctx.Err()
			if test(column.ValuesOf[uint64](ids)) {
				found.Store(true)
			}
		}
		return err
	})
	return found.Load(), err
}

// span is the rows from lo up to hi.
type span struct{ lo, hi int }

// search returns the rows whose values are in the ranges numbered from up to to.
func (b *btree) search(ctx context.Context, r *ranges, from, to int) (spans []span, err error) {
	s := seeker{btree: b, ctx: ctx, page: b.nulls / b.pageRows, row: b.nulls}
	s.values, err = b.data.Column("values")
	if err != nil {
		return nil, err
	}
	valueBytes := b.valueBytes(s.values)
	s.stepRows = max(1, min(windowRows, windowBytes/valueBytes))
	s.wholePageRows = min(batchRows, wholePageBytes/valueBytes)
	// Name the pages that will be read, so that an object store can fetch them ahead.
	s.values.Expect(b.startPages(r, from, to))
	for i := from; i < to; i++ {
		lo, err := s.seek(r.low, i, 0)
		if err != nil {
			return nil, err
		}
		hi := b.rows
		if !r.unbounded {
			hi, err = s.seek(r.high, i, 1)
			if err != nil {
				return nil, err
			}
		}
		if last := len(spans) - 1; last >= 0 && spans[last].hi == lo {
			spans[last].hi = hi
		} else if lo < hi {
			spans = append(spans, span{lo, hi})
		}
	}
	return spans, nil
}

// valueBytes estimates the size of a decoded value. The stored size is too low if the
// values are compressed, so it also takes the average size of the pages' maxima.
func (b *btree) valueBytes(values *decode.Column) int {
	stored := int(values.StoredBytes() / int64(max(1, b.rows)))
	return max(1, stored, len(b.max.bytes)/max(1, b.max.len()))
}

// expand fills rows with the first row numbers of spans, and returns the spans that are
// left.
func expand(spans []span, rows []uint32) []span {
	for i := range rows {
		for spans[0].lo == spans[0].hi {
			spans = spans[1:]
		}
		rows[i] = uint32(spans[0].lo)
		spans[0].lo++
	}
	return spans
}

// fetch reads the id of each of the rows into ids.
func (b *btree) fetch(ctx context.Context, rows []uint32, ids []uint64, workers int) error {
	return pool.Run(ctx, workers, workers, func(ctx context.Context, _, w int) error {
		stored, err := b.data.Column("ids")
		if err != nil {
			return err
		}
		end := len(rows) * (w + 1) / workers
		for at := len(rows) * w / workers; at < end; at += batchRows {
			if err := ctx.Err(); err != nil {
				return err
			}
			a, err := stored.Take(rows[at:min(at+batchRows, end)])
			if err != nil {
				return err
			}
			copy(ids[at:], column.ValuesOf[uint64](a))
		}
		return nil
	})
}

// seeker moves forward through the values, reading as few of them as it can.
type seeker struct {
	*btree
	ctx       context.Context
	values    *decode.Column
	page, row int // where the next seek starts
	// The most values that are read in one step, and as a whole page.
	stepRows, wholePageRows int

	window keys // the values last read
	start  int  // the row of the first of them
}

const (
	// windowRows is how many values one step of a search reads. Among evenly
	// spread values, interpolation misses by a quarter of this or less on average.
	windowRows = 128
	// Large values are read in smaller steps, and never as a whole page.
	windowBytes    = 64 << 10
	wholePageBytes = 4 << 20
	// probesForWholePage is how many wanted values a page must span to be read whole.
	probesForWholePage = 6
)

// seek returns the first row whose value is not less than key i of k if bias is 0, or
// the first whose value is greater if bias is 1. Keys must be sought in ascending
// order.
func (s *seeker) seek(k *keys, i, bias int) (int, error) {
	if at, n := s.row-s.start, s.window.len(); at >= 0 && at < n && compare(&s.window, n-1, k, i) >= bias {
		s.row = s.start + gallop(&s.window, at, k, i, bias)
		return s.row, nil
	}
	if s.row == s.rows {
		return s.row, nil
	}
	s.page = gallop(s.max, s.page, k, i, bias)
	if s.page == s.max.len() {
		s.row = s.rows
		return s.row, nil
	}
	first := s.page * s.pageRows
	lo, hi := max(first, s.row), min(first+s.pageRows, s.rows)
	// The answer is in [lo, hi], among values from about least to most.
	base, least, most := max(first, s.nulls), s.min.words[s.page], s.max.words[s.page]
	whole := i+probesForWholePage <= k.len() && compare(k, i+probesForWholePage-1, s.max, s.page) <= 0
	for step := 0; lo < hi; step++ {
		from, n := lo, hi-lo
		if n > s.stepRows && (!whole || n > s.wholePageRows) {
			guess := (lo + hi) / 2
			if step < 2 && least < most && least <= k.words[i] {
				guess = base + int(float64(hi-base)*min(1, float64(k.words[i]-least)/float64(most-least)))
			}
			from, n = min(max(lo, guess-s.stepRows/2), hi-s.stepRows), s.stepRows
		}
		if err := s.read(from, n); err != nil {
			return 0, err
		}
		switch at := gallop(&s.window, 0, k, i, bias); at {
		case n:
			lo, base, least = from+n, from+n, s.window.words[n-1]
		case 0:
			hi, most = from, s.window.words[0]
		default:
			lo, hi = from+at, from+at
		}
	}
	s.row = lo
	return lo, nil
}

// read loads the window from the current page.
func (s *seeker) read(from, n int) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	a, err := s.values.Borrow(int64(from), n)
	if err != nil {
		return err
	}
	s.window.reset(s.typ.wide)
	s.typ.add(&s.window, a)
	s.start = from
	below := s.page*s.pageRows >= s.nulls && compare(&s.window, 0, s.min, s.page) < 0
	if a.NullN() > 0 || below || compare(&s.window, n-1, s.max, s.page) > 0 {
		return s.data.Damaged("a page has other values than " + lookupFile + " says")
	}
	return nil
}

// gallop is an exponential search. It returns the first position in list, from at on,
// whose key is not less than key i of k if bias is 0, or is greater if bias is 1. It is
// quickest when that position is near.
func gallop(list *keys, at int, k *keys, i, bias int) int {
	if !list.wide() {
		for end := min(at+32, list.len()); at < end && list.words[at] < k.words[i]; {
			at++
		}
	}
	step := 1
	for ; at+step <= list.len() && compare(list, at+step-1, k, i) < bias; step *= 2 {
		at += step
	}
	return at + sort.Search(min(step-1, list.len()-at), func(j int) bool { return compare(list, at+j, k, i) >= bias })
}

func (*btree) nullLists() ([]indexfile.Group, bool) { return nil, false }
