package index

import (
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

func init() { cluster.Register(jobDescription{}, taskResult{}, SegmentError{}) }

// Task is a part of upkeep that reads rows or entries. It is plain data, as its result is, and
// its type must be passed to RegisterTask.
type Task[R any] interface {
	// Run may run twice. It writes under fresh names, and notes those in the table in b.Written.
	Run(ctx context.Context, b *Builder) (R, error)
}

// anyTask is a Task of any result.
type anyTask interface {
	run(ctx context.Context, b *Builder) (any, error)
}

// boxedTask makes an anyTask of a Task.
type boxedTask[R any] struct{ Task Task[R] }

func (t boxedTask[R]) run(ctx context.Context, b *Builder) (any, error) { return t.Task.Run(ctx, b) }

// RegisterTask lets a kind of task, and its result, be sent between processes.
func RegisterTask[R any](task Task[R]) {
	var result R
	cluster.Register(task, boxedTask[R]{}, result)
}

// RunTasks runs a round of tasks on b.Head. On this machine it runs so many at a time as cores says,
// and they report their own progress. On a cluster it reports the finished tasks as a stage.
//
// Even with an error it returns a result for each task, which is nil unless the task has succeeded.
func RunTasks[R any](ctx context.Context, b *Builder, stage string, cores int, tasks []Task[R]) ([]*R, error) {
	if len(tasks) == 0 {
		return nil, nil
	}
	boxed := make([]work.Task, len(tasks))
	for i, task := range tasks {
		boxed[i] = boxedTask[R]{task}
	}
	var runner work.Runner = work.Goroutines(cores)
	var job work.Job = localJob{b}
	finished := func() {}
	if remote := table.RemoteOf(b.Resources); remote != nil {
		runner = remote.Runner
		job = remoteJob{localJob{b}, cluster.NewID()}
		advance := b.Counter(stage, int64(len(tasks)))
		advance(0)
		finished = func() { advance(1) }
	}
	done, err := runner.Run(ctx, job, boxed, finished)
	results := make([]*R, len(tasks))
	for i, each := range done {
		result, _ := each.(taskResult) // there is none of a task that has not run
		b.Written.Add(result.Written...)
		if value, succeeded := result.Value.(R); succeeded {
			results[i] = &value
		}
	}
	return results, err
}

// runTask is RunTasks for a single task.
func runTask[R any](ctx context.Context, b *Builder, stage string, task Task[R]) (*R, error) {
	results, err := RunTasks(ctx, b, stage, 1, []Task[R]{task})
	return results[0], err
}

// taskResult is the work.Result of every Task.
type taskResult struct {
	Value any
	// Written names the files that a worker has put in the table.
	Written []string
}

// Files implements work.Result.
func (r taskResult) Files() (staged []work.Staged) {
	for _, name := range r.Written {
		staged = append(staged, work.Staged(name))
	}
	return staged
}

// localJob runs tasks with the operation's own Builder.
type localJob struct{ builder *Builder }

func (j localJob) Run(ctx context.Context, task work.Task, _ func()) (work.Result, error) {
	value, err := task.(anyTask).run(ctx, j.builder)
	if err != nil {
		return nil, err
	}
	return taskResult{Value: value}, nil
}

// remoteJob is one round as the coordinator of a cluster holds it.
type remoteJob struct {
	localJob
	id string
}

var _ cluster.Job = remoteJob{}

func (j remoteJob) Revision() string { return j.id }

func (j remoteJob) Describe() (cluster.Description, error) {
	b := j.builder
	return jobDescription{Version: cluster.VersionOf(b.Head), Memory: b.Memory, TempDir: b.TempDir, Moves: b.moves}, nil
}

// jobDescription is what a worker needs to make a Builder like the coordinator's.
type jobDescription struct {
	Version cluster.Version
	Memory  int64
	TempDir string
	Moves   map[uint64]Move
}

// Rebuild implements cluster.Description.
func (d jobDescription) Rebuild(ctx context.Context, p cluster.Process) (cluster.Rebuilt, error) {
	head, err := p.Snapshot(ctx, d.Version)
	if errors.Is(err, fault.ErrConflict) {
		// A cleanup has removed the version. As damage, that has the commit start again from a newer one.
		return nil, fault.Damaged("%s", err.Error())
	}
	if err != nil {
		return nil, err
	}
	return workerJob{d, head.(*dataset.Snapshot), p.Folder}, nil
}

// workerJob runs tasks in a worker of a cluster.
type workerJob struct {
	jobDescription
	head    *dataset.Snapshot
	scratch store.Store
}

func (j workerJob) Run(ctx context.Context, task work.Task, _ func()) (work.Result, error) {
	b := &Builder{
		Resources: table.Resources{Memory: j.Memory, TempDir: j.TempDir},
		Head:      j.head, Written: &table.Pending{}, moves: j.Moves, scratch: j.scratch,
	}
	value, err := runGuarded(ctx, task.(anyTask), b)
	return taskResult{Value: value, Written: b.Written.Take(nil)}, err
}

// runGuarded turns a panic into an error, so that the task's files are still reported.
func runGuarded(ctx context.Context, task anyTask, b *Builder) (_ any, err error) {
	defer fault.Recover(&err)
	return task.run(ctx, b)
}

func (workerJob) StagedFiles(staged []table.Staged) (names []string) {
	for _, name := range staged {
		names = append(names, string(name))
	}
	return names
}

func (workerJob) Close() error { return nil }
