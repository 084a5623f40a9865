package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// values evaluates some table columns for the pairs of f, each by its clause.
func (j *Job) values(f *frame, columns []int) ([]arrow.Array, error) {
	var used []uint32
	seen := make([]bool, len(j.Plan.Clauses))
	for _, p := range f.pairs {
		if !seen[p.clause] {
			seen[p.clause] = true
			used = append(used, p.clause)
		}
	}
	var frames []*frame
	var picks []column.Pick
	arrays, parts := make([]arrow.Array, len(columns)), make([]arrow.Array, len(used))
	for i, c := range columns {
		var err error
		value := j.Plan.Clauses[used[0]].Values[c]
		if !slices.ContainsFunc(used[1:], func(other uint32) bool { return !value.Equals(j.Plan.Clauses[other].Values[c]) }) {
			arrays[i], err = value.Eval(f)
			if err != nil {
				return nil, f.blame(err)
			}
			continue
		}
		if frames == nil {
			frames, picks = byClause(f, len(j.Plan.Clauses))
		}
		for k, part := range frames {
			parts[k], err = j.Plan.Clauses[part.pairs[0].clause].Values[c].Eval(part)
			if err != nil {
				return nil, part.blame(err)
			}
		}
		arrays[i], err = column.Gather(parts, picks)
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

// byClause splits f into a frame for each clause, and says where each row went.
func byClause(f *frame, clauses int) ([]*frame, []column.Pick) {
	var rows [][]uint32
	chunkOf, picks := make([]int, clauses), make([]column.Pick, f.Len()) // chunkOf counts from 1
	for row, p := range f.pairs {
		if chunkOf[p.clause] == 0 {
			rows = append(rows, nil)
			chunkOf[p.clause] = len(rows)
		}
		k := chunkOf[p.clause] - 1
		picks[row] = column.Pick{Chunk: uint32(k), Row: uint32(len(rows[k]))}
		rows[k] = append(rows[k], uint32(row))
	}
	frames := make([]*frame, len(rows))
	for k := range frames {
		frames[k] = f.subset(rows[k])
	}
	return frames, picks
}

// idleWriter is idle for a task that has only to close its writer, if there is
// memory for another beside it.
func (j *Job) idleWriter(limits table.Limits) {
	if limits.Bytes >= AmpleWriterBytes {
		j.idle()
	}
}

// RowsTask writes one new fragment.
type RowsTask struct {
	// Ranges has the moved rows first, and then those that come from the source alone.
	Ranges []ListRange
	Limits table.Limits
}

// ListRange is the rows from From to To of a list.
type ListRange struct {
	List     PairList
	From, To int
	Zone     Zone
}

// Run implements Task.
func (t *RowsTask) Run(ctx context.Context, j *Job) (Result, error) {
	w, err := j.newRows(ctx, t.Limits)
	if err != nil {
		return Result{}, err
	}
	rw := rowWriter{
		job: j, out: w, all: j.Plan.AllColumns(), kept: j.keptColumns(),
		updated: j.MoveInputs(), copied: j.copyInputs(),
	}
	defer w.Abort()
	if err := rw.writeRanges(ctx, t); err != nil {
		return Result{}, err
	}
	j.idleWriter(t.Limits)
	staged, err := w.Close()
	if err != nil {
		return Result{}, err
	}
	return Result{Staged: []table.Staged{staged}}, nil
}

type rowWriter struct {
	job             *Job
	out             table.Writer
	all, kept       []int  // table columns
	updated, copied []int  // source columns
	listed          []pair // reused from block to block
}

func (w *rowWriter) writeRanges(ctx context.Context, t *RowsTask) error {
	moved := t.movedRanges()
	for _, run := range t.Ranges[:moved] {
		if err := w.move(ctx, run); err != nil {
			return err
		}
	}
	if len(w.job.Plan.Deferred) > 0 {
		return w.copyRereading(ctx, t.Ranges[moved:], t.Limits.Workers)
	}
	for _, run := range t.Ranges[moved:] {
		if err := w.copy(ctx, run); err != nil {
			return err
		}
	}
	return nil
}

// movedRanges counts the ranges of the table's rows, which come before those of the source's blocks.
func (t *RowsTask) movedRanges() (n int) {
	for n < len(t.Ranges) && t.Ranges[n].List.Zone >= 0 {
		n++
	}
	return n
}

func (w *rowWriter) move(ctx context.Context, run ListRange) error {
	j := w.job
	pairs, source, err := j.loadPairs(ctx, []PairList{run.List}, w.updated)
	if err != nil {
		return err
	}
	withIDs := j.Snapshot.Traits().TracksMoves
	return j.eachFrame(ctx, run.Zone, pairs[run.From:run.To], source, w.kept, func(f *frame) error { return w.write(ctx, f, withIDs) })
}

func (w *rowWriter) copy(ctx context.Context, run ListRange) error {
	pairs, source, err := w.loadRange(ctx, run)
	if err != nil {
		return err
	}
	return w.writeAll(ctx, pairs, source)
}

// loadRange returns a range of a block's list, which lasts until the next call.
func (w *rowWriter) loadRange(ctx context.Context, run ListRange) (_ []pair, source *payload, err error) {
	w.listed, err = w.job.listedRows(ctx, run, w.listed)
	if err != nil {
		return nil, nil, err
	}
	source, err = w.job.loadBlocks(ctx, run.List.Block, run.List.Block+1, w.copied)
	return w.listed, source, err
}

func (w *rowWriter) writeAll(ctx context.Context, pairs []pair, source *payload) error {
	return w.job.newBatcher(source).each(pairs, func(f *frame) error { return w.write(ctx, f, false) })
}

func (w *rowWriter) write(ctx context.Context, f *frame, withIDs bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	arrays, err := w.job.values(f, w.all)
	if err != nil {
		return err
	}
	var ids []uint64
	if withIDs {
		a, err := f.Column(expr.Ref{Side: expr.Target, Index: table.RowID})
		if err != nil {
			return err
		}
		ids = column.ValuesOf[uint64](a)
	}
	return w.out.Write(arrays, ids)
}

// DeleteTask stages the deletion of rows that a clause deletes, or that have moved to
// a new fragment.
type DeleteTask struct{ Deletes FragmentPairs }

// Run implements Task.
func (t *DeleteTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	offsets, err := j.collectOffsets(ctx, RefsOf(t.Deletes.Lists))
	if err != nil {
		return r, err
	}
	j.idle()
	var parts []*roaring.Bitmap
	for _, span := range t.Deletes.Zone {
		parts = append(parts, span.cut(offsets))
	}
	staged := make([]table.Staged, len(parts))
	err = pool.Run(ctx, pool.MostWaiting, len(staged), func(ctx context.Context, _, i int) (err error) {
		if parts[i].IsEmpty() {
			return nil
		}
		staged[i], err = j.destination().DeleteRows(ctx, t.Deletes.Zone[i].Fragment, parts[i])
		return err
	})
	return Result{Staged: slices.DeleteFunc(staged, func(s table.Staged) bool { return s == nil })}, err
}

// RewriteTask is the DeleteTask of a table that deletes rows by writing the rest of their
// fragment anew.
type RewriteTask struct {
	Deletes FragmentPairs
	Limits  table.Limits
}

// Run implements Task.
func (t *RewriteTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	offsets, err := j.collectOffsets(ctx, RefsOf(t.Deletes.Lists))
	if err != nil || j.DryRun {
		return r, err
	}
	for _, span := range t.Deletes.Zone {
		deleted := span.cut(offsets)
		if deleted.IsEmpty() {
			continue
		}
		staged, err := j.Snapshot.(table.Rewriter).RewriteWithout(ctx, span.Fragment, deleted, t.Limits)
		if err != nil {
			return r, err
		}
		r.Staged = append(r.Staged, staged)
	}
	return r, nil
}

// MoveInputs lists the source columns that moving a row reads.
func (j *Job) MoveInputs() []int { return j.Plan.SourceColumns(j.Plan.Inputs(sql.Update)) }

// copyInputs lists the source columns that writing a row of a block's list reads.
func (j *Job) copyInputs() []int {
	return j.Plan.SourceColumns(append(j.Plan.Inputs(sql.Update), j.Plan.Inputs(sql.Insert)...))
}

// AmpleWriterBytes is the most memory that a writer can put to use.
const AmpleWriterBytes = 32 << 20
