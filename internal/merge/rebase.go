package merge

import (
	"context"
	"maps"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// What a merge does to a table row depends on that row and the source alone, and whether it
// inserts a source row depends only on whether that has a match. So after a lost race:
//
//  1. The decisions about rows that other writers have changed are withdrawn (recheck.go).
//  2. The rows that they have written are matched and decided, in further zones.
//  3. The source's rows are listed again, and the write step stages what is now missing.
//
// It judges by the rows alone, whoever wrote them.

// rebase brings an attempt that was right for older up to date with newer. It returns false
// if the merge has to start again.
func (c *coordinator) rebase(ctx context.Context, a *attempt, older, newer table.Snapshot) (bool, error) {
	widened, err := c.job.Widening.Of(newer)
	if err != nil {
		return false, err
	}
	changes, err := widened.Since(ctx, older)
	if err != nil {
		return false, err
	}
	if changes.Incompatible {
		return false, c.checkRowIDs(newer, changes)
	}
	if err := c.bind(newer); err != nil || c.needsSkipped() {
		return false, err
	}
	c.head = c.job.Snapshot
	defer c.dropUnused(a)

	since, err := c.recheck(ctx, a, older, changes)
	if err == nil && since.gone {
		err = c.checkRowIDs(newer, changes)
	}
	if err != nil {
		return false, err
	}
	gained, err := c.decideFurther(ctx, a, slices.Concat(changes.Added, since.rematch))
	if err != nil {
		return false, err
	}
	if err := c.MaxDeleted.check(ctx, a.counts.Deleted, c.head); err != nil {
		return false, err
	}
	if holds, err := c.modeHolds(ctx, a); !holds || err != nil {
		return false, err
	}
	if !since.withdrawn && !gained && !c.masksErased(a) {
		return true, nil
	}
	a.revisions++
	a.readVersion = newer.Version()
	err = c.stage(ctx, a)
	return err == nil && c.hasChanges(), err
}

// checkRowIDs refuses to go on by row ids that may now name other rows.
func (c *coordinator) checkRowIDs(newer table.Snapshot, changes table.Changes) error {
	traits := newer.Traits()
	switch {
	case c.ChecksRows || !slices.Contains(c.job.Plan.KeyColumns(), table.RowID):
		return nil
	case !traits.StableRowIDs:
		return fault.Conflict("another writer moved or deleted rows that the source names by %s, and this table has no stable row ids; read the ids again", traits.RowID.Name)
	case changes.Renumbered:
		return fault.Conflict("another writer renumbered or replaced rows that the source names by %s; read the ids again", traits.RowID.Name)
	}
	return nil
}

// decideFurther matches and decides the rows of some fragments, and adds what it finds to
// an attempt. It says whether it found anything.
func (c *coordinator) decideFurther(ctx context.Context, a *attempt, ids []uint64) (bool, error) {
	fragments := among(c.head.Fragments(), ids)
	if len(fragments) == 0 {
		return false, nil
	}
	further := newAttempt()
	err := c.matchAll(ctx, further, fragments)
	if err == nil {
		err = c.decide(ctx, further)
	}
	a.scratch = append(a.scratch, further.scratch...)
	if err != nil || len(further.All()) == 0 {
		return false, err
	}
	for kind, lists := range further.Kinds() {
		own := a.Kinds()[kind]
		for _, list := range *lists {
			list.Zone += len(a.zones)
			*own = append(*own, list)
		}
	}
	a.zones = append(a.zones, further.zones...)
	for fragment, rows := range further.updatedRows {
		a.updated[fragment] = further.updated[fragment]
		a.updatedRows[fragment] = rows
	}
	further.counts.Duplicates = 0 // those of the source are counted already
	a.counts.Add(further.counts)
	return true, nil
}

// modeHolds says whether the updates can still be written as they were. If there were none, it
// chooses how.
func (c *coordinator) modeHolds(ctx context.Context, a *attempt) (bool, error) {
	if !a.modeMatters {
		return true, c.setMode(ctx, a)
	}
	cannotMove, cannotReplace := c.obstacles()
	if a.mode.value == RowMode {
		return cannotMove == nil, nil
	}
	// An index may have been built meanwhile.
	return cannotReplace == nil && c.reasonToMove(c.head, a) == "", nil
}

// dropUnused frees the lists that a rebase has replaced.
func (c *coordinator) dropUnused(a *attempt) {
	used := map[exchange.Ref]bool{}
	for _, ref := range task.RefsOf(a.lists()) {
		used[ref] = true
	}
	c.Exchange.Drop(slices.DeleteFunc(a.scratch, func(ref exchange.Ref) bool { return used[ref] })...)
	a.scratch = slices.Collect(maps.Keys(used))
}

// among returns the fragments that have some ids.
func among(fragments []table.Fragment, ids []uint64) []table.Fragment {
	ids = slices.Sorted(slices.Values(ids))
	return slices.DeleteFunc(slices.Clone(fragments), func(f table.Fragment) bool {
		_, found := slices.BinarySearch(ids, f.ID)
		return !found
	})
}
