package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// stillHolds says whether an attempt that was right for older is right for
// newer too. It judges by the rows alone, whoever wrote them.
func (c *coordinator) stillHolds(ctx context.Context, a *attempt, older, newer table.Snapshot) (bool, error) {
	changes, err := newer.Since(ctx, older)
	if err != nil {
		return false, err
	}
	j := c.job.Between(older, newer)
	since, err := c.checkMatched(ctx, j, &a.matching, changes)
	if err != nil {
		return false, err
	}
	gone, altered := since.Deleted > 0, since.Updated > 0
	if (gone || changes.Incompatible) && !newer.Traits().StableRowIDs && !c.ChecksRows && slices.Contains(j.Plan.KeyColumns(), table.RowID) {
		return false, fault.Conflict("another writer moved or deleted rows that the source names by %s, and this table has no stable row ids; read the ids again", newer.Traits().RowID.Name)
	}
	if gone && changes.Renumbered && !c.ChecksRows && slices.Contains(j.Plan.KeyColumns(), table.RowID) {
		return false, fault.Conflict("another writer renumbered or replaced rows that the source names by %s; read the ids again", newer.Traits().RowID.Name)
	}
	if gone || altered || changes.Incompatible {
		return false, nil
	}
	if excess, err := c.MaxDeleted.excess(ctx, a.counts.Deleted, newer); excess != "" || err != nil {
		return false, err
	}
	if j.Plan.Has(sql.NotMatchedBySource) && c.scope == nil { // which has read every row
		return len(changes.Added)+len(changes.Removed)+len(changes.NewDeletions)+len(changes.Rewritten) == 0, nil
	}
	if a.mode.value == ColumnsMode {
		if c.reasonToMove(newer, a) != "" { // such as an index that was built meanwhile
			return false, nil
		}
		for fragment := range a.updated {
			if len(changes.Rewritten[fragment]) > 0 {
				return false, nil
			}
		}
	}
	if gained, err := c.gainedKeys(ctx, j, changes, since.Matched); gained || err != nil || c.scope == nil {
		return !gained, err
	}
	return c.scopeHolds(ctx, c.scope.Between(older, newer), &a.scope, changes)
}

// scopeHolds says whether a scope still has the same rows, with the same values.
func (c *coordinator) scopeHolds(ctx context.Context, j *task.Job, scope *matching, changes table.Changes) (bool, error) {
	since, err := c.checkMatched(ctx, j, scope, changes)
	if err != nil || since.Deleted+since.Updated > 0 {
		return false, err
	}
	gained, err := c.gainedKeys(ctx, j, changes, since.Matched)
	return !gained, err
}

// checkMatched looks at the rows whose keys the attempt met, and adds up the
// counts of its recheck tasks.
func (c *coordinator) checkMatched(ctx context.Context, j *task.Job, m *matching, changes table.Changes) (total task.Counts, err error) {
	touched := map[uint64]task.FragmentChange{}
	for _, id := range changes.NewDeletions {
		touched[id] = task.FragmentChange{}
	}
	for id, columns := range changes.Rewritten {
		touched[id] = task.FragmentChange{Columns: columns}
	}
	for _, id := range changes.Removed {
		touched[id] = task.FragmentChange{Removed: true}
	}
	var tasks []task.Task
	for _, pairs := range byFragment(m.zones, m.matches) {
		t := &task.RecheckTask{Matches: pairs, Changes: map[uint64]task.FragmentChange{}}
		for _, span := range pairs.Zone {
			if change, ok := touched[span.Fragment]; ok {
				t.Changes[span.Fragment] = change
			}
		}
		if len(t.Changes) > 0 {
			tasks = append(tasks, t)
		}
	}
	results, err := c.run(ctx, j, "checking newer versions", tasks)
	for _, r := range results {
		total.Add(r.Counts)
	}
	return total, err
}

// gainedKeys says whether a row that had none of the source's keys now has one,
// given the pairs that the fragments with rewritten keys had. Those rows are
// known to be as they were, so counting is enough.
func (c *coordinator) gainedKeys(ctx context.Context, j *task.Job, changes table.Changes, pairs int64) (bool, error) {
	suspect := map[uint64]bool{}
	for _, id := range changes.Added {
		suspect[id] = true
	}
	for id, columns := range changes.Rewritten {
		suspect[id] = j.HasKeyColumn(columns)
	}
	fragments := slices.DeleteFunc(slices.Clone(j.Snapshot.Fragments()), func(f table.Fragment) bool { return !suspect[f.ID] })
	if len(fragments) == 0 {
		return false, nil
	}
	if pairs > 0 && j.Plan.NeedsNoPairs() { // then their number depends on the zones
		return true, nil
	}
	m, err := c.match(ctx, j, fragments, nil)
	pairs -= int64(task.CountPairs(m.matches))
	j.Exchange.Drop(task.RefsOf(append(m.matches, task.PairList{Segments: m.dropped}))...)
	return pairs != 0 || m.partial, err
}
