package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// boundedKey returns the table column of one part of the key, if the snapshot has
// bounds for it.
func (j *Job) boundedKey(key int) (int, bool) {
	bounded, ok := j.Snapshot.(table.Bounded)
	ref, isColumn := expr.AsColumn(j.Plan.Keys[key].Target)
	return ref.Index, ok && isColumn && bounded.Bounds(ref.Index)
}

// prune returns the fragments whose bounds rule out every key of the source.
func (c *coordinator) prune(ctx context.Context, j *Job, fragments []table.Fragment) (map[uint64]bool, error) {
	var keys []int
	for key := range j.Plan.Keys {
		if _, ok := j.boundedKey(key); ok {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(fragments) == 0 {
		return nil, nil
	}
	ids, bounds := make([]uint64, len(fragments)), c.cutBlocks(j, func(b *Block) int64 { return int64(b.Rows) * b.RowBytes })
	for i, f := range fragments {
		ids[i] = f.ID
	}
	tasks := make([]Task, len(bounds)-1)
	for i := range tasks {
		tasks[i] = &PruneTask{Keys: keys, First: bounds[i], End: bounds[i+1], Fragments: ids}
	}
	results, err := c.run(ctx, j, "pruning", tasks)
	votes, pruned := map[uint64]int{}, map[uint64]bool{}
	for _, r := range results {
		for _, id := range r.Pruned {
			votes[id]++
			if votes[id] == len(tasks) {
				pruned[id] = true
			}
		}
	}
	return pruned, err
}

// PruneTask finds, among Fragments, those that hold no key of the blocks from First
// to End, by the bounds of the parts of the key in Keys.
type PruneTask struct {
	Keys       []int
	First, End int
	Fragments  []uint64
}

// Run implements Task.
func (t *PruneTask) Run(ctx context.Context, j *Job) (Result, error) {
	pruned := t.Fragments
	for b := t.First; b < t.End && len(pruned) > 0; b++ {
		source, err := j.loadBlocks(ctx, b, b+1, slices.Concat(j.Plan.Tested, j.Plan.Carried))
		if err != nil {
			return Result{}, err
		}
		var excluded []uint64 // one part is enough
		for _, key := range t.Keys {
			values, err := j.keyValues(source, key, b)
			if err != nil {
				return Result{}, err
			}
			column, _ := j.boundedKey(key)
			excluded = append(excluded, j.Snapshot.(table.Bounded).Exclude(column, table.Query{Values: values}, pruned)...)
		}
		slices.Sort(excluded)
		pruned = slices.Compact(excluded)
	}
	return Result{Pruned: pruned}, nil
}
