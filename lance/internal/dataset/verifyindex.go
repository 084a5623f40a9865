package dataset

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// isInternal is true of Lance's own entries among the indexes.
func isInternal(segment *pb.IndexMetadata) bool { return strings.HasPrefix(segment.Name, "__lance_") }

// checkCoverage checks that no two segments of an index cover the same fragment.
func (v *verifier) checkCoverage(context.Context) error {
	covered := map[string]*roaring.Bitmap{}
	for _, segment := range v.indices {
		if isInternal(segment) {
			continue
		}
		c, err := v.covering(segment)
		if covered[segment.Name] == nil {
			covered[segment.Name] = roaring.New()
		}
		if both := roaring.And(covered[segment.Name], c.covered); !both.IsEmpty() {
			err = fault.Damaged("index %q is damaged: two of its segments cover fragment %d; drop it and build it again", segment.Name, both.Minimum())
		}
		covered[segment.Name].Or(c.covered)
		if err := v.note(err); err != nil {
			return err
		}
	}
	return nil
}

// checkSegment compares two tallies: of the live rows that a segment covers, and
// of its entries for those rows. So it sorts nothing, and holds only their ids.
func (v *verifier) checkSegment(ctx context.Context, segment *pb.IndexMetadata) error {
	c, err := v.covering(segment)
	if err != nil || isInternal(segment) { //nolint:nilerr // checkCoverage reports it
		return nil
	}
	if indexType(segment) == vectorType {
		return v.checkVectors(ctx, c)
	}
	field, err := v.scalarField(segment)
	if err != nil {
		return fault.Wrap(fmt.Sprintf("the content of index %q", segment.Name), err)
	}
	opened, done, err := v.openScalar(ctx, segment)
	if err != nil {
		return err
	}
	defer done()
	rows := rowTally{ids: roaring64.New()}
	for id := range roaring.Values(c.covered) {
		if err := rows.addFragment(ctx, v.Snapshot, v.byID[uint64(id)], field, v.referenceOf(segment)); err != nil {
			return err
		}
	}
	entries, err := scalar.Audit(ctx, opened, rows.ids.Contains)
	if err != nil || entries == rows.Tally {
		return err
	}
	what := "has other values than the rows that it covers"
	if entries.Entries != rows.Entries {
		what = fmt.Sprintf("has %d entries for the %d live rows that it covers", entries.Entries, rows.Entries)
	}
	folder, _ := segmentFolder(segment) // it has been opened
	return fault.Damaged("index %q is damaged: segment %s %s; drop it and build it again", segment.Name, folder, what)
}

// checkVectors checks that a segment decodes, and has one entry for each live row
// that it covers and that has a vector.
func (v *verifier) checkVectors(ctx context.Context, c coveringSegment) error {
	if v.untrained(c.IndexMetadata) {
		return nil
	}
	opened, done, err := v.openVector(ctx, c.IndexMetadata)
	if err != nil {
		return fault.Wrap(fmt.Sprintf("the content of index %q", c.Name), err)
	}
	defer done()
	by := v.referenceOf(c.IndexMetadata)
	live, err := v.liveRows(ctx, c.covered, by, nil)
	if err != nil {
		return err
	}
	entries, repeated, missing := roaring64.New(), 0, atomic.Int64{}
	err = opened.Audit(ctx, func(ids []uint64) {
		live.remap(ids)
		for _, id := range ids {
			if id != vector.Dropped && !entries.CheckedAdd(id) {
				repeated++
			}
		}
	})
	if err != nil {
		return err
	}
	column, _ := v.vectorField(c.IndexMetadata) // it has been opened
	err = column.readAll(ctx, v.fragmentsIn(c.covered), nil, by, func(values arrow.Array, ids []uint64) {
		column.Indexable(opened.Metric, values, ids, func(id uint64) {
			if !entries.Contains(id) {
				missing.Add(1)
			}
		})
	})
	if err != nil || repeated == 0 && missing.Load() == 0 {
		return err
	}
	folder, _ := segmentFolder(c.IndexMetadata)
	return fault.Damaged("index %q is damaged: segment %s lacks %d of the live rows that it covers, and repeats %d; drop it and build it again", c.Name, folder, missing.Load(), repeated)
}

// rowTally is what a segment should hold.
type rowTally struct {
	scalar.Tally
	ids *roaring64.Bitmap
}

func (t *rowTally) addFragment(ctx context.Context, s *Snapshot, f *pb.DataFragment, field *schema.Field, by reference) error {
	opened, err := s.Open(ctx, f.Id)
	if err != nil {
		return err
	}
	defer opened.Close()
	deleted, err := opened.Deleted()
	if err != nil {
		return err
	}
	sequence, err := s.idsOf(ctx, f, by)
	if err != nil {
		return err
	}
	c, children := s.place(field)
	return opened.(*fragmentReader).batches(ctx, c, func(start int64, values arrow.Array) error {
		offsets := liveOffsets(deleted, start, int64(values.Len()))
		for _, child := range children {
			parent := values.(*array.Struct)
			// The format leaves open what an index holds under a NULL struct.
			offsets = slices.DeleteFunc(offsets, func(offset uint32) bool { return parent.IsNull(int(int64(offset) - start)) })
			values = parent.Field(child)
		}
		if len(offsets) == 0 {
			return nil
		}
		ids := sequence.At(offsets)
		for i := range offsets {
			offsets[i] -= uint32(start)
		}
		values, err := column.Take(values, offsets)
		if err != nil {
			return err
		}
		t.ids.AddMany(ids)
		return t.Add(values, ids)
	})
}
