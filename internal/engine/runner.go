package engine

import (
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

// waitingTasks is how many tasks that mostly wait for storage may run at a
// time, beside the others.
const waitingTasks = 16

// Run implements Runner.
func (workers Goroutines) Run(ctx context.Context, job *Job, tasks []Task, finished func()) ([]Result, error) {
	results := make([]Result, len(tasks))
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	serve := func(goroutines int, queue chan int) {
		close(queue)
		for range min(goroutines, len(queue)) {
			group.Go(func() (err error) {
				defer fault.Recover(&err)
				for i := range queue {
					if err := ctx.Err(); err != nil {
						return err
					}
					if results[i], err = tasks[i].Run(ctx, job); err != nil {
						return err
					}
					mu.Lock()
					finished()
					mu.Unlock()
				}
				return nil
			})
		}
	}
	working, waiting := make(chan int, len(tasks)), make(chan int, len(tasks))
	for i, task := range tasks {
		if _, ok := task.(*deleteTask); ok {
			waiting <- i
		} else {
			working <- i
		}
	}
	serve(waitingTasks, waiting)
	serve(int(workers), working)
	return results, group.Wait()
}
