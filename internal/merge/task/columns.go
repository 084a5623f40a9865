package task

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
)

// ColumnsTask writes the changed columns of some updated fragments anew.
type ColumnsTask struct {
	// Routed has the same pairs as Updates, with their source columns.
	Updates FragmentPairs
	Routed  []PairList
	Limits  table.Limits
	// MaxRows limits the new fragments of rows that change their partition.
	MaxRows int
}

// Run implements Task.
func (t *ColumnsTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	changed, err := j.collectOffsets(ctx, RefsOf(t.Updates.Lists))
	if err != nil {
		return r, err
	}
	w := &columnWriter{job: j, limits: t.Limits, changed: changed}
	w.movers = j.newPartitionMover(t.Limits, t.MaxRows)
	defer func() {
		w.close()
		w.movers.rows.Abort()
		err = cmp.Or(err, w.awaitFiles())
		r.Staged = slices.Concat(w.staged, w.movers.rows.Staged, w.movers.deletions)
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
	if err := w.finish(ctx, true); err != nil {
		return r, err
	}
	return r, w.movers.rows.Flush()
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
	movers  *partitionMover
	// closing has the files that are complete but not yet durable, and closingBytes their size.
	closing      []*closingFile
	closingBytes int64

	// The rest describes the current fragment, if batches is set.
	span    Span
	batches *batcher
	out     table.Writer
	patcher *table.Patcher
}

func (w *columnWriter) patch(ctx context.Context, span Span, pairs []pair, source *payload) (err error) {
	if w.batches == nil || span != w.span {
		if err := w.finish(ctx, false); err != nil {
			return err
		}
		w.batches, err = w.job.openBatcher(ctx, span, nil, w.job.Plan.Changed)
		if err != nil {
			return err
		}
		w.span = span
	}
	w.batches.source = source
	return w.batches.each(pairs, func(f *frame) error {
		values, err := w.job.values(f, w.job.Plan.Changed)
		if err != nil {
			return err
		}
		offsets, values, err := w.movers.moveOut(ctx, f, values)
		if err != nil || len(offsets) == 0 {
			return err
		}
		if w.out == nil {
			if err := w.start(ctx); err != nil {
				return err
			}
		}
		return w.patcher.CopyUpTo(ctx, int64(offsets[len(offsets)-1])+1, offsets, values)
	})
}

// start opens the writer of the current fragment. One whose updated rows all leave it needs none.
func (w *columnWriter) start(ctx context.Context) error {
	j := w.job
	if guarded, ok := j.Snapshot.(table.Guarded); ok {
		if err := guarded.CheckReplace(w.span.Fragment, j.Plan.Changed); err != nil {
			return err
		}
	}
	out, err := j.destination().ReplaceColumns(ctx, w.span.Fragment, j.Plan.Changed, w.span.cut(w.changed), w.limits)
	if err != nil {
		return err
	}
	w.out = out
	batchRows := min(int64(j.BatchRows), 1+batchBytes/max(w.batches.targetBytes, 1))
	w.patcher = table.NewPatcher(w.batches.target, out, table.AllByReference(j.Plan.Target, j.Plan.Changed), int(batchRows))
	return nil
}

// finish completes the current fragment, which may be the task's last.
func (w *columnWriter) finish(ctx context.Context, last bool) error {
	defer w.close()
	if err := w.movers.deleteFrom(ctx, w.span.Fragment); err != nil || w.out == nil {
		return err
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
	w.close()
	if last && !w.movers.rows.IsWriting() {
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
		w.out = nil
	}
	if w.batches != nil {
		_ = w.batches.target.Close()
		w.batches = nil
	}
}
