package dataset

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Restore commits a copy of an old version, after whatever other writers commit
// meanwhile, and returns the new version. A dry run returns the newest.
func (t Table) Restore(ctx context.Context, version uint64, retries int, dryRun bool) (uint64, error) {
	if version == 0 {
		return 0, fault.Input("versions count from 1; graft history lists them")
	}
	old, err := t.At(ctx, version)
	if err != nil {
		return 0, err
	}
	if err := old.CheckWrite(nil); err != nil {
		return 0, err
	}
	if err := old.checkFiles(ctx, func(problem error) error { return problem }); err != nil {
		return 0, old.blameCleanup(ctx, err)
	}
	race := table.Racer{Table: restoration{t, old}, Retries: retries}
	head, err := race.Table.Latest(ctx)
	if err != nil {
		return 0, err
	}
	if dryRun {
		return head.Version(), head.CheckWrite(nil)
	}
	version, _, err = race.Publish(ctx, head, table.Change{}, func(_, _ table.Snapshot) (bool, error) { return true, nil })
	return version, err
}

// restoration is a table on whose snapshots any commit restores old.
type restoration struct {
	location Table
	old      *Snapshot
}

func (r restoration) Latest(ctx context.Context) (table.Snapshot, error) {
	head, err := r.location.At(ctx, 0)
	return restoringSnapshot{head, r.old}, err
}

type restoringSnapshot struct {
	*Snapshot
	old *Snapshot
}

func (s restoringSnapshot) Commit(ctx context.Context, _ table.Change) (uint64, error) {
	if err := s.CheckWrite(nil); err != nil {
		return 0, err
	}
	d, next := s.old.newDraft(), s.newDraft().manifest
	d.base, d.confirm = s.Snapshot, s.old.checkPresent
	// No id that a later version gave out is given out again.
	m := d.manifest
	m.Version, m.NextRowId, m.OldTransactionSection = next.Version, max(m.NextRowId, next.NextRowId), next.OldTransactionSection
	if m.MaxFragmentId == nil || next.GetMaxFragmentId() > *m.MaxFragmentId {
		m.MaxFragmentId = next.MaxFragmentId
	}
	m.ReaderFeatureFlags |= next.ReaderFeatureFlags & flagMixedVersions
	m.WriterFeatureFlags |= next.WriterFeatureFlags & flagMixedVersions
	return d.publish(ctx, &pb.Transaction{Operation: &pb.Transaction_Restore{Restore: &pb.Restore{Version: s.old.Version()}}})
}
