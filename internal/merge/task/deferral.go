package task

import (
	"context"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/merge/plan"
)

// Deferral says whether the columns that only written values need wait in the source, in place of
// going through the exchange. The zero value stores them.
type Deferral struct {
	// Skips has the read step leave them unread. Their size is then unknown, so they cannot be routed.
	Skips bool
	// Checks has the read step read them all the same, so that it meets their errors and learns their size.
	Checks bool
	// With Checks, a block leaves them in the source if its split has from Least to Most bytes of them
	// up to that block. A smaller split is not worth opening again, and one that must be read from its
	// start would be read too often.
	Least, Most int64
}

// Apply adapts a plan that is not in use yet.
func (d Deferral) Apply(p *plan.Plan) {
	if d.Skips || d.Checks {
		p.DeferColumns(d.Checks)
	}
}

// putDeferred adds the deferred columns that were read to a block's size, and stores them
// unless they wait in the source. It adds their bytes to those of the split so far.
func (j *Job) putDeferred(ctx context.Context, b *Block, rows *plan.SourceRows, ofSplit *int64) (err error) {
	arrays := rows.Arrays[len(j.Plan.Tested)+len(j.Plan.Carried):]
	if len(arrays) == 0 {
		return nil
	}
	var bytes int64
	for _, a := range arrays {
		bytes += column.Size(a)
	}
	b.RowBytes += bytes / int64(b.Rows)
	*ofSplit += bytes
	if *ofSplit < j.Deferral.Least || *ofSplit > j.Deferral.Most {
		b.Deferred, err = j.Exchange.Put(ctx, arrays)
	}
	return err
}

// waitsInSource says whether a block has columns that must be read from the source.
func (j *Job) waitsInSource(block int) bool {
	return len(j.Plan.Deferred) > 0 && j.Blocks[block].Deferred.Rows == 0
}
