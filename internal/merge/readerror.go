package merge

import (
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/task"
)

// firstReadError returns the error that reading the splits one by one would have given. The
// task that fails first in time stops the others, so those before it have to run again.
func (c *coordinator) firstReadError(ctx context.Context, results []task.Result, err error) error {
	for errors.Is(err, fault.ErrInput) {
		failure, ok := errors.AsType[*task.ReadError](err)
		if !ok {
			break
		}
		var earlier []task.Task
		for split, r := range results[:failure.Split] {
			if !r.Read {
				earlier = append(earlier, &task.ReadTask{Split: split})
			}
		}
		again, earlierErr := c.run(ctx, c.job, "reading the source", earlier)
		if earlierErr == nil || errors.Is(earlierErr, feed.ErrConsumed) {
			break
		}
		for i, r := range again {
			results[earlier[i].(*task.ReadTask).Split] = r
		}
		err = earlierErr
	}
	return err
}
