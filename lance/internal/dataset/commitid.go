package dataset

import (
	"context"
	"errors"
	"io/fs"
	"maps"

	"github.com/lakegraft/graft/internal/table"
)

// A commit id is recorded twice. Its text is a property of the transaction. And
// each manifest's table metadata has the table.CommitIDs. Every writer carries
// that list forward, a cleanup leaves it, and a restore takes it back along with
// the rows.
//
// Lance's overwrite carries the list forward too, though it drops the rows that the
// list speaks of. So graft looks for an overwrite among the versions of other
// writers, and after one it ignores the list and drops it at its next commit.
//
// A branch starts with the list of its parent, since it starts with the rows.

func (f *manifestFile) commitIDs() table.CommitIDs {
	return table.CommitIDs(f.Manifest.TableMetadata[table.CommitIDsKey])
}

// Applied implements table.Snapshot.
func (s *Snapshot) Applied(ctx context.Context, id string) (uint64, error) {
	earlier := s.earlierManifests(ctx)
	version, err := s.commitIDs().Find(id, s.Version(), func(version uint64) (table.CommitIDs, error) {
		f, err := earlier(version)
		if err != nil {
			return "", err
		}
		return f.commitIDs(), nil
	})
	if err != nil || version == 0 {
		return 0, err
	}
	overwrite, err := s.overwriteAfterCommitIDs(ctx)
	if err != nil || overwrite > 0 {
		return 0, err
	}
	return version, nil
}

// overwriteAfterCommitIDs returns the version that has overwritten the table since
// the last of its commit ids, or 0 if it finds none among the versions that are kept.
func (s *Snapshot) overwriteAfterCommitIDs(ctx context.Context) (uint64, error) {
	list := s.commitIDs()
	earlier := s.earlierManifests(ctx)
	f := s
	for list != "" && f.commitIDs() == list && !f.hasCurrentCommitIDs() {
		t, err := f.transaction(ctx, f.manifestFile)
		if err != nil {
			return 0, err
		}
		if t.GetOverwrite() != nil {
			return f.Manifest.Version, nil
		}
		parent := f.Manifest.Version - 1
		if t.GetRestore() != nil {
			parent = min(parent, t.GetRestore().Version)
		}
		if t.GetClone() != nil && f.branch() != table.MainBranch {
			parent = f.Manifest.Version
		}
		later := f
		f, err = earlier(parent)
		if errors.Is(err, fs.ErrNotExist) || err == nil && f.name == later.name { // a branch without a reference
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		f, err = s.skipBack(f, earlier)
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// hasCurrentCommitIDs says whether the version's writer was a release of graft that drops
// undone ids, so that no earlier overwrite matters.
func (f *manifestFile) hasCurrentCommitIDs() bool {
	writer := f.Manifest.WriterVersion
	return writer.GetLibrary() == writerLibrary && writer.GetVersion() == writerVersion
}

// skipBack goes back from f, in steps that double, for as long as the versions have
// a data file in common and so no overwrite between them. A table that other writers
// have changed thousands of times then costs a few reads.
func (s *Snapshot) skipBack(f *Snapshot, earlier func(version uint64) (*Snapshot, error)) (*Snapshot, error) {
	for step := uint64(1); step < f.Manifest.Version && f.commitIDs() == s.commitIDs() && !f.hasCurrentCommitIDs(); step *= 2 {
		older, err := earlier(f.Manifest.Version - step)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !older.sharesDataWith(f.manifestFile) {
			break
		}
		if err != nil {
			return nil, err
		}
		f = older
	}
	return f, nil
}

func (f *manifestFile) sharesDataWith(other *manifestFile) bool {
	paths := map[string]bool{}
	for _, fragment := range f.Manifest.Fragments {
		for _, data := range fragment.Files {
			paths[data.Path] = true
		}
	}
	for _, fragment := range other.Manifest.Fragments {
		for _, data := range fragment.Files {
			if paths[data.Path] {
				return true
			}
		}
	}
	return false
}

// updateCommitIDs drops the ids that an overwrite has undone, and adds the draft's own.
func (d *Draft) updateCommitIDs(ctx context.Context) error {
	overwrite, err := d.origin.overwriteAfterCommitIDs(ctx)
	if err != nil {
		return err
	}
	if overwrite > 0 {
		d.Manifest.TableMetadata = maps.Clone(d.Manifest.TableMetadata)
		delete(d.Manifest.TableMetadata, table.CommitIDsKey)
	}
	if d.commitID != "" {
		d.recordCommitID(d.commitID)
	}
	return nil
}

func (d *Draft) recordCommitID(id string) {
	metadata := map[string]string{}
	maps.Copy(metadata, d.Manifest.TableMetadata)
	metadata[table.CommitIDsKey] = string(table.CommitIDs(metadata[table.CommitIDsKey]).With(id, d.Manifest.Version))
	d.Manifest.TableMetadata = metadata
}

// HasUndoneCommitIDs says whether an overwrite has undone the commit ids that the version
// lists. A cleanup then first commits a version without them, because it may remove the
// only version that shows the overwrite.
func (s *Snapshot) HasUndoneCommitIDs(ctx context.Context) (bool, error) {
	overwrite, err := s.overwriteAfterCommitIDs(ctx)
	return overwrite > 0, err
}
