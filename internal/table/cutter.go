package table

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Cutter cuts a stream of rows into new fragments.
type Cutter struct {
	// Start begins a fragment.
	Start   func(context.Context) (Writer, error)
	MaxRows int
	Rows    int64
	// Staged has the fragments that have ended, also after an error.
	Staged []Staged

	writer Writer
}

// Write adds rows with all of the table's columns.
func (c *Cutter) Write(ctx context.Context, arrays []arrow.Array) (err error) {
	limit := int64(cmp.Or(c.MaxRows, DefaultFragmentRows))
	for from, end := int64(0), int64(arrays[0].Len()); from < end; {
		if c.writer == nil {
			c.writer, err = c.Start(ctx)
			if err != nil {
				return err
			}
		}
		to := min(end, from+limit-c.Rows%limit)
		if err := c.writer.Write(column.SliceAll(arrays, int(from), int(to)), nil); err != nil {
			return err
		}
		c.Rows += to - from
		from = to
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

// IsWriting says whether a fragment has been begun and not ended.
func (c *Cutter) IsWriting() bool { return c.writer != nil }
