package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// ColumnsTask writes the changed columns of some updated fragments anew.
type ColumnsTask struct {
	// Routed has the same pairs as Updates, with their source columns.
	Updates FragmentPairs
	Routed  []PairList
	Limits  table.Limits
}

// Run implements Task.
func (t *ColumnsTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	changed, err := j.collectOffsets(ctx, RefsOf(t.Updates.Lists))
	if err != nil {
		return r, err
	}
	p := &patcher{job: j, limits: t.Limits, changed: changed}
	defer p.close()
	for _, list := range t.Routed {
		pairs, source, err := j.loadPairs(ctx, []PairList{list}, j.ReplaceInputs())
		if err == nil {
			err = t.Updates.Zone.eachSpan(pairs, func(span Span, pairs []pair) error { return p.patch(ctx, span, pairs, source) })
		}
		if err != nil {
			return Result{Staged: p.staged}, err
		}
	}
	err = p.finish(ctx, true)
	return Result{Staged: p.staged}, err
}

// ReplaceInputs lists the source columns behind the changed table columns.
func (j *Job) ReplaceInputs() []int {
	return j.Plan.SourceColumns(j.Plan.InputsOf(j.Plan.Changed))
}

// patcher copies the columns of one fragment after another, putting new values
// in their places.
type patcher struct {
	job     *Job
	limits  table.Limits
	changed *roaring.Bitmap
	staged  []table.Staged

	// The rest describes the current fragment, if out is set.
	span    Span
	batches *batcher
	out     table.Writer
	pace    column.Pace
	next    int64    // the first row not yet written
	rows    []uint32 // those of a batch that change
}

func (p *patcher) patch(ctx context.Context, span Span, pairs []pair, source *payload) error {
	if p.out == nil || span != p.span {
		if err := p.finish(ctx, false); err != nil {
			return err
		}
		if err := p.start(ctx, span); err != nil {
			return err
		}
	}
	p.batches.source = source
	return p.batches.each(pairs, func(f *frame) error {
		values, err := p.job.values(f, p.job.Plan.Changed)
		if err == nil {
			err = p.checkPartition(f, values)
		}
		if err != nil {
			return err
		}
		return p.advance(ctx, int64(f.pairs[f.Len()-1].offset-span.Shift)+1, f.pairs, values)
	})
}

// checkPartition refuses a value that would take a row out of its partition.
func (p *patcher) checkPartition(f *frame, values []arrow.Array) error {
	for _, c := range p.job.Snapshot.Traits().Partition {
		i := slices.Index(p.job.Plan.Changed, c)
		if i < 0 {
			continue
		}
		old, err := f.Column(expr.Ref{Side: expr.Target, Index: c})
		if err != nil {
			return err
		}
		if column.Identical(old, values[i]) {
			continue
		}
		for row := range int64(f.Len()) {
			if was, now := array.NewSlice(old, row, row+1), array.NewSlice(values[i], row, row+1); !column.Identical(was, now) {
				return f.blame(&expr.RowError{Row: int(row), Err: fault.Input(
					"column %q: an update from %s to %s would move the row to another partition, which this table cannot do; leave the column out of SET, or delete the row and insert it",
					p.job.Plan.Target[c].Name, cast.Text(was, 0), cast.Text(now, 0))})
			}
		}
	}
	return nil
}

func (p *patcher) start(ctx context.Context, span Span) (err error) {
	j := p.job
	if guarded, ok := j.Snapshot.(table.Guarded); ok {
		if err := guarded.CheckReplace(span.Fragment, j.Plan.Changed); err != nil {
			return err
		}
	}
	p.batches, err = j.openBatcher(ctx, span, j.Plan.Changed)
	if err != nil {
		return err
	}
	out, err := j.destination().ReplaceColumns(ctx, span.Fragment, j.Plan.Changed, span.cut(p.changed), p.limits)
	if err != nil {
		_ = p.batches.target.Close()
		return err
	}
	p.out, p.span, p.next = out, span, 0
	p.pace = column.NewPace(int(min(int64(j.BatchRows), 1+batchBytes/max(p.batches.targetBytes, 1))))
	return nil
}

// finish completes the current fragment, which may be the task's last.
func (p *patcher) finish(ctx context.Context, last bool) error {
	if p.out == nil {
		return nil
	}
	defer p.close()
	if err := p.advance(ctx, p.span.Rows, nil, nil); err != nil {
		return err
	}
	if last {
		p.job.idleWriter(p.limits)
	}
	staged, err := p.out.Close()
	if err == nil {
		p.staged = append(p.staged, staged)
	}
	return err
}

func (p *patcher) close() {
	if p.out != nil {
		p.out.Abort()
		_ = p.batches.target.Close()
		p.out = nil
	}
}

// advance writes the rows up to end. Row i of values belongs at pairs[i].
func (p *patcher) advance(ctx context.Context, end int64, pairs []pair, values []arrow.Array) error {
	for used := 0; p.next < end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, first := min(int64(p.pace.Rows), end-p.next), uint32(p.next)+p.span.Shift
		p.rows = slices.Grow(p.rows[:0], min(int(n), len(pairs)-used))
		for _, each := range pairs[used:] {
			if int64(each.offset-first) >= n {
				break
			}
			p.rows = append(p.rows, each.offset-first)
		}
		arrays, err := p.mix(int(n), values, used)
		if p.pace.Again(err, int(n)) {
			continue
		}
		if err == nil {
			err = p.out.Write(arrays, nil)
		}
		if err != nil {
			return err
		}
		p.next, used = p.next+n, used+len(p.rows)
	}
	return nil
}

// mix returns the next n rows, in which p.rows hold the values from first on.
func (p *patcher) mix(n int, values []arrow.Array, first int) (arrays []arrow.Array, err error) {
	arrays = make([]arrow.Array, len(p.job.Plan.Changed))
	var budget column.Budget
	for i, c := range p.job.Plan.Changed {
		arrays[i], err = p.batches.target.Read(c, p.next, n)
		if err == nil {
			err = budget.Spend(arrays[i])
		}
		if err == nil && len(p.rows) > 0 {
			arrays[i], err = column.Patch(arrays[i], p.rows, array.NewSlice(values[i], int64(first), int64(first+len(p.rows))))
		}
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
