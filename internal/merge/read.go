package merge

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// splitsPerWorker bounds the tasks that read the source. Each makes a block at the
// least, and very many small blocks cost more than their rows.
const splitsPerWorker = 128

// readSource stores the source as blocks, for all attempts.
func (c *coordinator) readSource(ctx context.Context) error {
	j := c.job
	c.source = j.Feed
	j.Layout = task.Layout{Seed: rand.Uint64(), Workers: c.tasksPerProcess(), TaskBytes: c.taskBytes(), TempDir: c.TempDir, BatchRows: c.BatchRows}
	j.Deferral = c.chooseDeferral()
	j.Deferral.Apply(j.Plan)
	if !c.Distributed { // tasks in other processes open a split by its file
		j.Feed = feed.Join(j.Feed, splitsPerWorker*c.Workers)
	}
	j.Screen = j.Plan.NewScreen(j.Feed)
	if j.Screen != nil {
		j.Feed = j.Screen
	}
	var tasks []task.Task
	for split := 0; split < j.Feed.Splits() && len(j.Plan.Keys) > 0; split++ {
		tasks = append(tasks, &task.ReadTask{Split: split})
	}
	results, err := c.run(ctx, j, "reading the source", tasks)
	if err != nil {
		return c.firstReadError(ctx, results, err)
	}
	var scopeBlocks []task.Block
	for _, r := range results {
		j.Blocks = append(j.Blocks, r.Blocks...)
		scopeBlocks = append(scopeBlocks, r.ScopeBlocks...)
	}
	if len(j.Blocks) == 0 && j.Plan.Has(sql.NotMatchedBySource) && !c.AllowEmptySource {
		if j.Plan.Scope != nil {
			return fault.Input("the source is empty, so --scope has nothing to sync; if that is meant, add --allow-empty-source")
		}
		return fault.Input("the source is empty, so NOT MATCHED BY SOURCE would apply to every row of the table; if that is meant, add --allow-empty-source")
	}
	c.group(j)
	if err := c.resolveGaps(ctx, results); err != nil {
		return err
	}
	if err := c.partition(ctx, j); err != nil || j.Plan.Scope == nil {
		return err
	}
	c.scope = j.ScopeJob()
	c.scope.Blocks = scopeBlocks
	c.group(c.scope)
	return c.partition(ctx, c.scope)
}

// resolveGaps plans again, now that it is known which fields the source's rows lack,
// and has those of winning duplicates filled.
func (c *coordinator) resolveGaps(ctx context.Context, read []task.Result) error {
	j := c.job
	if len(j.Plan.Gaps) == 0 {
		return nil
	}
	j.Presence = make([]plan.Presence, len(j.Plan.Gaps))
	for _, r := range read {
		for gap, seen := range r.Presence {
			j.Presence[gap].Lacked = j.Presence[gap].Lacked || seen.Lacked
			j.Presence[gap].Had = j.Presence[gap].Had || seen.Had
		}
	}
	if err := c.bind(c.read); err != nil || j.Plan.Coalescing == nil || len(j.Plan.Coalescing.Gaps) == 0 {
		return err
	}
	return c.coalesce(ctx)
}

// group cuts a job's blocks into groups.
func (c *coordinator) group(j *task.Job) {
	j.Revision++
	j.Resident = !j.Deferral.Checks && !slices.ContainsFunc(j.Blocks, func(b task.Block) bool { return !b.Tested.Resident || !b.Carried.Resident })
	j.Groups = c.cutBlocks(j, func(b *task.Block) int64 {
		if j.Resident {
			return 0
		}
		return b.Bytes()
	})
	for g := range len(j.Groups) - 1 {
		for b := j.Groups[g]; b < j.Groups[g+1]; b++ {
			j.Blocks[b].Group = g
		}
	}
}

// partition cuts a job's keys into partitions.
func (c *coordinator) partition(ctx context.Context, j *task.Job) error {
	keyBytes := j.SumBlocks((*task.Block).KeyTableBytes)
	j.Revision++
	j.Partitions = max(1, c.Partitions)
	if c.Partitions == 0 && keyBytes > c.keyTableBytes() {
		j.Partitions = int(2 + keyBytes/j.TaskBytes)
	}
	if j.Plan.NeverMatches {
		j.Partitions = 1
	}
	return c.partitionKeys(ctx, j)
}

// cutBlocks returns the bounds of runs of blocks that fit a task, and that give
// every worker of a cluster some.
func (c *coordinator) cutBlocks(j *task.Job, size func(*task.Block) int64) []int {
	bounds, filled, most := []int{}, int64(0), j.TaskBytes
	if c.Distributed {
		const least, plenty = 64 << 20, 64 // every zone has a segment for each group
		total := j.SumBlocks(size)
		most = min(most, max(total/int64(min(max(c.Workers, c.Partitions), plenty))*9/8, least))
	}
	for i := range j.Blocks {
		n := size(&j.Blocks[i])
		if i == 0 || filled+n > most {
			bounds = append(bounds, i)
			filled = 0
		}
		filled += n
	}
	return append(bounds, len(j.Blocks))
}

// blockTasks makes a task for each run of blocks that cutBlocks finds.
func (c *coordinator) blockTasks(j *task.Job, size func(*task.Block) int64, newTask func(first, end int) task.Task) (tasks []task.Task) {
	bounds := c.cutBlocks(j, size)
	for i := range len(bounds) - 1 {
		tasks = append(tasks, newTask(bounds[i], bounds[i+1]))
	}
	return tasks
}

func (c *coordinator) partitionKeys(ctx context.Context, j *task.Job) error {
	if j.Partitions == 1 {
		return nil
	}
	tasks := c.blockTasks(j, (*task.Block).KeyTableBytes, func(first, end int) task.Task {
		return &task.PartitionTask{First: first, End: end}
	})
	results, err := c.run(ctx, j, "partitioning keys", tasks)
	j.PartitionKeys = make([][]exchange.Ref, j.Partitions)
	for _, r := range results {
		for p, ref := range r.SourceKeys {
			if ref.Rows > 0 {
				j.PartitionKeys[p] = append(j.PartitionKeys[p], ref)
			}
		}
	}
	if mayNeedTrials(j) {
		return err
	}
	for _, b := range j.Blocks {
		j.Exchange.Drop(b.Keys)
	}
	return err
}
