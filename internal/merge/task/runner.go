package task

import (
	"context"
	"sync"

	"github.com/lakegraft/graft/internal/base/pool"
)

// Runner runs the tasks of one round.
type Runner interface {
	// Run returns one result for each task, even with an error, so that the
	// files of those that finished can be removed. It calls finished after each
	// task, never from two goroutines at once.
	Run(ctx context.Context, job *Job, tasks []Task, finished func()) ([]Result, error)
}

// Goroutines runs this many tasks at a time in this process.
type Goroutines int

// Run implements Runner.
func (workers Goroutines) Run(ctx context.Context, job *Job, tasks []Task, finished func()) ([]Result, error) {
	results := make([]Result, len(tasks))
	var mu sync.Mutex
	return results, pool.Run(ctx, int(workers), len(tasks), func(ctx context.Context, _, i int) (err error) {
		results[i], err = tasks[i].Run(ctx, job)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			finished()
		}
		return err
	})
}
