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

type idleKey struct{}

// Run starts the tasks from 0 to n in order, until one fails or ctx ends, and
// waits for them. No two that work at once have the same worker number, so a task
// may use what the last one of its worker left. A panic becomes an error.
func Run(ctx context.Context, workers, n int, task func(ctx context.Context, worker, i int) error) error {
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
			ctx := context.WithValue(running, idleKey{}, func() {
				if !relieved {
					waiting <- struct{}{}
					relieved = true
					start(worker)
				}
			})
			for err == nil && !relieved && running.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= n {
					break
				}
				err = task(ctx, worker, i)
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

// Idle, on a task's own goroutine, says that all it has left to do is to wait for
// storage, so that another task can have its worker.
func Idle(ctx context.Context) {
	if relieve, ok := ctx.Value(idleKey{}).(func()); ok {
		relieve()
	}
}
