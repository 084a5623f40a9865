package load

import (
	"context"
	"runtime"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/table"
)

// writerBytes is the memory of one writer of a sorted table.
const writerBytes = 32 << 20

// finish returns the cutter's work as a draft on a snapshot takes it (see table.Sorter).
func (c *Cutter) finish(ctx context.Context, head table.Snapshot) ([]table.Staged, error) {
	return c.finisher.Finish(head, c.Staged, func(jobs []table.Staged) ([]table.Staged, error) {
		cores := runtime.GOMAXPROCS(0)
		workers := max(1, min(cores, len(jobs), int(size.DefaultMemory()/(8*writerBytes))))
		with := table.Finishing{Scratch: c.Scratch, Limits: table.Limits{Workers: cores / workers, Bytes: writerBytes}, MaxRows: c.MaxRows}
		results := make([]table.Staged, len(jobs))
		err := pool.Run(ctx, workers, len(jobs), func(ctx context.Context, _, i int) (err error) {
			results[i], err = table.SorterOf(head).Finish(ctx, jobs[i], with)
			return err
		})
		c.Written.Add(head.StagedFiles(results)...)
		return results, err
	})
}

func (c *Cutter) newRows(ctx context.Context) (table.Writer, error) {
	if sorter := table.SorterOf(c.Snapshot); sorter != nil {
		return sorter.SortRows(ctx, c.Scratch, table.Limits{Bytes: writerBytes})
	}
	return c.Snapshot.NewRows(ctx, table.Limits{}, c.Omitted...)
}
