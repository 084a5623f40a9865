package task

import (
	"context"

	"github.com/lakegraft/graft/internal/table"
)

// FinishTask runs one job of a table.Sorter.
type FinishTask struct {
	Job     table.Staged
	Limits  table.Limits
	MaxRows int
}

// Run implements Task.
func (t *FinishTask) Run(ctx context.Context, j *Job) (Result, error) {
	with := table.Finishing{Scratch: j.Exchange, Limits: t.Limits, MaxRows: t.MaxRows, DryRun: j.DryRun}
	staged, err := table.SorterOf(j.Snapshot).Finish(ctx, t.Job, with)
	if err != nil {
		return Result{}, err
	}
	return Result{Staged: []table.Staged{staged}}, nil
}

// newRows starts a writer of whole rows.
func (j *Job) newRows(ctx context.Context, limits table.Limits) (table.Writer, error) {
	if sorter := table.SorterOf(j.Snapshot); sorter != nil {
		return sorter.SortRows(ctx, j.Exchange, limits)
	}
	return j.destination().NewRows(ctx, limits, j.Plan.Omitted()...)
}
