package merge

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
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
	j := c.job.between(older, newer)
	since, err := c.checkMatched(ctx, j, &a.matching, changes)
	if err != nil {
		return false, err
	}
	gone, altered := since.Deleted > 0, since.Updated > 0
	if (gone || changes.Incompatible) && !newer.Traits().StableRowIDs && slices.Contains(j.Plan.KeyColumns(), table.RowID) {
		return false, fault.Conflict("another writer moved or deleted rows that the source names by %s, and this table has no stable row ids; read the ids again", newer.Traits().RowID.Name)
	}
	if gone || altered || changes.Incompatible || !c.MaxDeleted.allows(a.counts.Deleted, newer) {
		return false, nil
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
	return c.scopeHolds(ctx, c.scope.between(older, newer), &a.scope, changes)
}

// scopeHolds says whether a scope still has the same rows, with the same values.
func (c *coordinator) scopeHolds(ctx context.Context, j *Job, scope *matching, changes table.Changes) (bool, error) {
	since, err := c.checkMatched(ctx, j, scope, changes)
	if err != nil || since.Deleted+since.Updated > 0 {
		return false, err
	}
	gained, err := c.gainedKeys(ctx, j, changes, since.Matched)
	return !gained, err
}

// between returns the job that compares two snapshots.
func (j *Job) between(older, newer table.Snapshot) *Job {
	other := *j
	other.Older, other.Snapshot = older, newer
	return &other
}

// checkMatched looks at the rows whose keys the attempt met, and adds up the
// counts of its recheck tasks.
func (c *coordinator) checkMatched(ctx context.Context, j *Job, m *matching, changes table.Changes) (total Counts, err error) {
	touched := map[uint64]FragmentChange{}
	for _, id := range changes.NewDeletions {
		touched[id] = FragmentChange{}
	}
	for id, columns := range changes.Rewritten {
		touched[id] = FragmentChange{Columns: columns}
	}
	for _, id := range changes.Removed {
		touched[id] = FragmentChange{Removed: true}
	}
	var tasks []Task
	for _, pairs := range byFragment(m.zones, m.matches) {
		task := &RecheckTask{Matches: pairs, Changes: map[uint64]FragmentChange{}}
		for _, span := range pairs.Zone {
			if change, ok := touched[span.Fragment]; ok {
				task.Changes[span.Fragment] = change
			}
		}
		if len(task.Changes) > 0 {
			tasks = append(tasks, task)
		}
	}
	results, err := c.run(ctx, j, "checking newer versions", tasks)
	for _, r := range results {
		total.add(r.Counts)
	}
	return total, err
}

func (j *Job) hasKeyColumn(columns []int) bool {
	return slices.ContainsFunc(j.Plan.KeyColumns(), func(c int) bool { return slices.Contains(columns, c) })
}

// gainedKeys says whether a row that had none of the source's keys now has one,
// given the pairs that the fragments with rewritten keys had. Those rows are
// known to be as they were, so counting is enough.
func (c *coordinator) gainedKeys(ctx context.Context, j *Job, changes table.Changes, pairs int64) (bool, error) {
	suspect := map[uint64]bool{}
	for _, id := range changes.Added {
		suspect[id] = true
	}
	for id, columns := range changes.Rewritten {
		suspect[id] = j.hasKeyColumn(columns)
	}
	fragments := slices.DeleteFunc(slices.Clone(j.Snapshot.Fragments()), func(f table.Fragment) bool { return !suspect[f.ID] })
	if len(fragments) == 0 {
		return false, nil
	}
	if pairs > 0 && j.Plan.NeedsNoPairs() { // then their number depends on the zones
		return true, nil
	}
	m, err := c.match(ctx, j, fragments, nil)
	for _, list := range m.matches {
		pairs -= int64(list.Rows)
	}
	j.Exchange.Drop(refsOf(append(m.matches, PairList{Segments: m.dropped}))...)
	return pairs != 0 || m.partial, err
}

// RecheckTask compares the matched rows of a sheet between Job.Older and
// Job.Snapshot. It counts as Deleted and Updated above zero if any row was, and
// as Matched the pairs in fragments whose keys were rewritten.
type RecheckTask struct {
	Matches FragmentPairs
	Changes map[uint64]FragmentChange
}

// FragmentChange is what other writers did to a fragment, beside deleting rows.
type FragmentChange struct {
	Removed bool
	// Columns are those whose files have changed.
	Columns []int
}

// Run implements Task.
func (t *RecheckTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	zone, refs := t.Matches.Zone, refsOf(t.Matches.Lists)
	pairs := make([]int64, len(zone))
	err = j.eachSegment(ctx, refs, func(some []pair) {
		for _, p := range some {
			pairs[zone.find(p.offset)]++
		}
	})
	if err != nil {
		return r, err
	}
	offsets, err := j.collectOffsets(ctx, refs)
	for i := 0; i < len(zone) && err == nil; i++ {
		switch change, ok := t.Changes[zone[i].Fragment]; {
		case !ok || pairs[i] == 0:
		case change.Removed:
			r.Counts.Deleted += pairs[i]
		default:
			if j.hasKeyColumn(change.Columns) {
				r.Counts.Matched += pairs[i]
			}
			err = j.recheck(ctx, zone[i].Fragment, zone[i].cut(offsets), change.Columns, &r.Counts)
		}
	}
	return r, err
}

func (j *Job) recheck(ctx context.Context, fragment uint64, offsets *roaring.Bitmap, columns []int, counts *Counts) error {
	now, err := j.Snapshot.Open(ctx, fragment)
	if err != nil {
		return err
	}
	defer now.Close()
	deleted, err := now.Deleted()
	if err != nil {
		return err
	}
	counts.Deleted += int64(deleted.AndCardinality(offsets))
	then, err := j.Older.Open(ctx, fragment)
	if err != nil {
		return err
	}
	defer then.Close()
	then.Limit(column.BatchLimit)
	now.Limit(column.BatchLimit)
	for i := 0; i < len(columns) && counts.Deleted+counts.Updated == 0; i++ {
		same, err := sameValues(then, now, columns[i], offsets)
		if err != nil {
			return err
		}
		counts.Updated += int64(oneIf(!same))
	}
	return nil
}

func sameValues(then, now table.Reader, c int, offsets *roaring.Bitmap) (bool, error) {
	batch, rows := make([]uint32, 256), offsets.ManyIterator()
	for n := rows.NextMany(batch); n > 0; n = rows.NextMany(batch) {
		var values [2]arrow.Array
		for i, reader := range []table.Reader{then, now} {
			var err error
			values[i], err = reader.Take(c, batch[:n])
			if errors.Is(err, column.ErrTooLarge) {
				return false, nil // doing the work again is always right
			} else if err != nil {
				return false, err
			}
		}
		if !column.Identical(values[0], values[1]) {
			return false, nil
		}
	}
	return true, nil
}
