package task

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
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
	w := &columnWriter{job: j, limits: t.Limits, changed: changed}
	defer func() {
		w.close()
		err = cmp.Or(err, w.awaitFiles())
		r.Staged = w.staged
	}()
	for _, list := range t.Routed {
		pairs, source, err := j.loadPairs(ctx, []PairList{list}, j.ReplaceInputs())
		if err == nil {
			err = t.Updates.Zone.eachSpan(pairs, func(span Span, pairs []pair) error { return w.patch(ctx, span, pairs, source) })
		}
		if err != nil {
			return r, err
		}
	}
	return r, w.finish(ctx, true)
}

// ReplaceInputs lists the source columns behind the changed table columns.
func (j *Job) ReplaceInputs() []int {
	return j.Plan.SourceColumns(j.Plan.InputsOf(j.Plan.Changed))
}

// columnWriter evaluates the new values of one fragment after another, and writes
// their columns.
type columnWriter struct {
	job     *Job
	limits  table.Limits
	changed *roaring.Bitmap
	staged  []table.Staged
	// closing has the files that are complete but not yet durable, and closingBytes their size.
	closing      []*closingFile
	closingBytes int64

	// The rest describes the current fragment, if out is set.
	span    Span
	batches *batcher
	out     table.Writer
	patcher *table.Patcher
}

func (w *columnWriter) patch(ctx context.Context, span Span, pairs []pair, source *payload) error {
	if w.out == nil || span != w.span {
		if err := w.finish(ctx, false); err != nil {
			return err
		}
		if err := w.start(ctx, span); err != nil {
			return err
		}
	}
	w.batches.source = source
	return w.batches.each(pairs, func(f *frame) error {
		values, err := w.job.values(f, w.job.Plan.Changed)
		if err == nil {
			err = w.checkPartition(f, values)
		}
		if err != nil {
			return err
		}
		offsets := f.tableOffsets()
		return w.patcher.CopyUpTo(ctx, int64(offsets[len(offsets)-1])+1, offsets, values)
	})
}

// checkPartition refuses a value that would take a row out of its partition.
func (w *columnWriter) checkPartition(f *frame, values []arrow.Array) error {
	for _, c := range w.job.Snapshot.Traits().Partition {
		i := slices.Index(w.job.Plan.Changed, c)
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
					w.job.Plan.Target[c].Name, cast.Text(was, 0), cast.Text(now, 0))})
			}
		}
	}
	return nil
}

func (w *columnWriter) start(ctx context.Context, span Span) (err error) {
	j := w.job
	if guarded, ok := j.Snapshot.(table.Guarded); ok {
		if err := guarded.CheckReplace(span.Fragment, j.Plan.Changed); err != nil {
			return err
		}
	}
	w.batches, err = j.openBatcher(ctx, span, nil, j.Plan.Changed)
	if err != nil {
		return err
	}
	out, err := j.destination().ReplaceColumns(ctx, span.Fragment, j.Plan.Changed, span.cut(w.changed), w.limits)
	if err != nil {
		_ = w.batches.target.Close()
		return err
	}
	w.out = out
	w.span = span
	batchRows := min(int64(j.BatchRows), 1+batchBytes/max(w.batches.targetBytes, 1))
	w.patcher = table.NewPatcher(w.batches.target, out, table.AllByReference(j.Plan.Target, j.Plan.Changed), int(batchRows))
	return nil
}

// finish completes the current fragment, which may be the task's last.
func (w *columnWriter) finish(ctx context.Context, last bool) error {
	if w.out == nil {
		return nil
	}
	if err := w.patcher.CopyUpTo(ctx, w.span.Rows, nil, nil); err != nil {
		return err
	}
	// Closing a file mostly waits for the storage, so small ones close side by side.
	file, out := &closingFile{}, w.out
	file.done.Go(func() {
		defer out.Abort()
		defer fault.Recover(&file.err)
		file.staged, file.err = out.Close()
	})
	runtime.Gosched() // or the disk would be idle until this task is preempted
	w.closing = append(w.closing, file)
	w.closingBytes += w.span.Rows * w.batches.targetBytes
	w.out = nil
	_ = w.batches.target.Close()
	if last {
		w.job.idleWriter(w.limits)
	}
	if w.closingBytes > w.limits.Bytes/2 || len(w.closing) == pool.MostWaiting {
		return w.awaitFiles()
	}
	return nil
}

type closingFile struct {
	done   sync.WaitGroup
	staged table.Staged
	err    error
}

func (w *columnWriter) awaitFiles() (err error) {
	for _, file := range w.closing {
		file.done.Wait()
		err = cmp.Or(err, file.err)
		if file.err == nil {
			w.staged = append(w.staged, file.staged)
		}
	}
	w.closing = nil
	w.closingBytes = 0
	return err
}

func (w *columnWriter) close() {
	if w.out != nil {
		w.out.Abort()
		_ = w.batches.target.Close()
		w.out = nil
	}
}
