package merge

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/task"
)

// locate words an error about source rows for the user.
func (c *coordinator) locate(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*task.SourceError](err); ok {
		where := c.where(failure.Position)
		if dropped := failure.Dropped; dropped != nil {
			where += fmt.Sprintf(" (for which %s is dropped)", c.job.Feed.Locate(dropped.Split, dropped.Row))
		}
		return fmt.Errorf("%s, %w", where, failure.Err)
	}
	if twice, ok := errors.AsType[*task.CardinalityError](err); ok {
		return fault.Input("%s and %s would both change the table row with the key %s; keep one with --duplicates first, last or max:COLUMN",
			c.where(twice.First), c.where(twice.Second), c.job.KeyText(ctx, twice.First))
	}
	return err
}

func (c *coordinator) duplicateError(ctx context.Context, r *task.DuplicateKey) error {
	return fault.Input("the key %s is in the source twice, at %s and %s; keep one with --duplicates first, last or max:COLUMN",
		c.job.KeyText(ctx, r.First), c.where(r.First), c.where(r.Second))
}

func (c *coordinator) where(position column.Pick) string {
	origin := c.job.Origin(position)
	return c.job.Feed.Locate(origin.Split, origin.Row)
}
