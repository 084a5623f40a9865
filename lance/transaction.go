package lance

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// Transaction stages changes against one version of a table, and commits them as
// one update. Any number of goroutines and processes can stage parts, each process
// with its own Transaction of that version. One of them then commits all parts.
//
// A row's place is its fragment and its offset there. Scan gives both in the
// column _rowaddr, as fragment<<32 | offset.
//
// A Transaction holds no resources, and is safe for concurrent use.
type Transaction struct {
	path     string
	snapshot *dataset.Snapshot
	codec    dataset.PartCodec
}

// Part is one staged change. It is opaque bytes, to be sent or stored as they are.
// Its files are already durable in the table's folder, and no reader sees them.
type Part []byte

// Begin starts a transaction that reads a version, or the newest for 0.
func (t *Table) Begin(ctx context.Context, version uint64) (_ *Transaction, err error) {
	defer fault.Recover(&err)
	s, err := t.dataset.At(ctx, version)
	if err != nil {
		return nil, err
	}
	if err := s.CheckWrite(nil); err != nil {
		return nil, err
	}
	return &Transaction{t.Path(), s, s.PartCodec()}, nil
}

// Version is the version that the transaction reads.
func (x *Transaction) Version() uint64 { return x.snapshot.Version() }

// DeleteRows stages the deletion of live rows, and returns their row ids in the
// order of offsets. A commit takes one such part for each fragment.
func (x *Transaction) DeleteRows(ctx context.Context, fragment uint64, offsets []uint32) (_ Part, rowIDs []uint64, err error) {
	defer fault.Recover(&err)
	r, set, err := x.openRows(ctx, fragment, offsets)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	ascending := set.ToArray()
	ids, err := r.Take(table.RowID, ascending)
	if err != nil {
		return nil, nil, err
	}
	values := ids.(*array.Uint64).Uint64Values()
	for _, offset := range offsets {
		i, _ := slices.BinarySearch(ascending, offset)
		rowIDs = append(rowIDs, values[i])
	}
	staged, err := x.snapshot.DeleteRows(ctx, fragment, set)
	if err != nil {
		return nil, nil, err
	}
	return x.codec.Encode(staged), rowIDs, nil
}

// openRows opens a fragment, and checks that offsets are distinct live rows of it.
func (x *Transaction) openRows(ctx context.Context, fragment uint64, offsets []uint32) (table.Reader, *roaring.Bitmap, error) {
	set := roaring.BitmapOf(offsets...)
	if set.IsEmpty() || set.GetCardinality() != uint64(len(offsets)) {
		return nil, nil, fault.Input("give at least one offset of fragment %d, and none twice", fragment)
	}
	if err := x.snapshot.CheckLive(ctx, fragment, set); err != nil {
		return nil, nil, err
	}
	r, err := x.snapshot.Open(ctx, fragment)
	return r, set, err
}

// WriteFragment stages rows as one new fragment. The first rows carry rowIDs, which
// the same commit must free with DeleteRows, and so keep their identity. The
// others are new, and get their ids at the commit.
//
// Columns are matched by name and cast as by INSERT *. If any row carries an id,
// all columns must be there. The caller releases rows afterwards.
func (x *Transaction) WriteFragment(ctx context.Context, rows array.RecordReader, rowIDs []uint64) (_ Part, err error) {
	defer fault.Recover(&err)
	if len(rowIDs) > 0 && !x.snapshot.Traits().StableRowIDs {
		return nil, fault.Input("%s has no stable row ids, so rows cannot carry theirs; pass none", x.path)
	}
	in, err := x.bind(rows, false)
	if err != nil {
		return nil, err
	}
	if len(rowIDs) > 0 && in.lacking != "" {
		return nil, fault.Input("rows that carry ids need every column, and these lack %q", in.lacking)
	}
	w, err := x.snapshot.NewRows(ctx, table.Limits{}, in.plan.Omitted()...)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	left := rowIDs
	err = in.plan.ReadInserts(ctx, in.source, 0, feed.ReadLimit{}, func(arrays []arrow.Array) error {
		n := arrays[0].Len()
		carried := min(n, len(left))
		if carried > 0 {
			if err := w.Write(column.SliceAll(arrays, 0, carried), left[:carried]); err != nil {
				return err
			}
		}
		left = left[carried:]
		if carried == n {
			return nil
		}
		return w.Write(column.SliceAll(arrays, carried, n), nil)
	})
	if err == nil && len(left) > 0 {
		err = fault.Input("%d rows cannot carry %d row ids", len(rowIDs)-len(left), len(rowIDs))
	}
	return x.finish(w, err)
}

// ReplaceColumns stages new values for live rows of a fragment, which stay where
// they are. The offsets must ascend, and values has one row for each, with just the
// columns to replace. Those columns are written anew for the whole fragment.
//
// A commit takes one such part for each fragment, and none together with carried
// row ids. The caller releases values afterwards.
func (x *Transaction) ReplaceColumns(ctx context.Context, fragment uint64, offsets []uint32, values array.RecordReader) (_ Part, err error) {
	defer fault.Recover(&err)
	if err := x.snapshot.Traits().NoReplace; err != nil {
		return nil, err
	}
	if !slices.IsSorted(offsets) {
		return nil, fault.Input("the offsets of fragment %d must ascend", fragment)
	}
	in, err := x.bind(values, true)
	if err != nil {
		return nil, err
	}
	r, set, err := x.openRows(ctx, fragment, offsets)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	w, err := x.snapshot.ReplaceColumns(ctx, fragment, in.columns, set, table.Limits{})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	fragments := x.snapshot.Fragments()
	rows := fragments[slices.IndexFunc(fragments, func(f table.Fragment) bool { return f.ID == fragment })].Rows
	return x.finish(w, in.patch(ctx, r, w, rows, offsets))
}

func (x *Transaction) finish(w table.Writer, failure error) (Part, error) {
	if failure != nil {
		return nil, failure
	}
	staged, err := w.Close()
	if err != nil {
		return nil, err
	}
	return x.codec.Encode(staged), nil
}

func (x *Transaction) decode(parts []Part) (staged []table.Staged, err error) {
	staged = make([]table.Staged, len(parts))
	for i, part := range parts {
		staged[i], err = x.codec.Decode(part)
		if err != nil {
			return nil, fault.Wrap(fmt.Sprintf("part %d", i+1), err)
		}
	}
	return staged, nil
}

// Commit publishes parts as one new version, which it returns. New fragments
// follow the order of parts.
//
// If other writers have committed since the read version, it commits after them,
// provided that they changed neither the schema, nor a row that the parts delete
// or change, nor the data files of a fragment whose columns the parts replace.
// Otherwise the error is graft.ErrConflict. After a failure the files of the parts
// are still there.
func (x *Transaction) Commit(ctx context.Context, parts ...Part) (_ uint64, err error) {
	defer fault.Recover(&err)
	if len(parts) == 0 {
		return 0, fault.Input("a commit needs at least one part")
	}
	staged, err := x.decode(parts)
	if err != nil {
		return 0, err
	}
	return x.snapshot.CommitParts(ctx, staged)
}

// Discard removes the files of parts that will never be committed. It refuses
// parts that have been. Do not call it beside a Commit of the same parts, or after
// one that ended in graft.ErrUnknown: leave those files to Cleanup.
func (x *Transaction) Discard(ctx context.Context, parts ...Part) (err error) {
	defer fault.Recover(&err)
	staged, err := x.decode(parts)
	if err != nil {
		return err
	}
	return x.snapshot.DiscardParts(ctx, staged)
}
