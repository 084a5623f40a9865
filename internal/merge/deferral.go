package merge

import (
	"math"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/task"
)

// leastDeferredBytes are cheaper to pass through the exchange than their split is to open again.
const leastDeferredBytes = 256 << 10

// chooseDeferral says whether the columns that only writing needs wait in the source. On a
// cluster that is worth decoding them twice, since the exchange is as far away as the source,
// and would be both written and read.
func (c *coordinator) chooseDeferral() task.Deferral {
	j := c.job
	switch {
	case c.maySkip():
		return task.Deferral{Skips: true}
	case !c.Repeatable || !c.planMayDefer():
		return task.Deferral{}
	}
	d := task.Deferral{Checks: true, Least: leastDeferredBytes, Most: math.MaxInt64}
	if c.AlwaysDefer {
		d.Least = 0
	}
	if feed.RereadingOf(j.Feed) == feed.NoRereading {
		d.Most = j.TaskBytes / 2
	}
	return d
}

func (c *coordinator) planMayDefer() bool {
	return len(c.job.Plan.Gaps) == 0 && c.job.Plan.Returning == nil
}

// maySkip says whether those columns can be read just once, in source order, as they are written.
func (c *coordinator) maySkip() bool {
	rereading := feed.RereadingOf(c.job.Feed)
	if rereading == feed.NoRereading || !c.planMayDefer() || !c.surelyInSourceOrder() {
		return false
	}
	// Two fragments that share a block both read it, so they must be larger than blocks.
	return c.AlwaysDefer || rereading == feed.FastRereading && c.MaxRowsPerFile >= 4*c.BatchRows
}

// needsSkipped says whether the table has changed so that writing needs the skipped columns in its own order.
func (c *coordinator) needsSkipped() bool { return c.job.Deferral.Skips && !c.maySkip() }
