package load

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Settings are the part of a Job that is plain data.
type Settings struct {
	Request *plan.Request
	Blobs   blob.Settings
	MaxRows int
	// Limits are those of a writer, and ReadLimit.Bytes that of a reader. Zero is their default.
	Limits    table.Limits
	ReadBytes int64
	TempDir   string
}

// Job is the work.Job of a load.
type Job struct {
	Settings
	Snapshot table.Snapshot
	// Scratch takes the rows of a table that sorts them.
	Scratch exchange.Exchange

	// Bind sets these, which only a WriteTask needs.
	source  feed.Feed
	writing table.Snapshot
	plan    *plan.Plan
	// beforeSplit, if set, is called before the rows of each split are written.
	beforeSplit func(split int)
}

// WriteTask writes the rows of some consecutive splits to new fragments.
type WriteTask struct{ From, To int }

// FinishTask runs one job of a table.Sorter.
type FinishTask struct {
	Job    table.Staged
	Limits table.Limits
}

// Result is that of either task.
type Result struct {
	Staged []table.Staged
	Rows   int64
}

// Files implements work.Result.
func (r *Result) Files() []table.Staged { return r.Staged }

// WriteError is the error of the WriteTask that starts at a split.
type WriteError struct {
	From int
	Err  error
}

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// WithCause implements work.DetailedError.
func (e *WriteError) WithCause(cause error) work.DetailedError { return &WriteError{e.From, cause} }

// Bind gives the job its source, and refuses one that does not suit the table.
func (j *Job) Bind(source feed.Feed) (err error) {
	j.source = source
	j.writing = table.WithBlobs(j.Snapshot, blob.NewAccess(j.Blobs))
	j.plan, err = plan.Bind(j.Request, j.writing.Schema(), j.writing.Traits(), plan.SourceOf(source))
	return err
}

// Run implements work.Job.
func (j *Job) Run(ctx context.Context, task work.Task, _ func()) (work.Result, error) {
	if finish, ok := task.(FinishTask); ok {
		with := table.Finishing{Scratch: j.Scratch, Limits: finish.Limits, MaxRows: j.MaxRows}
		staged, err := table.SorterOf(j.Snapshot).Finish(ctx, finish.Job, with)
		if err != nil {
			return nil, err
		}
		return &Result{Staged: []table.Staged{staged}}, nil
	}
	splits := task.(WriteTask)
	cutter := &table.Cutter{Start: j.startFragment, MaxRows: j.MaxRows}
	defer cutter.Abort()
	err := j.copyRows(ctx, splits, cutter)
	if err != nil {
		err = &WriteError{splits.From, err}
	}
	return &Result{cutter.Staged, cutter.Rows}, err
}

func (j *Job) startFragment(ctx context.Context) (table.Writer, error) {
	if sorter := table.SorterOf(j.writing); sorter != nil {
		return sorter.SortRows(ctx, j.Scratch, j.Limits)
	}
	return j.writing.NewRows(ctx, j.Limits, j.plan.Omitted()...)
}

// copyRows recovers from a panic, so that the fragments before it can be removed.
func (j *Job) copyRows(ctx context.Context, splits WriteTask, cutter *table.Cutter) (err error) {
	defer fault.Recover(&err)
	type splitRows struct {
		split  int
		arrays []arrow.Array
	}
	read := pool.Ordered[int, splitRows]{
		Workers: pool.OrderedWorkers(),
		Work: func(ctx context.Context, i int, emit func(splitRows) error) error {
			split, limit := splits.From+i, feed.ReadLimit{Bytes: j.ReadBytes, TempDir: j.TempDir}
			return j.plan.ReadInserts(ctx, j.source, split, limit, func(arrays []arrow.Array) error { return emit(splitRows{split, arrays}) })
		},
		Size: func(rows splitRows) (bytes int64) {
			for _, a := range rows.arrays {
				bytes += column.Size(a)
			}
			return bytes
		},
	}
	reported := -1
	for rows, err := range read.Run(ctx, pool.Count(splits.To-splits.From)) {
		if err != nil {
			return err
		}
		if j.beforeSplit != nil && rows.split > reported {
			reported = rows.split
			j.beforeSplit(rows.split)
		}
		if err := cutter.Write(ctx, rows.arrays); err != nil {
			return err
		}
	}
	return cutter.Flush()
}
