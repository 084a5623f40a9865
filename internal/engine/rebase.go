package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/exchange"
	"github.com/lakegraft/graft/internal/fault"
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
	j := c.job.on(newer)
	gone, altered, err := c.checkMatched(ctx, j, a, older, changes)
	if err != nil {
		return false, err
	}
	if (gone || changes.Reshaped) && !newer.Traits().StableRowIDs && slices.Contains(j.Plan.KeyColumns(), table.RowID) {
		return false, fault.Conflict("another writer moved or deleted rows that the source names by %s, and this table has no stable row ids; read the ids again", newer.Traits().RowID.Name)
	}
	if gone || altered || changes.Reshaped {
		return false, nil
	}
	if j.Plan.Has(sql.NotMatchedBySource) { // which has read every row
		return len(changes.Added)+len(changes.Removed)+len(changes.Thinned)+len(changes.Rewritten) == 0, nil
	}
	if a.mode.value == ColumnsMode {
		for fragment := range a.byFragment(a.updates) {
			if len(changes.Rewritten[fragment]) > 0 {
				return false, nil
			}
		}
	}
	gained, err := c.gainedKeys(ctx, j, a, changes)
	return !gained, err
}

// on returns the job for another snapshot with the same schema.
func (j *Job) on(snapshot table.Snapshot) *Job {
	other := *j
	other.Snapshot = snapshot
	return &other
}

// checkMatched looks at the rows whose keys the attempt met: whether any is
// gone, and whether any has other values.
func (c *coordinator) checkMatched(ctx context.Context, j *Job, a *attempt, older table.Snapshot, changes table.Changes) (gone, altered bool, err error) {
	if changes.Reshaped {
		return false, false, nil
	}
	matched := a.byFragment(a.matches)
	if slices.ContainsFunc(changes.Removed, func(id uint64) bool { return matched[id] != nil }) {
		return true, false, nil
	}
	var tasks []Task
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(changes.Thinned), maps.Keys(changes.Rewritten))))) {
		if matched[id] != nil {
			tasks = append(tasks, &recheckTask{Fragment: id, Pairs: matched[id], Columns: changes.Rewritten[id]})
		}
	}
	j.Older = older
	results, err := c.run(ctx, j, "checking newer versions", tasks)
	for _, r := range results {
		gone, altered = gone || r.Counts.Deleted > 0, altered || r.Counts.Updated > 0
	}
	return gone, altered, err
}

// gainedKeys says whether a row that had none of the source's keys now has one.
// The rows that had one are known to be as they were, so counting is enough.
func (c *coordinator) gainedKeys(ctx context.Context, j *Job, a *attempt, changes table.Changes) (bool, error) {
	keyColumns, suspect := j.Plan.KeyColumns(), map[uint64]bool{}
	for _, id := range changes.Added {
		suspect[id] = true
	}
	for id, columns := range changes.Rewritten {
		suspect[id] = slices.ContainsFunc(columns, func(c int) bool { return slices.Contains(keyColumns, c) })
	}
	fragments := slices.DeleteFunc(slices.Clone(j.Snapshot.Fragments()), func(f table.Fragment) bool { return !suspect[f.ID] })
	if len(fragments) == 0 {
		return false, nil
	}
	m, err := c.match(ctx, j, fragments)
	if err != nil {
		return false, err
	}
	defer j.Exchange.Drop(refsOf(append(m.matches, List{Pieces: m.dropped}))...)
	surplus := 0
	for _, list := range m.matches {
		surplus += list.Rows
	}
	for _, list := range a.matches {
		if suspect[a.zones[list.Zone].Fragment] {
			surplus -= list.Rows
		}
	}
	return surplus != 0, nil
}

// recheckTask compares some rows of a fragment between Job.Older and
// Job.Snapshot. Its counts are above zero if any was deleted or updated.
type recheckTask struct {
	Fragment uint64
	Pairs    []exchange.Ref
	// Columns are those whose files have changed.
	Columns []int
}

func (t *recheckTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	offsets, err := j.collectOffsets(ctx, t.Pairs)
	if err != nil {
		return r, err
	}
	now, err := j.Snapshot.Open(ctx, t.Fragment)
	if err != nil {
		return r, err
	}
	defer now.Close()
	deleted, err := now.Deleted()
	if err != nil {
		return r, err
	}
	if r.Counts.Deleted = int64(deleted.AndCardinality(offsets)); r.Counts.Deleted > 0 {
		return r, nil
	}
	then, err := j.Older.Open(ctx, t.Fragment)
	if err != nil {
		return r, err
	}
	defer then.Close()
	for _, c := range t.Columns {
		if same, err := sameValues(then, now, c, offsets); err != nil || !same {
			return Result{Counts: Counts{Updated: 1}}, err
		}
	}
	return r, nil
}

func sameValues(then, now table.Reader, c int, offsets *roaring.Bitmap) (bool, error) {
	batch, rows := make([]uint32, 256), offsets.ManyIterator()
	for n := rows.NextMany(batch); n > 0; n = rows.NextMany(batch) {
		var values [2]arrow.Array
		for i, reader := range []table.Reader{then, now} {
			var err error
			if values[i], err = reader.Take(c, batch[:n]); errors.Is(err, column.ErrTooLarge) {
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
