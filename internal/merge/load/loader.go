package load

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// RemoteSource is a source whose splits the tasks of a cluster read. Its revisions are such sources too.
type RemoteSource interface {
	feed.Feed
	// Resources returns those of the tasks that write to t. Their Remote takes a *Job.
	Resources(ctx context.Context, t table.Table) (table.Resources, error)
	// SplitBytes estimates the size of a split.
	SplitBytes(split int) int64
}

// sorterBytes is the memory of one writer of a sorted table, on one machine.
const sorterBytes = 32 << 20

// loader runs the tasks of one load.
type loader struct {
	job *Job
	// remote is nil on one machine.
	remote   *work.Remote
	progress func(stage string, done, total int)

	written  *table.Pending
	staged   []table.Staged
	rows     int64
	finisher table.Finisher
}

// newLoader returns one whose job is not yet bound, and whose Scratch the caller must close.
func newLoader(ctx context.Context, t table.Table, snapshot table.Snapshot, source feed.Feed, options Options) (*loader, error) {
	blobs, err := blob.NewOptions(options.IngestBlobs, options.AllowExternalBlobs)
	if err != nil {
		return nil, err
	}
	job := &Job{Snapshot: snapshot, Settings: Settings{Request: options.request(), MaxRows: options.MaxRowsPerFile, TempDir: options.TempDir}}
	l := &loader{job: job, progress: options.Progress}
	if l.progress == nil {
		l.progress = func(string, int, int) {}
	}
	remoteSource, isRemote := source.(RemoteSource)
	if !isRemote {
		job.Blobs = blob.NewSettings(blobs, 0)
		job.Scratch = exchange.NewLocal(size.DefaultMemory()/4, options.TempDir)
		job.beforeSplit = func(split int) { l.progress("writing", split, source.Splits()) }
		if table.SorterOf(snapshot) != nil {
			job.Limits.Bytes = sorterBytes
		}
		return l, nil
	}
	resources, err := remoteSource.Resources(ctx, t)
	if err != nil {
		return nil, err
	}
	l.remote = table.RemoteOf(resources)
	job.Blobs = blob.NewSettings(blobs, resources.Memory)
	job.Limits = table.Limits{Workers: 1, Bytes: resources.Memory / 8}
	job.ReadBytes = resources.Memory / 4
	return l, nil
}

func (l *loader) close() {
	if l.remote == nil {
		_ = l.job.Scratch.Close()
	}
}

// run runs a round of tasks, and notes their files. On one machine so many run at once.
func (l *loader) run(ctx context.Context, job *Job, stage string, tasks []work.Task, workers int) ([]work.Result, error) {
	var runner work.Runner = work.Goroutines(workers)
	finished := func() {}
	if l.remote != nil {
		runner = l.remote
		done := 0
		l.progress(stage, done, len(tasks))
		finished = func() {
			done++
			l.progress(stage, done, len(tasks))
		}
	}
	results, err := runner.Run(ctx, job, tasks, finished)
	l.written.Add(job.Snapshot.StagedFiles(work.FilesOf(results))...)
	return results, err
}

// write stages all rows of the source. On one machine that is one task, so that only the last file is not full.
func (l *loader) write(ctx context.Context) error {
	job := l.job
	if len(job.plan.Source) == 0 {
		return nil
	}
	if len(job.plan.Carried) == 0 {
		return fault.Input("the source has none of the table's columns; check its header")
	}
	tasks := []work.Task{WriteTask{0, job.source.Splits()}}
	if l.remote != nil {
		tasks = cutSplits(job.source.(RemoteSource), l.remote.Workers, job.MaxRows)
	}
	results, err := l.run(ctx, job, "writing", tasks, 1)
	if err != nil {
		return l.firstError(ctx, tasks, results, err)
	}
	l.staged = work.FilesOf(results)
	for _, r := range results {
		l.rows += r.(*Result).Rows
	}
	return nil
}

// firstError returns the error that one task for the whole source would have given. The task that
// fails first in time stops the others, so those before it have to run again. That also tells a
// bad row from a split that a wrong guess has started inside a record.
func (l *loader) firstError(ctx context.Context, tasks []work.Task, results []work.Result, err error) error {
	for {
		failure, ok := errors.AsType[*WriteError](err)
		if !ok || !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) {
			return err
		}
		var earlier []work.Task
		for i, task := range tasks {
			if results[i] == nil && task.(WriteTask).From < failure.From {
				earlier = append(earlier, task)
			}
		}
		if len(earlier) == 0 {
			return err
		}
		again, earlierErr := l.run(ctx, l.job, "looking for earlier errors", earlier, 1)
		if earlierErr == nil {
			return err
		}
		tasks, results, err = earlier, again, earlierErr
	}
}

// cutSplits gives each worker about the same bytes. Each task ends in a file that is not full, so it
// gets at least about one file's rows. In a large source it gets far more, but not so many that
// running it again would be costly.
func cutSplits(source RemoteSource, workers, maxRows int) (tasks []work.Task) {
	const mostBytes = 1 << 30
	ends := make([]int64, source.Splits()) // the bytes up to the end of each split
	var total int64
	for split := range ends {
		total += max(1, source.SplitBytes(split))
		ends[split] = total
	}
	files := total / feed.TypicalRowBytes / int64(cmp.Or(maxRows, table.DefaultFragmentRows))
	rounds := 1 + total/mostBytes/int64(workers)
	count := max(1, min(files, rounds*int64(workers)))
	from := 0
	for left := count; left > 0; left-- {
		last, _ := slices.BinarySearch(ends, total-(left-1)*(total/count))
		if last >= from && last < len(ends) {
			tasks = append(tasks, WriteTask{from, last + 1})
			from = last + 1
		}
	}
	return tasks
}

// finish returns the work as a draft on a snapshot takes it (see table.Sorter).
func (l *loader) finish(ctx context.Context, head table.Snapshot) ([]table.Staged, error) {
	job := &Job{Settings: l.job.Settings, Snapshot: head, Scratch: l.job.Scratch}
	return l.finisher.Finish(head, l.staged, func(jobs []table.Staged) ([]table.Staged, error) {
		cores := runtime.GOMAXPROCS(0)
		workers := max(1, min(cores, len(jobs), int(size.DefaultMemory()/(8*sorterBytes))))
		limits := job.Limits
		if l.remote == nil {
			limits.Workers = cores / workers
		}
		tasks := make([]work.Task, len(jobs))
		for i := range jobs {
			tasks[i] = FinishTask{jobs[i], limits}
		}
		results, err := l.run(ctx, job, "writing buckets", tasks, workers)
		return work.FilesOf(results), err
	})
}
