package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// write stages everything that the attempt decided.
func (c *coordinator) write(ctx context.Context, a *attempt) error {
	j, moving := c.job, a.mode.value == RowMode
	inputs := j.ReplaceInputs()
	if moving {
		inputs = j.MoveInputs()
	}
	updates := a.updates
	if a.sourceOrder {
		updates = nil
	}
	updates, err := c.route(ctx, updates, inputs)
	if err != nil {
		return err
	}
	a.scratch = append(a.scratch, task.RefsOf(updates)...)
	rows, masked := a.fromSource, a.deletes
	var patches []*task.ColumnsTask
	if moving {
		rows = slices.Concat(updates, rows)
		masked = slices.Concat(masked, a.updates)
		slices.SortStableFunc(masked, compareZones)
	} else {
		routed := byFragment(a.zones, updates)
		for i, pairs := range byFragment(a.zones, a.updates) {
			patches = append(patches, &task.ColumnsTask{Updates: pairs, Routed: routed[i].Lists, MaxRows: c.MaxRowsPerFile})
		}
	}
	if a.early != nil && a.early.rows == task.CountPairs(rows) {
		rows = nil
	} else {
		c.abandonEarly(a)
	}
	var rewrites []*task.RewriteTask
	var deletes []task.Task
	for _, pairs := range byFragment(a.zones, masked) {
		if j.Snapshot.Traits().RewritesToDelete {
			rewrites = append(rewrites, &task.RewriteTask{Deletes: pairs})
		} else {
			deletes = append(deletes, &task.DeleteTask{Deletes: pairs})
		}
	}
	tasks := append(c.writerTasks(a.rowsTasks(rows, c.MaxRowsPerFile), patches, rewrites...), deletes...)
	if len(tasks) > 0 || a.early != nil {
		defer c.announce(ctx)()
	}
	results, err := c.run(ctx, j, "writing", tasks)
	a.staged = stagedBy(results)
	if err != nil || a.early == nil {
		return err
	}
	return c.finishEarly(a, len(tasks))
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

// rowsTasks cuts lists into as few fragments as the limit allows, of equal size.
func (a *attempt) rowsTasks(lists []task.PairList, limit int) []*task.RowsTask {
	total := task.CountPairs(lists)
	tasks, used := make([]*task.RowsTask, (total+limit-1)/limit), 0 // used of lists[0]
	for i := range tasks {
		tasks[i] = &task.RowsTask{}
		for want := total*(i+1)/len(tasks) - total*i/len(tasks); want > 0; {
			run := task.ListRange{List: lists[0], From: used, To: min(lists[0].Rows, used+want)}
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
