// Package pool runs tasks on this machine's cores: those of a merge, and those
// of indexes and compactions.
package pool

import (
	"cmp"
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakegraft/graft/internal/base/fault"
)

// MostWaiting is how many tasks may wait for storage beside those that work.
const MostWaiting = 16

// Run starts the tasks from 0 to n in order, until one fails or ctx ends, and
// waits for them. No two that work at once have the same worker number, so a task
// may use what the last one of its worker left. A panic becomes an error.
func Run(ctx context.Context, workers, n int, task func(ctx context.Context, worker, i int) error) error {
	return RunIdling(ctx, workers, n, func(ctx context.Context, worker, i int, _ func()) error { return task(ctx, worker, i) })
}

// RunIdling is Run for tasks that end by waiting for storage. A task calls idle, on its
// own goroutine, once that is all it has left to do, and another task gets its worker.
func RunIdling(ctx context.Context, workers, n int, task func(ctx context.Context, worker, i int, idle func()) error) error {
	var next atomic.Int64
	var start func(worker int)
	group, running := errgroup.WithContext(ctx)
	waiting := make(chan struct{}, MostWaiting)
	start = func(worker int) {
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			relieved := false
			defer func() {
				if relieved {
					<-waiting
				}
			}()
			idle := func() {
				if !relieved {
					waiting <- struct{}{}
					relieved = true
					start(worker)
				}
			}
			for err == nil && !relieved && running.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= n {
					break
				}
				err = task(running, worker, i, idle)
			}
			return err
		})
	}
	for worker := range min(max(workers, 1), n) {
		start(worker)
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// Each is Run with a task for each item.
func Each[T any](ctx context.Context, workers int, items []T, task func(context.Context, T) error) error {
	return Run(ctx, workers, len(items), func(ctx context.Context, _, i int) error { return task(ctx, items[i]) })
}
