package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// partitionMover takes the rows that a ColumnsTask cannot update in place, because they
// change their partition. It writes them to new fragments, and deletes them from the old.
type partitionMover struct {
	job       *Job
	rows      table.Cutter
	deletions []table.Staged
	// leaving has the offsets of the rows that have left the current fragment.
	leaving *roaring.Bitmap
}

func (j *Job) newPartitionMover(limits table.Limits, maxRows int) *partitionMover {
	limits.Bytes /= 2
	start := func(ctx context.Context) (table.Writer, error) { return j.destination().NewRows(ctx, limits) }
	return &partitionMover{job: j, rows: table.Cutter{Start: start, MaxRows: maxRows}, leaving: roaring.New()}
}

// moveOut takes the movers out of a frame, whose rows get values in the plan's changed
// columns. It returns the offsets and values of the other rows.
func (m *partitionMover) moveOut(ctx context.Context, f *frame, values []arrow.Array) (offsets []uint32, _ []arrow.Array, _ error) {
	moves, err := m.findMoves(f, values)
	if err != nil || !slices.Contains(moves, true) {
		return f.tableOffsets(), values, err
	}
	var staying, moving []uint32
	for row, offset := range f.tableOffsets() {
		if moves[row] {
			moving = append(moving, uint32(row))
		} else {
			staying = append(staying, uint32(row))
			offsets = append(offsets, offset)
		}
	}
	// A frame that is too large is tried again, so nothing is written before all is read.
	movers := f.subset(moving)
	whole, err := m.wholeRows(movers, values, moving)
	if err == nil {
		values, err = column.TakeAll(values, staying)
	}
	if err != nil {
		return nil, nil, err
	}
	m.leaving.AddMany(movers.tableOffsets())
	return offsets, values, m.rows.Write(ctx, whole)
}

// findMoves marks the rows whose partition changes, and refuses them if the table cannot
// delete. It returns nil if it is plain that there are none.
func (m *partitionMover) findMoves(f *frame, values []arrow.Array) (moves []bool, _ error) {
	j := m.job
	traits := j.Snapshot.Traits()
	for _, c := range traits.Partition {
		i := slices.Index(j.Plan.Changed, c)
		if i < 0 {
			continue
		}
		old, err := f.Column(expr.Ref{Side: expr.Target, Index: c})
		if err != nil {
			return nil, err
		}
		if column.Identical(old, values[i]) {
			continue
		}
		if moves == nil {
			moves = make([]bool, f.Len())
		}
		column.MarkDifferent(old, values[i], moves)
		if row := slices.Index(moves, true); row >= 0 && traits.NoDelete != nil {
			return nil, f.blame(&expr.RowError{Row: row, Err: fault.Input("column %q: an update from %s to %s would move the row to another partition, and %v",
				j.Plan.Target[c].Name, cast.Text(old, row), cast.Text(values[i], row), traits.NoDelete)})
		}
	}
	return moves, nil
}

// wholeRows returns all columns of the movers, which are some rows of values.
func (m *partitionMover) wholeRows(movers *frame, values []arrow.Array, rows []uint32) (whole []arrow.Array, err error) {
	p := m.job.Plan
	if err := m.job.Snapshot.CheckWrite(p.AllColumns()); err != nil {
		return nil, fault.Wrap("a row that changes its partition is written anew", err)
	}
	whole = make([]arrow.Array, len(p.Target))
	for c := 0; c < len(whole) && err == nil; c++ {
		if i := slices.Index(p.Changed, c); i >= 0 {
			whole[c], err = column.Take(values[i], rows)
		} else {
			whole[c], err = movers.Column(expr.Ref{Side: expr.Target, Index: table.ByReference(p.Target, c)})
		}
	}
	return whole, err
}

// deleteFrom deletes the rows that have left the current fragment.
func (m *partitionMover) deleteFrom(ctx context.Context, fragment uint64) error {
	if m.leaving.IsEmpty() {
		return nil
	}
	staged, err := m.job.destination().DeleteRows(ctx, fragment, m.leaving)
	if err != nil {
		return err
	}
	m.deletions = append(m.deletions, staged)
	m.leaving = roaring.New()
	return nil
}
