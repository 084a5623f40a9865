package task

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
)

// destination returns the snapshot to which tasks write. A sorted one writes no file
// before its FinishTasks, which a dry run needs for their checks.
func (j *Job) destination() table.Snapshot {
	if j.DryRun && !j.Snapshot.Traits().Sorted {
		return dryRun{j.Snapshot}
	}
	return j.Snapshot
}

// dryRun is a snapshot whose writers discard what they are given.
type dryRun struct{ table.Snapshot }

func (dryRun) DeleteRows(context.Context, uint64, *roaring.Bitmap) (table.Staged, error) {
	return nil, nil
}

func (dryRun) NewRows(context.Context, table.Limits, ...int) (table.Writer, error) {
	return discarder{}, nil
}

func (dryRun) ReplaceColumns(context.Context, uint64, []int, *roaring.Bitmap, table.Limits) (table.Writer, error) {
	return discarder{}, nil
}

type discarder struct{}

func (discarder) Write([]arrow.Array, []uint64) error { return nil }
func (discarder) Close() (table.Staged, error)        { return nil, nil }
func (discarder) Abort()                              {}
