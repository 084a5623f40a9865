package merge

import (
	"context"
	"slices"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/prefetch"
)

// On an object store, the coordinator starts some requests a step before they are needed.

// prefetchFooters opens the files of the keys while the source is read. It leaves a table
// of many fragments alone, since an index or their bounds may rule most of them out.
func (c *coordinator) prefetchFooters(ctx context.Context) {
	if c.awaitFooters != nil { // the source is being read again
		c.awaitFooters()
	}
	fragments := c.job.Snapshot.Fragments()
	if !c.Distributed && len(fragments) <= store.Requests() {
		c.awaitFooters = prefetch.Footers(ctx, c.job.Snapshot, fragments, c.job.KeyInputs())
	}
}

// likelyColumns lists the table columns that are worth fetching with the keys: those that
// deciding tests, and those that a merge of a few columns will replace. That pays only if
// the table is small enough for the cache to keep them until then.
func (c *coordinator) likelyColumns(j *task.Job) []int {
	const bytesPerRow = 32
	if c.Distributed || j != c.job || table.LiveRows(j.Snapshot.Fragments())*bytesPerRow > c.storeLimits.ReadBytes/2 {
		return nil
	}
	likely := j.TestedColumns()
	mustReplace := j.Snapshot.Traits().NoMove != nil
	if j.Plan.Does(sql.Update) && c.WriteMode != RowMode && (mustReplace || !j.Plan.UpdatesNeedOnlySource()) {
		likely = append(likely, j.Plan.Changed...)
	}
	slices.Sort(likely)
	keys := j.KeyInputs()
	return slices.DeleteFunc(slices.Compact(likely), func(column int) bool { return slices.Contains(keys, column) })
}

// announce stores the notice of the attempt's commit beside its first writes.
func (c *coordinator) announce(ctx context.Context) (wait func()) {
	var announcing sync.WaitGroup
	announcer, ok := c.job.Snapshot.(table.Announcer)
	if ok && !c.DryRun {
		announcing.Go(func() {
			var ignored error // a commit can do without a notice
			defer fault.Recover(&ignored)
			c.notice = announcer.Announce(ctx, c.written)
		})
	}
	return announcing.Wait
}
