package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Patcher copies some columns of a fragment to a writer from Snapshot.ReplaceColumns,
// with new values in some of the rows.
type Patcher struct {
	old     Reader
	out     Writer
	columns []int
	pace    column.Pace
	next    int64    // the first row not yet written
	rows    []uint32 // those of a batch that change
}

// NewPatcher starts at the first row, and copies at most batchRows at a time. The columns
// should be those of AllByReference.
func NewPatcher(old Reader, out Writer, columns []int, batchRows int) *Patcher {
	return &Patcher{old: old, out: out, columns: columns, pace: column.NewPace(batchRows)}
}

// CopyUpTo writes the rows before end that are not yet written. values has an array for
// each column, whose row i belongs at offsets[i]. The offsets ascend.
func (p *Patcher) CopyUpTo(ctx context.Context, end int64, offsets []uint32, values []arrow.Array) error {
	for used := 0; p.next < end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(int64(p.pace.Rows), end-p.next)
		p.rows = slices.Grow(p.rows[:0], min(int(n), len(offsets)-used))
		for _, offset := range offsets[used:] {
			if int64(offset) >= p.next+n {
				break
			}
			p.rows = append(p.rows, offset-uint32(p.next))
		}
		arrays, err := p.batch(int(n), values, used)
		if p.pace.Again(err, int(n)) {
			continue
		}
		if err == nil {
			err = p.out.Write(arrays, nil)
		}
		if err != nil {
			return err
		}
		p.next += n
		used += len(p.rows)
	}
	return nil
}

// batch returns the next n rows, in which p.rows hold the values from first on.
func (p *Patcher) batch(n int, values []arrow.Array, first int) (arrays []arrow.Array, err error) {
	arrays = make([]arrow.Array, len(p.columns))
	var budget column.Budget
	for i, c := range p.columns {
		arrays[i], err = p.old.Read(c, p.next, n)
		if err == nil {
			err = budget.Spend(arrays[i])
		}
		if err == nil && len(p.rows) > 0 {
			arrays[i], err = column.Patch(arrays[i], p.rows, array.NewSlice(values[i], int64(first), int64(first+len(p.rows))))
		}
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
