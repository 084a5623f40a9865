package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// write stages all that the attempt has decided, and has not staged yet.
func (c *coordinator) write(ctx context.Context, a *attempt) error {
	rows := a.fromSource
	if a.mode.value == RowMode && !a.sourceOrder {
		rows = slices.Concat(a.Updates, rows)
	}
	rows, err := c.missingRows(ctx, a, rows)
	if err != nil {
		return err
	}
	if a.early != nil && a.early.rows == task.CountPairs(rows) {
		rows = nil
	} else {
		c.abandonEarly(a)
	}
	tasks, err := c.writeTasks(ctx, a, rows)
	if err != nil {
		return err
	}
	if len(tasks) > 0 || a.early != nil {
		defer c.announce(ctx)()
	}
	results, err := c.run(ctx, c.job, "writing", tasks)
	c.noteStaged(a, stagedBy(results))
	if err != nil {
		return err
	}
	unrouted := c.rowsTasks(a, rows)
	a.parts = append(a.parts, partsOf(unrouted, stagedBy(results[:len(unrouted)]))...)
	for i, t := range tasks {
		switch t := t.(type) {
		case *task.ColumnsTask:
			a.patches[a.unitOf(t.Updates)] = results[i].Staged
		case *task.RewriteTask:
			a.deletions[a.unitOf(t.Deletes)] = results[i].Staged
		case *task.DeleteTask:
			a.deletions[a.unitOf(t.Deletes)] = results[i].Staged
		}
	}
	if a.early == nil {
		return nil
	}
	return c.finishEarly(a, len(tasks))
}

// writeTasks returns the tasks that write some rows, and then those of the units whose
// columns or deletions are not staged.
func (c *coordinator) writeTasks(ctx context.Context, a *attempt, rows []task.PairList) ([]task.Task, error) {
	j := c.job
	deleted := a.Deletes
	var patched []task.PairList
	if a.mode.value == RowMode {
		deleted = slices.Concat(deleted, a.Updates)
		slices.SortStableFunc(deleted, compareZones)
	} else {
		patched = a.unstaged(a.Updates, a.patches)
	}
	deleted = a.unstaged(deleted, a.deletions)

	// The source's keys are kept for the next lost race, unless a large task can use their memory.
	if task.CountPairs(rows)+task.CountPairs(patched) > c.BatchRows || j.Snapshot.Traits().RewritesToDelete {
		j.ForgetKeys()
	}
	moved := slices.DeleteFunc(slices.Clone(rows), func(list task.PairList) bool { return list.Zone < 0 })
	moved, err := c.route(ctx, moved, j.MoveInputs())
	if err != nil {
		return nil, err
	}
	routed, err := c.route(ctx, patched, j.ReplaceInputs())
	if err != nil {
		return nil, err
	}
	a.scratch = append(a.scratch, task.RefsOf(slices.Concat(moved, routed))...)

	var patches []*task.ColumnsTask
	routedUnits := byFragment(a.zones, routed)
	for i, pairs := range byFragment(a.zones, patched) {
		patches = append(patches, &task.ColumnsTask{Updates: pairs, Routed: routedUnits[i].Lists, MaxRows: c.MaxRowsPerFile})
	}
	var rewrites []*task.RewriteTask
	var deletes []task.Task
	for _, pairs := range byFragment(a.zones, deleted) {
		if j.Snapshot.Traits().RewritesToDelete {
			rewrites = append(rewrites, &task.RewriteTask{Deletes: pairs})
		} else {
			deletes = append(deletes, &task.DeleteTask{Deletes: pairs})
		}
	}
	fragments := c.rowsTasks(a, slices.Concat(moved, rows[len(moved):]))
	return append(c.writerTasks(fragments, patches, rewrites...), deletes...), nil
}

// unstaged returns the lists of the units that have no entry in staged.
func (a *attempt) unstaged(lists []task.PairList, staged map[int][]table.Staged) []task.PairList {
	return slices.DeleteFunc(slices.Clone(lists), func(list task.PairList) bool {
		_, done := staged[unitOf(a.zones, list.Zone)]
		return done
	})
}

func (a *attempt) unitOf(pairs task.FragmentPairs) int { return unitOf(a.zones, pairs.Lists[0].Zone) }

// noteStaged records the files and the sorted runs of staged work, so that they are removed
// unless a commit needs them.
func (c *coordinator) noteStaged(a *attempt, staged []table.Staged) {
	c.written.Add(c.head.StagedFiles(staged)...)
	if sorter := table.SorterOf(c.head); sorter != nil {
		a.runs = append(a.runs, sorter.Scratch(staged)...)
	}
}

// writerTasks gives the tasks that open writers their limits.
func (c *coordinator) writerTasks(fragments []*task.RowsTask, patches []*task.ColumnsTask, rewrites ...*task.RewriteTask) (tasks []task.Task) {
	limits := c.writerLimits(len(fragments) + len(patches) + len(rewrites))
	for _, t := range fragments {
		t.Limits = limits
		tasks = append(tasks, t)
	}
	for _, t := range rewrites {
		t.Limits = limits
		tasks = append(tasks, t)
	}
	for i, t := range patches {
		t.Limits = limits
		if i == len(patches)-1 { // the other workers run out of tasks meanwhile
			t.Limits.Workers = c.tasksPerProcess()
		}
		tasks = append(tasks, t)
	}
	return tasks
}

func stagedBy(results []task.Result) (staged []table.Staged) {
	for _, r := range results {
		staged = append(staged, r.Staged...)
	}
	return staged
}

// fragmentsFor returns how many fragments some new rows make: as few as the limit allows. On a
// cluster one worker writes a whole fragment, and the others would wait for the last few. So there
// it gives every worker as many, if that takes at most a quarter more.
func (c *coordinator) fragmentsFor(rows int) int {
	fewest := (rows + c.MaxRowsPerFile - 1) / c.MaxRowsPerFile
	even := (fewest + c.Workers - 1) / c.Workers * c.Workers
	if c.Distributed && even <= min(fewest+fewest/4, rows) {
		return even
	}
	return fewest
}

// rowsTasks cuts lists into fragments of equal size.
func (c *coordinator) rowsTasks(a *attempt, lists []task.PairList) []*task.RowsTask {
	total := task.CountPairs(lists)
	tasks, used := make([]*task.RowsTask, c.fragmentsFor(total)), 0 // used of lists[0]
	for i := range tasks {
		tasks[i] = &task.RowsTask{}
		for want := total*(i+1)/len(tasks) - total*i/len(tasks); want > 0; {
			run := task.ListRange{List: lists[0], From: used, To: min(lists[0].Rows, used+want, used+lists[0].MostAtOnce())}
			if zone := run.List.Zone; zone >= 0 {
				run.Zone = a.zones[zone]
			}
			tasks[i].Ranges = append(tasks[i].Ranges, run)
			want -= run.To - run.From
			used = run.To
			if used == run.List.Rows {
				lists, used = lists[1:], 0
			}
		}
	}
	return tasks
}
