package table

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// RowChange is what other writers have done to some rows.
type RowChange uint8

// The values of RowChange.
const (
	RowsUnchanged RowChange = iota
	RowsUpdated             // none is deleted, but some have other values
	RowsDeleted             // some are deleted
)

// CompareRows compares some live rows of older, in some columns, with the rows at the
// same offsets in newer. Both snapshots must have the fragment.
func CompareRows(ctx context.Context, older, newer Snapshot, fragment uint64, offsets *roaring.Bitmap, columns []int) (RowChange, error) {
	now, err := newer.Open(ctx, fragment)
	if err != nil {
		return 0, err
	}
	defer now.Close()
	if deleted, err := now.Deleted(); err != nil || deleted.Intersects(offsets) {
		return RowsDeleted, err
	}
	then, err := older.Open(ctx, fragment)
	if err != nil {
		return 0, err
	}
	defer then.Close()
	then.Limit(column.BatchLimit)
	now.Limit(column.BatchLimit)
	// References to two files always differ, so a blob in a new file counts as updated.
	for _, c := range AllByReference(older.Schema().Fields(), columns) {
		if same, err := sameValues(then, now, c, offsets.ToArray()); err != nil || !same {
			return RowsUpdated, err
		}
	}
	return RowsUnchanged, nil
}

func sameValues(then, now Reader, c int, offsets []uint32) (bool, error) {
	for pace := column.NewPace(256); len(offsets) > 0; {
		batch := offsets[:min(pace.Rows, len(offsets))]
		var is arrow.Array
		was, err := then.Take(c, batch)
		if err == nil {
			is, err = now.Take(c, batch)
		}
		if pace.Again(err, len(batch)) {
			continue
		}
		if err != nil || !column.Identical(was, is) {
			return false, err
		}
		offsets = offsets[len(batch):]
	}
	return true, nil
}
