package index

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// keyIndex implements table.Index with the readable segments of one index.
type keyIndex struct {
	snapshot *dataset.Snapshot
	field    *schema.Field
	segments []keySegment
	rows     int64 // in covered fragments
}

// keySegment is a segment of a kind that can look up keys.
type keySegment struct {
	Segment
	kind keyFinder
}

// Find is the method Index of table.Indexed. Of several indexes on the field, it picks
// the one that covers the most rows.
func Find(s *dataset.Snapshot, column int, children []int) table.Index {
	if column < 0 {
		return nil
	}
	field := s.FieldTree.Fields[column]
	for _, child := range children {
		if field.Plain().Type.ID() != arrow.STRUCT {
			return nil
		}
		field = field.Children[child]
	}
	var best *keyIndex
	byName := map[string]*keyIndex{}
	for _, segment := range s.Segments {
		kind, ok := kindOf(segment).(keyFinder)
		if !ok {
			continue
		}
		if indexed, err := kind.field(s, segment); err != nil || indexed != field {
			continue
		}
		c, err := Covering(s, segment)
		if err != nil || c.Covered.IsEmpty() {
			continue
		}
		index := byName[segment.Name]
		if index == nil {
			index = &keyIndex{snapshot: s, field: field}
			byName[segment.Name] = index
		}
		index.segments = append(index.segments, keySegment{c, kind})
		index.rows += c.rows
		if best == nil || index.rows > best.rows {
			best = index
		}
	}
	if best == nil {
		return nil
	}
	return best
}

func (x *keyIndex) Name() string { return x.segments[0].Name }

func (x *keyIndex) Covers(fragment uint64) bool {
	return slices.ContainsFunc(x.segments, func(c keySegment) bool { return c.Covered.Contains(uint32(fragment)) })
}

func (x *keyIndex) Cost(values int64) (cost int64) {
	for _, c := range x.segments {
		cost += c.kind.lookupCost(c.Segment, values)
	}
	if x.snapshot.Traits().Remote {
		// Footers, the tables of chunks and the chunks each take a round trip. Each value
		// takes a request for its page and one for its id, until all are read.
		for _, c := range x.segments {
			cost += 3*table.RoundTripCost + 2*min(values*table.RequestCost, c.rows)
		}
	}
	return cost
}

func (x *keyIndex) Lookup(ctx context.Context, q table.Query) (map[uint64]*roaring.Bitmap, error) {
	hits := map[uint64]*roaring.Bitmap{}
	defer prefetchFooters(ctx, x.snapshot, x.metadata()...)()
	for _, c := range x.segments {
		err := c.kind.lookup(ctx, x.snapshot, c.IndexMetadata, q, func(ids []uint64) error {
			return resolveIDs(ctx, x.snapshot, c.Segment, scalar.SortIDs(ids), hits)
		})
		if err != nil {
			return nil, err
		}
	}
	return hits, nil
}

func (x *keyIndex) metadata() (segments []*pb.IndexMetadata) {
	for _, c := range x.segments {
		segments = append(segments, c.IndexMetadata)
	}
	return segments
}

// resolveIDs turns the ascending ids of a segment's entries into offsets by fragment, and
// adds them to hits. It leaves out rows that are not in the segment's own fragments.
func resolveIDs(ctx context.Context, s *dataset.Snapshot, c Segment, ids []uint64, hits map[uint64]*roaring.Bitmap) error {
	reference := s.ReferenceOf(c.IndexMetadata)
	for each := c.Covered.Iterator(); len(ids) > 0 && each.HasNext(); {
		fragment := uint64(each.Next())
		rows, err := s.RowIDs(ctx, s.ByID[fragment], reference)
		if err != nil {
			return err
		}
		if offsets := rows.Find(ids); len(offsets) > 0 {
			if hits[fragment] == nil {
				hits[fragment] = roaring.New()
			}
			hits[fragment].AddMany(offsets)
		}
	}
	return nil
}
