package task

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/work"
)

// choose appends to chosen the pairs of f that a clause of the given kind
// changes, each with its clause and its true source position.
func (j *Job) choose(ctx context.Context, kind sql.Kind, f *frame, chosen []pair) ([]pair, error) {
	for number, clause := range j.Plan.Clauses {
		if clause.Kind != kind {
			continue
		}
		last := !slices.ContainsFunc(j.Plan.Clauses[number+1:], func(c plan.Clause) bool { return c.Kind == kind })
		met, rest, err := j.partition(f, clause.Condition, last)
		if err == nil {
			met, err = j.writable(met, &j.Plan.Clauses[number])
		}
		if err != nil {
			return nil, err
		}
		f = rest
		if clause.Action == sql.Nothing || j.trial != nil {
			continue
		}
		if clause.Action == sql.Fail && met.Len() > 0 {
			return nil, met.blame(&expr.RowError{Err: fault.Input("%s", cmp.Or(clause.Message, "the row meets WHEN "+clause.Text))})
		}
		chosen = slices.Grow(chosen, met.Len())
		for _, p := range met.pairs {
			chosen = append(chosen, pair{p.offset, uint32(number), met.source.position(p)})
		}
		if j.Plan.SkipUnchanged && clause.Action == sql.Update {
			if err := j.markUnchanged(ctx, &j.Plan.Clauses[number], met, chosen[len(chosen)-met.Len():]); err != nil {
				return nil, err
			}
		}
	}
	return chosen, nil
}

// DecideTask chooses what happens to each row of one zone.
type DecideTask struct {
	Number  int
	Zone    Zone
	Matches []PairList
	// Scope holds pairs that name the zone's rows of the plan's scope.
	Scope []exchange.Ref
	// Candidates, for each span that has an entry, lists the only rows that NOT MATCHED BY SOURCE can apply to.
	Candidates map[uint64]*roaring.Bitmap
	// Sample says that Matches is not whole, and is only to be searched for errors.
	Sample bool
}

// decider is the state of a DecideTask.
type decider struct {
	*DecideTask
	job    *Job
	tested []int // the table columns that conditions read
	// matched has a bit for each row of the zone.
	matched []uint64
	chosen  []pair
	result  Result
}

// Run implements Task.
func (t *DecideTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	// With several groups, the segments of a list would not ascend.
	unrouted := j.Resident || len(j.Groups) == 2 && !j.NeedsRoute(j.DecidedFrom())
	if first := j.Plan.Clauses[0]; unrouted && len(j.Plan.Residual) == 0 && !j.Plan.Has(sql.NotMatchedBySource) &&
		first.Kind == sql.Matched && first.Condition == nil && first.Action == sql.Update && !j.evaluatesUpdates() {
		if r, ok, err := t.updateAll(ctx, j); ok || err != nil {
			return r, err
		}
	}
	d := &decider{DecideTask: t, job: j, tested: j.TestedColumns()}
	d.matched = make([]uint64, (t.Zone[len(t.Zone)-1].end()-int64(t.Zone[0].first())+63)/64)
	for lists := t.Matches; len(lists) > 0; {
		n, size := 1, lists[0].Bytes
		for ; n < len(lists) && size+lists[n].Bytes <= j.TaskBytes/2; n++ {
			size += lists[n].Bytes
		}
		if err := d.decideMatches(ctx, lists[:n]); err != nil {
			return r, err
		}
		lists = lists[n:]
	}
	if t.Sample {
		return d.result, d.sort()
	}
	d.result.Counts.Unchanged = d.result.Counts.Matched - int64(len(d.chosen))
	if j.Plan.Has(sql.NotMatchedBySource) {
		if err := d.decideUnmatched(ctx); err != nil {
			return r, err
		}
	}
	if err := d.sort(); err != nil {
		return r, err
	}
	if err := d.dropUnchanged(ctx); err != nil {
		return r, err
	}
	err = d.putActions(ctx)
	return d.result, err
}

// updateAll is the fast path of an unconditional update: it returns the matches
// uncopied, as updates by clause 0. That is right only if their offsets ascend, so that
// no table row occurs twice, which it reports.
func (t *DecideTask) updateAll(ctx context.Context, j *Job) (r Result, ascending bool, err error) {
	previous, ascending := int64(-1), true
	err = j.eachSegment(ctx, RefsOf(t.Matches), func(pairs []pair) {
		last := previous
		for _, p := range pairs {
			if int64(p.offset) <= last {
				ascending = false
				return
			}
			last = int64(p.offset)
		}
		previous = last
		r.Updated = append(r.Updated, t.Zone.spansOf(pairs)...)
		r.Counts.Add(Counts{Matched: int64(len(pairs)), Updated: int64(len(pairs))})
	})
	r.Updates = t.Matches
	return r, ascending, err
}

