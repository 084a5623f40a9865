package dataset

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// scalarIndex implements table.Index with the readable segments of one index.
type scalarIndex struct {
	snapshot *Snapshot
	field    *schema.Field
	segments []coveringSegment
	rows     int64 // in covered fragments
}

// coveringSegment is a segment with the live fragments that it covers.
type coveringSegment struct {
	*pb.IndexMetadata
	covered *roaring.Bitmap
	rows    int64 // of those fragments, deleted ones included
}

func (s *Snapshot) covering(segment *pb.IndexMetadata) (coveringSegment, error) {
	c := coveringSegment{IndexMetadata: segment, covered: roaring.New()}
	claimed, err := s.coverage(segment)
	if err != nil {
		return c, err
	}
	for _, f := range s.fragments {
		if claimed.Contains(uint32(f.ID)) {
			c.covered.Add(uint32(f.ID))
			c.rows += f.Rows
		}
	}
	return c, nil
}

// Index implements table.Indexed. Of several, it picks the one that covers most.
func (s *Snapshot) Index(column int, children []int) table.Index {
	if column < 0 {
		return nil
	}
	field := s.schema.Fields[column]
	for _, child := range children {
		if field.Plain().Type.ID() != arrow.STRUCT {
			return nil
		}
		field = field.Children[child]
	}
	var best *scalarIndex
	byName := map[string]*scalarIndex{}
	for _, segment := range s.indices {
		if indexed, _ := s.scalarField(segment); indexed != field {
			continue
		}
		c, err := s.covering(segment)
		if err != nil || c.covered.IsEmpty() {
			continue
		}
		index := byName[segment.Name]
		if index == nil {
			index = &scalarIndex{snapshot: s, field: field}
			byName[segment.Name] = index
		}
		index.segments, index.rows = append(index.segments, c), index.rows+c.rows
		if best == nil || index.rows > best.rows {
			best = index
		}
	}
	if best == nil {
		return nil
	}
	return best
}

func (x *scalarIndex) Name() string { return x.segments[0].Name }

func (x *scalarIndex) Covers(fragment uint64) bool {
	return slices.ContainsFunc(x.segments, func(c coveringSegment) bool { return c.covered.Contains(uint32(fragment)) })
}

// What the steps of a lookup cost, in keys that a scan gets through meanwhile.
// Those of a BTREE hold within a factor of two for integers and for strings.
const (
	costOfOpening   = 20_000
	rowsPerOpening  = 128   // reading the list of pages costs 1 for so many entries
	costOfLoneProbe = 1_500 // one that has a part of a page to itself
	costOfProbe     = 30    // sorting it, and fetching and sorting its hit
	costOfEntry     = 1     // in a page that is read whole
	costOfBitmapKey = 8
	// bitmapKeyBytes is about the least that a key takes in a bitmap index.
	bitmapKeyBytes = 16
)

func (x *scalarIndex) Cost(values int64) (cost int64) {
	for _, c := range x.segments {
		cost += costOfOpening + values*costOfProbe
		if scalarKind(indexType(c.IndexMetadata)) == scalar.BTree {
			cost += c.rows/rowsPerOpening + min(values*costOfLoneProbe, c.rows*costOfEntry)
			continue
		}
		distinct := c.rows
		if len(c.Files) == 1 {
			distinct = min(distinct, int64(c.Files[0].SizeBytes/bitmapKeyBytes))
		}
		cost += distinct*costOfBitmapKey + min(values, distinct)*costOfLoneProbe/10
	}
	return cost
}

func (x *scalarIndex) Lookup(ctx context.Context, q table.Query) (map[uint64]*roaring.Bitmap, error) {
	hits := map[uint64]*roaring.Bitmap{}
	for _, c := range x.segments {
		segment, done, err := x.snapshot.openScalar(ctx, c.IndexMetadata)
		if err != nil {
			return nil, err
		}
		err = segment.Lookup(ctx, q, func(ids []uint64) error {
			return x.snapshot.resolve(ctx, c, scalar.SortIDs(ids), hits)
		})
		done()
		if err != nil {
			return nil, err
		}
	}
	return hits, nil
}

// resolve adds to hits the rows, in the segment's own fragments, that have the
// ascending ids.
func (s *Snapshot) resolve(ctx context.Context, c coveringSegment, ids []uint64, hits map[uint64]*roaring.Bitmap) error {
	reference := s.referenceOf(c.IndexMetadata)
	for each := c.covered.Iterator(); len(ids) > 0 && each.HasNext(); {
		f := s.byID[uint64(each.Next())]
		rows, err := s.idsOf(ctx, f, reference)
		if err != nil {
			return err
		}
		if offsets := rows.Find(ids); len(offsets) > 0 {
			if hits[f.Id] == nil {
				hits[f.Id] = roaring.New()
			}
			hits[f.Id].AddMany(offsets)
		}
	}
	return nil
}

// idsOf returns what a segment calls the rows of a fragment.
func (s *Snapshot) idsOf(ctx context.Context, f *pb.DataFragment, r reference) (*rowid.Sequence, error) {
	if r == byAddress {
		return addresses(f), nil
	}
	return s.rowIDs(ctx, f)
}
