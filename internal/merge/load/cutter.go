package load

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Cutter cuts a stream of rows into new fragments.
type Cutter struct {
	Snapshot table.Snapshot
	MaxRows  int
	Omitted  []int // as in table.NewRows
	// Written gets the files of each fragment as it ends.
	Written *table.Pending
	Rows    int64
	Staged  []table.Staged
	// Scratch takes the rows of a table that sorts them.
	Scratch exchange.Exchange

	writer   table.Writer
	finisher table.Finisher
}

// Write adds rows with all of the table's columns.
func (c *Cutter) Write(ctx context.Context, arrays []arrow.Array) (err error) {
	limit := int64(cmp.Or(c.MaxRows, table.DefaultFragmentRows))
	for from, end := int64(0), int64(arrays[0].Len()); from < end; {
		if c.writer == nil {
			c.writer, err = c.newRows(ctx)
			if err != nil {
				return err
			}
		}
		to := min(end, from+limit-c.Rows%limit)
		if err := c.writer.Write(column.SliceAll(arrays, int(from), int(to)), nil); err != nil {
			return err
		}
		c.Rows, from = c.Rows+to-from, to
		if c.Rows%limit == 0 {
			if err := c.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush ends the current fragment.
func (c *Cutter) Flush() error {
	if c.writer == nil {
		return nil
	}
	staged, err := c.writer.Close()
	if err == nil {
		c.Written.Add(c.Snapshot.StagedFiles([]table.Staged{staged})...)
		c.Staged = append(c.Staged, staged)
		c.writer = nil
	}
	return err
}

// Abort gives up a fragment that has not been flushed.
func (c *Cutter) Abort() {
	if c.writer != nil {
		c.writer.Abort()
	}
}