func (d *decider) decideMatches(ctx context.Context, lists []PairList) error {
	j := d.job
	pairs, source, err := j.loadPairs(ctx, lists, j.DecidedFrom())
	if err != nil {
		return err
	}
	var met []pair
	d.chosen = slices.Grow(d.chosen, len(pairs))
	first := d.Zone[0].first()
	err = j.eachFrame(ctx, d.Zone, pairs, source, d.tested, func(f *frame) (err error) {
		for _, term := range j.Plan.Residual {
			f, _, err = j.partition(f, term, true)
			if err != nil {
				return err
			}
		}
		if j.Plan.OnceEach {
			f = d.firstMatches(f)
		}
		chosen, err := j.choose(ctx, sql.Matched, f, d.chosen)
		if err != nil {
			return err
		}
		d.chosen = chosen
		for _, p := range f.pairs {
			row := p.offset - first
			d.result.Counts.Matched += int64(^d.matched[row/64] >> (row % 64) & 1)
			d.matched[row/64] |= 1 << (row % 64)
		}
		if len(j.Plan.Residual) > 0 {
			for _, p := range f.pairs {
				met = append(met, pair{offset: p.offset, source: source.position(p)})
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if int64(len(d.chosen)) > d.result.Counts.Matched {
		return d.sort() // which finds the row that is changed twice
	}
	segments, err := j.putSegments(ctx, met)
	d.result.Excluded = append(d.result.Excluded, segments...)
	return err
}

// firstMatches leaves out the pairs whose table row has had a match.
func (d *decider) firstMatches(f *frame) *frame {
	rows, first := make([]uint32, 0, f.Len()), d.Zone[0].first()
	for i, p := range f.pairs {
		row := p.offset - first
		if d.matched[row/64]>>(row%64)&1 == 0 && (i == 0 || p.offset != f.pairs[i-1].offset) {
			rows = append(rows, uint32(i))
		}
	}
	return f.subset(rows)
}

func (d *decider) decideUnmatched(ctx context.Context) error {
	rows, err := d.job.collectOffsets(ctx, d.Scope)
	if d.job.Plan.Scope == nil {
		rows.AddRange(uint64(d.Zone[0].first()), uint64(d.Zone[len(d.Zone)-1].end()))
	}
	rows.AndNot(roaring.AddOffset(roaring.FromDense(d.matched, false), d.Zone[0].first()))
	for i := 0; i < len(d.Zone) && err == nil; i++ {
		unmatched, only := d.Zone[i].cut(rows), d.Candidates[d.Zone[i].Fragment]
		if only != nil {
			unmatched.And(only)
		}
		if !unmatched.IsEmpty() {
			err = d.decideSpan(ctx, d.Zone[i], unmatched, only)
		}
	}
	return err
}

func (d *decider) decideSpan(ctx context.Context, span Span, unmatched, only *roaring.Bitmap) error {
	batches, err := d.job.openBatcher(ctx, span, only, d.tested)
	if err != nil {
		return err
	}
	defer batches.target.Close()
	deleted, err := batches.target.Deleted()
	if err != nil {
		return err
	}
	unmatched.AndNot(deleted)
	batches.source = &payload{}
	step := min(uint64(d.job.BatchRows), unmatched.GetCardinality())
	offsets, pairs, rows := make([]uint32, step), make([]pair, step), unmatched.ManyIterator()
	for n := rows.NextMany(offsets); n > 0; n = rows.NextMany(offsets) {
		for i, offset := range offsets[:n] {
			pairs[i] = pair{offset: offset + span.Shift, source: column.Pick{Chunk: noBlock}}
		}
		err := batches.each(pairs[:n], func(f *frame) error {
			chosen, err := d.job.choose(ctx, sql.NotMatchedBySource, f, d.chosen)
			if err != nil {
				return err
			}
			d.chosen = chosen
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// CardinalityError says that two source rows would change one table row.
type CardinalityError struct{ DuplicateKey }

func (*CardinalityError) Error() string { return "two source rows would change one table row" }

var _ work.DetailedError = (*CardinalityError)(nil)

// WithCause implements work.DetailedError. This error has no cause.
func (e *CardinalityError) WithCause(error) work.DetailedError { return e }

// sort orders the chosen pairs by offset, and refuses a row that occurs twice.
func (d *decider) sort() error {
	d.chosen = sortByOffset(d.chosen)
	for i := 1; i < len(d.chosen); i++ {
		if a, b := d.chosen[i-1], d.chosen[i]; a.offset == b.offset {
			if ComparePositions(a.source, b.source) > 0 {
				a, b = b, a
			}
			return &CardinalityError{DuplicateKey{a.source, b.source}}
		}
	}
	return nil
}

// ComparePositions orders two source rows as the source does.
func ComparePositions(a, b column.Pick) int {
	return cmp.Or(cmp.Compare(a.Chunk, b.Chunk), cmp.Compare(a.Row, b.Row))
}

func (d *decider) putActions(ctx context.Context) (err error) {
	j, updates := d.job, d.chosen[:0]
	var deletes []pair
	for _, p := range d.chosen {
		if j.Plan.Clauses[p.clause].Action == sql.Update {
			updates = append(updates, p)
		} else {
			deletes = append(deletes, pair{offset: p.offset, source: column.Pick{Chunk: noBlock}})
		}
	}
	d.result.Counts.Updated, d.result.Counts.Deleted = int64(len(updates)), int64(len(deletes))
	d.result.Updated, d.result.Deleted = d.Zone.spansOf(updates), d.Zone.spansOf(deletes)
	d.result.Updates, err = j.putLists(ctx, d.Number, updates)
	if err != nil {
		return err
	}
	d.result.Deletes, err = j.putLists(ctx, d.Number, deletes)
	return err
}
