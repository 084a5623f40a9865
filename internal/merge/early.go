package merge

import (
	"context"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// A plain upsert writes each source row that no duplicate displaces, whatever the table
// holds. So its new fragments are written early, beside the match and decide steps.
//
// Deciding still has the last word. If it lists any further row, because a key is in the
// table twice, the early fragments are given up and the write step does all its work.

// earlyWrite is the tasks that write those fragments.
type earlyWrite struct {
	tasks  []*task.RowsTask
	rows   int
	cancel context.CancelFunc
	// staged and err may be read once done is closed.
	done   chan struct{}
	staged []table.Staged
	err    error
}

// mayWriteEarly leaves out a cluster, which runs one round at a time.
func (c *coordinator) mayWriteEarly() bool {
	j := c.job
	return c.Workers > 1 && !c.Distributed && !c.DryRun && !j.Screen.Unsure() && len(j.Blocks) > 0 && j.Plan.IsPlainUpsert() && c.surelyInSourceOrder() &&
		(!dropsDuplicates(j) || j.Partitions == 1) // partitions find duplicates only as they are joined
}

func dropsDuplicates(j *task.Job) bool {
	return j.Plan.Duplicates != keys.Refuse && j.Plan.Duplicates != keys.All
}

// writeEarly starts the early write of an attempt, if it can have one.
func (c *coordinator) writeEarly(ctx context.Context, a *attempt) error {
	if !c.mayWriteEarly() {
		return nil
	}
	var duplicates matching
	if dropsDuplicates(c.job) {
		if err := c.findDuplicates(ctx, c.job, &duplicates); err != nil {
			return err
		}
		a.scratch = append(a.scratch, task.RefsOf([]task.PairList{{Segments: duplicates.dropped}})...)
	}
	// Progress reports one round at a time, and so not these.
	beside := *c
	beside.Progress = func(string, int, int) {}
	// With no match excluded, every row is listed as an insert.
	all := &attempt{matching: duplicates}
	err := beside.decideSource(ctx, all)
	a.scratch = append(a.scratch, all.scratch...)
	if err != nil {
		return err
	}
	fragments := c.rowsTasks(all, all.fromSource)
	tasks := beside.writerTasks(fragments, nil)

	ctx, cancel := context.WithCancel(ctx)
	early := &earlyWrite{tasks: fragments, rows: task.CountPairs(all.fromSource), cancel: cancel, done: make(chan struct{})}
	a.early = early
	go func() {
		defer close(early.done)
		defer fault.Recover(&early.err)
		var results []task.Result
		results, early.err = beside.run(ctx, beside.job, "writing", tasks)
		early.staged = stagedBy(results)
	}()
	return nil
}

// finishEarly waits for the early write, which counts as one more task after so many.
func (c *coordinator) finishEarly(a *attempt, tasks int) error {
	c.Progress("writing", tasks, tasks+1)
	early := a.early
	<-early.done
	early.cancel()
	a.early = nil
	a.wroteEarly = true
	c.noteStaged(a, early.staged)
	if early.err == nil {
		a.parts = partsOf(early.tasks, early.staged)
		c.Progress("writing", tasks+1, tasks+1)
	}
	return early.err
}

// abandonEarly stops an early write that has not been finished. Its files are noted as
// written but not staged, so the commit's driver discards them.
func (c *coordinator) abandonEarly(a *attempt) {
	if a.early == nil {
		return
	}
	a.early.cancel()
	<-a.early.done
	c.noteStaged(a, a.early.staged)
	a.early = nil
}
