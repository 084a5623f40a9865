package dataset

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// CheckRestore implements commit.Restorer.
func (s *Snapshot) CheckRestore(old *Snapshot) error {
	return cmp.Or(old.CheckWrite(nil), s.CheckWrite(nil))
}

// DraftRestore implements commit.Restorer.
func (s *Snapshot) DraftRestore(ctx context.Context, old *Snapshot, written *table.Pending) (table.Draft, error) {
	d := old.NewDraft()
	d.base = s
	m := d.Manifest
	next := s.NewDraft().Manifest
	m.Version = next.Version
	m.OldTransactionSection = next.OldTransactionSection
	// No id that a later version gave out is given out again.
	m.NextRowId = max(m.NextRowId, next.NextRowId)
	if m.MaxFragmentId == nil || next.GetMaxFragmentId() > *m.MaxFragmentId {
		m.MaxFragmentId = next.MaxFragmentId
	}
	m.ReaderFeatureFlags |= next.ReaderFeatureFlags & flagMixedVersions
	m.WriterFeatureFlags |= next.WriterFeatureFlags & flagMixedVersions
	return d.Finish(ctx, &pb.Transaction{Operation: &pb.Transaction_Restore{Restore: &pb.Restore{Version: old.Version()}}}, written)
}
