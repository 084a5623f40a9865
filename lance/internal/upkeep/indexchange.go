package upkeep

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// IndexOutcome is the result of a change of indexes.
type IndexOutcome struct {
	// Version is the new version, or the one that was read if nothing changed.
	Version  uint64
	Changed  []string // the names of indexes
	Rows     int64    // those that were read and indexed
	Warnings []string
}

// indexChange gives indexes new lists of segments.
type indexChange struct {
	IndexOutcome
	base *dataset.Snapshot
	// segments replace all those with a name in Changed. Some may be base's own.
	segments []*pb.IndexMetadata
}

func sameID(segment *pb.IndexMetadata) func(*pb.IndexMetadata) bool {
	return func(other *pb.IndexMetadata) bool { return proto.Equal(segment.Uuid, other.Uuid) }
}

// changeIndexes commits what plan makes of the head, and asks it again if other
// writers leave that useless.
func changeIndexes(ctx context.Context, t *dataset.Table, r table.Resources, plan func(*index.Builder, *indexChange) error) (IndexOutcome, error) {
	b := &index.Builder{Resources: r}
	c := &indexChange{}
	out, err := run(ctx, t, b, commit.Operation[*dataset.Snapshot]{Holds: c.holds, Draft: c.draft}, func(context.Context) (bool, error) {
		*c = indexChange{base: b.Head}
		if err := b.Head.CheckWrite(nil); err != nil {
			return false, err
		}
		err := plan(b, c)
		return len(c.Changed) > 0, err
	})
	if err != nil {
		return IndexOutcome{}, err
	}
	c.Version = out.Version
	return c.IndexOutcome, nil
}

// stillCovered returns the fragments of a new segment that a later version has
// neither removed nor given new values for its field.
func (c *indexChange) stillCovered(segment *pb.IndexMetadata, changes table.Changes) *roaring.Bitmap {
	covered, _ := c.base.Coverage(segment) // it was just encoded
	column, _ := c.base.ColumnOf(c.base.FieldTree.ByID(segment.Fields[0]))
	for _, id := range changes.Removed {
		covered.Remove(uint32(id))
	}
	for id, columns := range changes.Rewritten {
		if slices.Contains(columns, column) {
			covered.Remove(uint32(id))
		}
	}
	return covered
}

// holds says whether the change is right on a later version, and still covers at
// least half of the rows that it did.
func (c *indexChange) holds(ctx context.Context, _, s *dataset.Snapshot) (bool, error) {
	changes, err := s.Since(ctx, c.base)
	if err != nil || changes.Incompatible || s.HasIndex(dataset.FragmentReuseIndex) {
		return false, err
	}
	shrunk := func(old, now *pb.IndexMetadata) bool {
		before, err1 := s.Coverage(old)
		after, err2 := s.Coverage(now)
		return sameID(old)(now) && err1 == nil && err2 == nil && roaring.AndNot(after, before).IsEmpty()
	}
	for _, name := range c.Changed {
		if !slices.EqualFunc(c.base.SegmentsOf(name), s.SegmentsOf(name), shrunk) {
			return false, nil
		}
	}
	var before, after int64
	for _, segment := range c.segments {
		if slices.Contains(c.base.Segments, segment) { // kept as it was
			continue
		}
		// Such a segment cannot give up a fragment that stays in the table.
		if s.MayFindStaleValues(segment) && !c.stillCovered(segment, changes).Equals(c.stillCovered(segment, table.Changes{Removed: changes.Removed})) {
			return false, nil
		}
		before += table.LiveRows(c.base.FragmentsIn(c.stillCovered(segment, table.Changes{})))
		after += table.LiveRows(c.base.FragmentsIn(c.stillCovered(segment, changes)))
	}
	return 2*after >= before, nil
}

func (c *indexChange) draft(ctx context.Context, s *dataset.Snapshot, written *table.Pending) (table.Draft, error) {
	changes, err := s.Since(ctx, c.base)
	if err != nil {
		return table.Draft{}, err
	}
	if changes.Incompatible { // a cleanup has since removed a version in between
		return table.Draft{}, table.ErrLostRace
	}
	d, op := s.NewDraft(), &pb.CreateIndex{}
	d.Segments = slices.DeleteFunc(d.Segments, func(segment *pb.IndexMetadata) bool {
		changed := slices.Contains(c.Changed, segment.Name)
		if changed && !slices.ContainsFunc(c.segments, sameID(segment)) {
			op.RemovedIndices = append(op.RemovedIndices, segment)
		}
		return changed
	})
	for _, segment := range c.segments {
		if i := slices.IndexFunc(s.Segments, sameID(segment)); i >= 0 {
			segment = s.Segments[i]
		} else {
			segment = proto.CloneOf(segment)
			// A fragment that was removed meanwhile stays listed, as if it had gone after this commit.
			// Before 15, Lance skips the entries only of those removed fragments that are listed.
			segment.FragmentBitmap = dataset.BitmapBytes(c.stillCovered(segment, table.Changes{Rewritten: changes.Rewritten}))
			op.NewIndices = append(op.NewIndices, segment)
		}
		d.Segments = append(d.Segments, segment)
	}
	d.Written = index.FilesOf(op.NewIndices...)
	d.DropAddressFlag()
	return d.Finish(ctx, &pb.Transaction{Operation: &pb.Transaction_CreateIndex{CreateIndex: op}}, written)
}
