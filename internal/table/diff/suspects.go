package diff

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
)

// suspects holds, by fragment, the offsets of one side's rows that the other side
// may not have unchanged. A nil bitmap is all of a fragment's rows.
type suspects map[uint64]*roaring.Bitmap

func (d *differ) suspects(ctx context.Context) ([2]suspects, error) {
	found := [2]suspects{{}, {}}
	older, newer := before, after
	if d.sides[older].Version() > d.sides[newer].Version() {
		older, newer = newer, older
	}
	compare := d.sides[newer].Since
	if d.across {
		compare = d.sides[newer].(table.BranchSnapshot).Compare
	}
	changes, err := compare(ctx, d.sides[older])
	if err != nil {
		return found, err
	}
	if changes.Incompatible || !d.sides[older].Schema().Equal(d.sides[newer].Schema()) {
		for side, snapshot := range d.sides {
			for _, f := range snapshot.Fragments() {
				found[side][f.ID] = nil
			}
		}
		return found, nil
	}
	for _, id := range changes.Removed {
		found[older][id] = nil
	}
	for _, id := range changes.Added {
		found[newer][id] = nil
	}
	slices.Sort(changes.NewDeletions)
	for _, f := range d.sides[newer].Fragments() {
		var rewritten []int
		for _, c := range d.columns {
			if slices.Contains(changes.Rewritten[f.ID], c.index[newer]) {
				rewritten = append(rewritten, c.index[newer])
			}
		}
		if _, deletes := slices.BinarySearch(changes.NewDeletions, f.ID); deletes || len(rewritten) > 0 {
			if err := d.examine(ctx, f, rewritten, found); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// examine finds the suspects of a fragment that both sides have.
func (d *differ) examine(ctx context.Context, f table.Fragment, rewritten []int, found [2]suspects) error {
	var live [2]*roaring.Bitmap
	for side, snapshot := range d.sides {
		reader, err := snapshot.Open(ctx, f.ID)
		if err != nil {
			return err
		}
		deleted, err := reader.Deleted()
		if err = cmp.Or(err, reader.Close()); err != nil {
			return err
		}
		live[side] = roaring.Flip(deleted, 0, uint64(f.Rows))
	}
	same := roaring.And(live[before], live[after])
	if len(rewritten) > 0 {
		changed, err := d.changedInPlace(ctx, f, rewritten, same)
		if err != nil {
			return err
		}
		same.AndNot(changed)
	}
	for side, offsets := range live {
		offsets.AndNot(same)
		if !offsets.IsEmpty() {
			found[side][f.ID] = offsets
		}
	}
	return nil
}

// changedInPlace returns those of offsets at which some columns differ. Each side
// cuts its batches by the size of its own values.
func (d *differ) changedInPlace(ctx context.Context, f table.Fragment, columns []int, offsets *roaring.Bitmap) (*roaring.Bitmap, error) {
	read := func(side int) iter.Seq2[arrow.RecordBatch, error] {
		return scan.Of(d.sides[side], columns).At(ctx, map[uint64]*roaring.Bitmap{f.ID: offsets}, f)
	}
	nextOld, stop := iter.Pull2(read(before))
	defer stop()
	var old arrow.RecordBatch
	changed, places := roaring.New(), offsets.ManyIterator()
	for batch, err := range read(after) {
		for err == nil && batch.NumRows() > 0 {
			if old == nil || old.NumRows() == 0 {
				old, err, _ = nextOld() // both sides have as many rows
				continue
			}
			n := min(old.NumRows(), batch.NumRows())
			at, differs := make([]uint32, n), make([]bool, n)
			places.NextMany(at)
			for c := range columns {
				column.MarkDifferent(old.Column(c), batch.Column(c), differs)
			}
			for i, offset := range at {
				if differs[i] {
					changed.Add(offset)
				}
			}
			old, batch = old.NewSlice(n, old.NumRows()), batch.NewSlice(n, batch.NumRows())
		}
		if err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// read hands on a side's suspects as all of d.columns, with NULL for those that
// the side lacks.
func (d *differ) read(ctx context.Context, side int, rows suspects, use sink) error {
	var indexes []int
	for _, c := range d.columns {
		if c.has[side] {
			indexes = append(indexes, c.index[side])
		}
	}
	fragments := slices.DeleteFunc(slices.Clone(d.sides[side].Fragments()), func(f table.Fragment) bool {
		_, suspect := rows[f.ID]
		return !suspect
	})
	for batch, err := range scan.Of(d.sides[side], indexes).At(ctx, rows, fragments...) {
		if err != nil {
			return err
		}
		arrays := slices.Clone(batch.Columns())
		for i, c := range d.columns {
			if !c.has[side] {
				arrays = slices.Insert(arrays, i, column.Nulls(c.plain.Type, int(batch.NumRows())))
			}
		}
		if err := use(arrays); err != nil {
			return err
		}
	}
	return nil
}
