package task

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// BoundedKey returns the table column of one part of the key, if the snapshot has
// bounds for it.
func (j *Job) BoundedKey(key int) (int, bool) {
	bounded, ok := j.Snapshot.(table.Bounded)
	ref, isColumn := expr.AsColumn(j.Plan.Keys[key].Target)
	return ref.Index, ok && isColumn && bounded.Bounds(ref.Index)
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
			column, _ := j.BoundedKey(key)
			excluded = append(excluded, j.Snapshot.(table.Bounded).Exclude(column, table.Query{Values: values}, pruned)...)
		}
		slices.Sort(excluded)
		pruned = slices.Compact(excluded)
	}
	return Result{Pruned: pruned}, nil
}
