package upkeep

import (
	"bytes"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Other writers may delete or move rows while a compaction copies them. The copy stays right if
// the same rows are deleted in it. But once a fragment has left the table, the copy is given up:
// a purge may have erased values that it would bring back.

// hasSameValues says whether a fragment has at most gained deletions.
func hasSameValues(then, now *pb.DataFragment) bool {
	sameFile := func(a, b *pb.DataFile) bool { return proto.Equal(a, b) }
	sameUnknown := bytes.Equal(then.ProtoReflect().GetUnknown(), now.ProtoReflect().GetUnknown())
	return then.PhysicalRows == now.PhysicalRows && slices.EqualFunc(then.Files, now.Files, sameFile) && sameUnknown
}

// laterDeletions returns the offsets, in the group's copy, of the rows that a later version lacks.
func (g *group) laterDeletions(ctx context.Context, s *dataset.Snapshot) (*roaring.Bitmap, error) {
	hasChanged := func(f *pb.DataFragment) bool { return !proto.Equal(s.ByID[f.Id].DeletionFile, f.DeletionFile) }
	var changed []*pb.DataFragment
	for _, f := range g.read {
		if hasChanged(f) {
			changed = append(changed, s.ByID[f.Id])
		}
	}
	later, err := s.ReadDeletionsOfEach(ctx, changed)
	if err != nil {
		return nil, err
	}
	var copied table.Copy
	for i, f := range g.read {
		deleted := g.deleted[i]
		if hasChanged(f) {
			deleted, later = later[0], later[1:]
		}
		copied.Add(int64(f.PhysicalRows), g.deleted[i], deleted)
	}
	return &copied.Deleted, nil
}

// lateDeadRows lists, for a purge, the new fragments that have deleted rows. Those may be copies
// that another writer made before the rows were deleted.
func (c *compaction) lateDeadRows(s *dataset.Snapshot, changes table.Changes) *roaring.Bitmap {
	ids := roaring.New()
	for _, id := range changes.Added {
		if c.Purge && s.ByID[id].DeletionFile != nil {
			ids.Add(uint32(id))
		}
	}
	return ids
}
