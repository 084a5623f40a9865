package task

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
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
