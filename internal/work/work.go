// Package work is the seam between an operation that cuts its work into tasks, such as
// a merge, and what runs them: goroutines here, or processes through package cluster.
package work

import (
	"context"
	"sync"

	"github.com/lakegraft/graft/internal/base/pool"
)

// Task is plain data that only its kind of Job understands.
type Task any

// Job is what the tasks of one operation share within a process.
type Job interface {
	// Run runs a task, which may have run before, and so writes only under fresh
	// names. Even with an error, the result lists what it has staged. idle is as in
	// pool.RunIdling.
	Run(ctx context.Context, task Task, idle func()) (Result, error)
}

// Staged is a format's own serialised record of files that await a commit.
type Staged []byte

// Result is plain data that a task returns.
type Result interface {
	// Files lists what the task has staged in the table.
	Files() []Staged
}

// DetailedError is a task's error with fields that the coordinator needs. Other errors
// bring only their message and class from another process.
type DetailedError interface {
	error
	// WithCause returns a copy that wraps another error. With nil it is plain data.
	WithCause(cause error) DetailedError
}

// Runner runs one round of tasks.
type Runner interface {
	// Run returns one result for each task, or nil if there is none. It does so even
	// with an error, so that the files of those that finished can be removed. It calls
	// finished after each task, never from two goroutines at once.
	Run(ctx context.Context, job Job, tasks []Task, finished func()) ([]Result, error)
}

// Goroutines runs this many tasks at a time in this process.
type Goroutines int

// Run implements Runner.
func (workers Goroutines) Run(ctx context.Context, job Job, tasks []Task, finished func()) ([]Result, error) {
	results := make([]Result, len(tasks))
	var mu sync.Mutex
	return results, pool.RunIdling(ctx, int(workers), len(tasks), func(ctx context.Context, _, i int, idle func()) (err error) {
		results[i], err = job.Run(ctx, tasks[i], idle)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			finished()
		}
		return err
	})
}

// FilesOf lists what some tasks have staged.
func FilesOf(results []Result) (staged []Staged) {
	for _, r := range results {
		if r != nil {
			staged = append(staged, r.Files()...)
		}
	}
	return staged
}
