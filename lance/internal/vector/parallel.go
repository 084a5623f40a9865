package vector

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakegraft/graft/internal/fault"
)

func cores() int { return runtime.GOMAXPROCS(0) }

// spread runs the tasks from 0 to n on so many workers, which it numbers.
func spread(ctx context.Context, workers, n int, task func(worker, i int) error) error {
	var next atomic.Int64
	group, running := errgroup.WithContext(ctx)
	for worker := range min(workers, n) {
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			for i := int(next.Add(1) - 1); i < n && err == nil && running.Err() == nil; i = int(next.Add(1) - 1) {
				err = task(worker, i)
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
