package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table/prefetch"
)

// tableReader is a task that can say beforehand what it will read of the table.
type tableReader interface {
	// reads passes those to visit, in their order, until either fails.
	reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error
}

var _ = []tableReader{&ScanTask{}, &DecideTask{}, &RowsTask{}, &ColumnsTask{}, &RewriteTask{}}

// Prefetching returns the job for a round of tasks that run in this process, so many at
// a time. Until stop is called, it fetches ahead what they will read of a remote table.
func (j *Job) Prefetching(ctx context.Context, tasks []Task, workers int) (_ *Job, stop func()) {
	round := *j
	round.prefetcher = j.startPrefetcher(ctx, tasks, workers)
	return &round, round.prefetcher.Stop
}

func (j *Job) startPrefetcher(ctx context.Context, tasks []Task, workers int) *prefetch.Prefetcher {
	var readers []tableReader
	for _, t := range tasks {
		if reader, ok := t.(tableReader); ok {
			readers = append(readers, reader)
		}
	}
	if len(readers) == 0 {
		return nil
	}
	return prefetch.Start(ctx, j.Snapshot, min(workers, len(readers)), func(yield func(prefetch.Read) bool) {
		visit := func(read prefetch.Read) error {
			if !yield(read) {
				return context.Canceled
			}
			return nil
		}
		for _, reader := range readers {
			if reader.reads(ctx, j, visit) != nil { // which the task will meet too
				return
			}
		}
	})
}

// announcesLate says that the reads for some pairs are announced only once the task has loaded
// them with the given source columns. Learning their rows beforehand would fetch those columns twice.
func (j *Job) announcesLate(columns []int) bool { return j.isAlone && j.NeedsRoute(columns) }

// prefetchingPairs returns the job that reads some table columns for loaded pairs.
func (j *Job) prefetchingPairs(ctx context.Context, zone Zone, pairs []pair, source *payload, columns []int) (_ *Job, stop func()) {
	if !j.isAlone || j.prefetcher == nil || source.origins == nil || len(columns) == 0 {
		return j, func() {}
	}
	own := *j
	own.prefetcher = prefetch.Start(ctx, j.Snapshot, 1, func(yield func(prefetch.Read) bool) {
		_ = zone.eachSpan(pairs, func(span Span, pairs []pair) error {
			if !yield(span.read(roaring.BitmapOf(offsetsOf(pairs, span.Shift)...), columns)) {
				return context.Canceled
			}
			return nil
		})
	})
	return &own, own.prefetcher.Stop
}

// KeyInputs lists the table columns that the keys read.
func (j *Job) KeyInputs() []int {
	targets := make([]expr.Expr, len(j.Plan.Keys))
	for i, key := range j.Plan.Keys {
		targets[i] = key.Target
	}
	return expr.Columns(expr.Target, targets...)
}

// TestedColumns lists the table columns that deciding reads.
func (j *Job) TestedColumns() []int {
	columns := expr.Columns(expr.Target, j.Plan.Tests()...)
	if j.evaluatesUpdates() {
		columns = append(columns, expr.Columns(expr.Target, j.Plan.InputsOf(j.Plan.Changed)...)...)
	}
	if j.Plan.SkipUnchanged {
		columns = append(columns, j.Plan.Changed...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// keptColumns lists the table columns that a moved row takes values from.
func (j *Job) keptColumns() []int { return expr.Columns(expr.Target, j.Plan.Inputs(sql.Update)...) }

// read describes the reading of a span, or of only some of its rows.
func (s Span) read(only *roaring.Bitmap, columns []int) prefetch.Read {
	return prefetch.Read{Fragment: s.Fragment, Columns: columns, Rows: store.Selection{Start: s.Start, End: s.End, Offsets: only}}
}

// eachPaired visits the spans of a zone in which some lists have pairs, with their rows.
func (j *Job) eachPaired(ctx context.Context, zone Zone, lists []PairList, visit func(Span, *roaring.Bitmap) error) error {
	offsets, err := j.collectOffsets(ctx, RefsOf(lists))
	for i := 0; i < len(zone) && err == nil; i++ {
		only := zone[i].cut(offsets)
		if !only.IsEmpty() {
			err = visit(zone[i], only)
		}
	}
	return err
}

func (t *ScanTask) read(j *Job, span Span, only *roaring.Bitmap) prefetch.Read {
	read := span.read(only, j.KeyInputs())
	read.Likely = t.Likely
	return read
}

func (t *ScanTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error {
	return t.eachSpan(ctx, j, func(span Span, only *roaring.Bitmap) error { return visit(t.read(j, span, only)) })
}

func (t *DecideTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) (err error) {
	tested := j.TestedColumns()
	if len(tested) == 0 {
		return nil
	}
	if !j.Plan.Has(sql.NotMatchedBySource) || j.Plan.Scope != nil {
		if j.announcesLate(j.DecidedFrom()) {
			return nil
		}
		return j.eachPaired(ctx, t.Zone, t.Matches, func(span Span, only *roaring.Bitmap) error { return visit(span.read(only, tested)) })
	}
	for i := 0; i < len(t.Zone) && err == nil; i++ {
		only := t.Candidates[t.Zone[i].Fragment]
		if only == nil || !only.IsEmpty() {
			err = visit(t.Zone[i].read(only, tested))
		}
	}
	return err
}

func (t *RowsTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error {
	kept := j.keptColumns()
	for _, run := range t.Ranges {
		if run.List.Zone < 0 || len(kept) == 0 || j.announcesLate(j.MoveInputs()) {
			break
		}
		err := j.eachPaired(ctx, run.Zone, []PairList{run.List}, func(span Span, only *roaring.Bitmap) error { return visit(span.read(only, kept)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *ColumnsTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error {
	return j.eachPaired(ctx, t.Updates.Zone, t.Updates.Lists, func(span Span, _ *roaring.Bitmap) error { return visit(span.read(nil, j.Plan.Changed)) })
}

func (t *RewriteTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error {
	if j.DryRun {
		return nil
	}
	return j.eachPaired(ctx, t.Deletes.Zone, t.Deletes.Lists, func(span Span, deleted *roaring.Bitmap) error {
		if int64(deleted.GetCardinality()) == span.Rows { // nothing is left to copy
			return nil
		}
		return visit(span.read(nil, j.Plan.AllColumns()))
	})
}
