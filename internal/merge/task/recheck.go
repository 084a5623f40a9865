package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/table"
)

// Between returns the job that compares two snapshots.
func (j *Job) Between(older, newer table.Snapshot) *Job {
	other := *j
	other.Older, other.Snapshot = older, newer
	return &other
}

// HasKeyColumn says whether the key reads any of some table columns.
func (j *Job) HasKeyColumn(columns []int) bool {
	return slices.ContainsFunc(j.Plan.KeyColumns(), func(c int) bool { return slices.Contains(columns, c) })
}

// RecheckTask compares the matched rows of some fragments between Job.Older and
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
	zone, refs := t.Matches.Zone, RefsOf(t.Matches.Lists)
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
			if j.HasKeyColumn(change.Columns) {
				r.Counts.Matched += pairs[i]
			}
			err = j.recheck(ctx, zone[i].Fragment, zone[i].cut(offsets), change.Columns, &r.Counts)
		}
	}
	return r, err
}

func (j *Job) recheck(ctx context.Context, fragment uint64, offsets *roaring.Bitmap, columns []int, counts *Counts) error {
	if counts.Deleted+counts.Updated > 0 { // then only deletions can tell more
		columns = nil
	}
	change, err := table.CompareRows(ctx, j.Older, j.Snapshot, fragment, offsets, columns)
	counts.Deleted += int64(oneIf(change == table.RowsDeleted))
	counts.Updated += int64(oneIf(change == table.RowsUpdated))
	return err
}
