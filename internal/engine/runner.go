package engine

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakegraft/graft/internal/fault"
)

// Runner runs the tasks of one stage.
type Runner interface {
	// Run returns one result for each task, even with an error, so that the
	// files of those that finished can be removed. It calls finished after each
	// task, never from two goroutines at once.
	Run(ctx context.Context, job *Job, tasks []Task, finished func()) ([]Result, error)
}

// Goroutines runs this many tasks at a time in this process.
type Goroutines int

// waitingTasks is how many tasks may wait for storage beside those that work.
const waitingTasks = 16

type idleKey struct{}

// idle tells the runner that all a task has left to do is to wait for storage,
// so that another can have its worker.
func idle(ctx context.Context) {
	if release, ok := ctx.Value(idleKey{}).(func()); ok {
		release()
	}
}

// Run implements Runner.
func (workers Goroutines) Run(ctx context.Context, job *Job, tasks []Task, finished func()) ([]Result, error) {
	results, working := make([]Result, len(tasks)), make(chan struct{}, workers)
	group, stageCtx := errgroup.WithContext(ctx)
	group.SetLimit(int(workers) + waitingTasks)
	var mu sync.Mutex
	for i, task := range tasks {
		if working <- struct{}{}; stageCtx.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			release := sync.OnceFunc(func() { <-working })
			defer release()
			if results[i], err = task.Run(context.WithValue(stageCtx, idleKey{}, release), job); err == nil {
				mu.Lock()
				defer mu.Unlock()
				finished()
			}
			return err
		})
	}
	return results, cmp.Or(group.Wait(), ctx.Err())
}
