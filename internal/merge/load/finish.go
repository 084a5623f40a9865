package load

import (
	"context"
	"runtime"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// writerBytes is the memory of one writer of a sorted table.
const writerBytes = 32 << 20

// newRows is the fragments of one load.
type newRows struct {
	table.Cutter
	snapshot table.Snapshot
	omitted  []int // as in table.NewRows
	// scratch takes the rows of a table that sorts them.
	scratch  exchange.Exchange
	written  *table.Pending
	finisher table.Finisher
}

// finish returns the work as a draft on a snapshot takes it (see table.Sorter).
func (n *newRows) finish(ctx context.Context, head table.Snapshot) ([]table.Staged, error) {
	return n.finisher.Finish(head, n.Staged, func(jobs []table.Staged) ([]table.Staged, error) {
		cores := runtime.GOMAXPROCS(0)
		workers := max(1, min(cores, len(jobs), int(size.DefaultMemory()/(8*writerBytes))))
		with := table.Finishing{Scratch: n.scratch, Limits: table.Limits{Workers: cores / workers, Bytes: writerBytes}, MaxRows: n.MaxRows}
		results := make([]table.Staged, len(jobs))
		err := pool.Run(ctx, workers, len(jobs), func(ctx context.Context, _, i int) (err error) {
			results[i], err = table.SorterOf(head).Finish(ctx, jobs[i], with)
			return err
		})
		n.written.Add(head.StagedFiles(results)...)
		return results, err
	})
}

func (n *newRows) start(ctx context.Context) (table.Writer, error) {
	if sorter := table.SorterOf(n.snapshot); sorter != nil {
		return sorter.SortRows(ctx, n.scratch, table.Limits{Bytes: writerBytes})
	}
	return n.snapshot.NewRows(ctx, table.Limits{}, n.omitted...)
}
