package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/size"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// choice is a decision and why it was made.
type choice[T any] struct {
	value  T
	reason string
}

// obstacles says why rows cannot be moved, and why columns cannot be replaced.
func (c *coordinator) obstacles() (rows, columns error) {
	j := c.job
	if rows = j.Snapshot.Traits().NoMove; rows == nil {
		rows = j.Snapshot.CheckWrite(j.Plan.AllColumns())
	}
	if columns = j.Snapshot.Traits().NoReplace; columns == nil {
		columns = j.Snapshot.CheckWrite(j.Plan.Changed)
	}
	return rows, columns
}

// checkWrites refuses, before any work, a plan that the table cannot take.
func (c *coordinator) checkWrites() error {
	j := c.job
	var written []int
	if j.Plan.Does(sql.Insert) {
		written = j.Plan.AllColumns()
	}
	if err := j.Snapshot.CheckWrite(written); err != nil || !j.Plan.Does(sql.Update) {
		return err
	}
	switch rows, columns := c.obstacles(); {
	case c.WriteMode == RowMode:
		return rows
	case c.WriteMode == ColumnsMode || rows != nil:
		return columns
	}
	return nil
}

// chooseMode settles how the attempt's updates are written.
func (c *coordinator) chooseMode(ctx context.Context, a *attempt) (choice[WriteMode], error) {
	p := c.job.Plan
	if len(a.updates) == 0 {
		return choice[WriteMode]{RowMode, "no row is updated"}, nil
	}
	untouched := slices.DeleteFunc(c.job.Plan.AllColumns(), func(column int) bool {
		return slices.Contains(p.Changed, column) || slices.Contains(p.KeyColumns(), column)
	})
	switch rows, columns := c.obstacles(); {
	case rows != nil:
		return choice[WriteMode]{ColumnsMode, "rows cannot be moved: " + rows.Error()}, nil
	case len(p.Changed) == 0:
		return choice[WriteMode]{RowMode, "no column gets a new value, so there is none to replace"}, nil
	case c.WriteMode != AutoMode:
		return choice[WriteMode]{c.WriteMode, "--write-mode asks for it"}, nil
	case columns != nil:
		return choice[WriteMode]{RowMode, "columns cannot be replaced: " + columns.Error()}, nil
	case len(untouched) == 0:
		return choice[WriteMode]{RowMode, "the updates assign every column"}, nil
	}
	moving, replacing, err := c.estimateCosts(ctx, a)
	mode := choice[WriteMode]{RowMode, fmt.Sprintf("moving the rows would read and write about %s, and replacing the columns %s", size.Format(moving), size.Format(replacing))}
	if replacing < moving {
		mode.value = ColumnsMode
	}
	return mode, err
}

// estimateCosts returns the bytes that each mode would read and write, judging
// by the stored columns of a few of the touched fragments.
func (c *coordinator) estimateCosts(ctx context.Context, a *attempt) (moving, replacing int64, err error) {
	const samples = 4
	j, patches := c.job, a.columnsTasks(a.updates)
	var touchedRows, sampledRows, changedBytes, otherBytes float64
	for i, patch := range patches {
		if touchedRows += float64(patch.FragmentRows); i%(1+len(patches)/samples) != 0 {
			continue
		}
		changed, other, err := j.storedBytes(ctx, patch.Fragment)
		if err != nil {
			return 0, 0, err
		}
		sampledRows, changedBytes, otherBytes = sampledRows+float64(patch.FragmentRows), changedBytes+float64(changed), otherBytes+float64(other)
	}
	changed, other, updated := changedBytes/sampledRows, otherBytes/sampledRows, float64(a.counts.Updated)
	return int64(updated * (changed + 2*other)), int64((2*touchedRows - updated) * changed), nil
}

func (j *Job) storedBytes(ctx context.Context, fragment uint64) (changed, other int64, err error) {
	reader, err := j.Snapshot.Open(ctx, fragment)
	if err != nil {
		return 0, 0, err
	}
	defer reader.Close()
	for c := range j.Plan.Target {
		n, err := reader.Bytes(c)
		if err != nil {
			return 0, 0, err
		}
		if slices.Contains(j.Plan.Changed, c) {
			changed += n
		} else {
			other += n
		}
	}
	return changed, other, nil
}

// dryRun is a snapshot whose writers discard what they are given.
type dryRun struct{ table.Snapshot }

func (dryRun) DeleteRows(context.Context, uint64, *roaring.Bitmap) (table.Staged, error) {
	return nil, nil
}

func (dryRun) NewRows(context.Context, table.Limits) (table.Writer, error) { return discarder{}, nil }

func (dryRun) ReplaceColumns(context.Context, uint64, []int, *roaring.Bitmap, table.Limits) (table.Writer, error) {
	return discarder{}, nil
}

func (dryRun) Discard(context.Context, []table.Staged) {}

type discarder struct{}

func (discarder) Write([]arrow.Array, []uint64) error { return nil }
func (discarder) Close() (table.Staged, error)        { return nil, nil }
func (discarder) Abort()                              {}
