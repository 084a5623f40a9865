package dataset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// restoreTags matches the tags of a restore. It gives the version that was restored, and the
// one that the restore made, which earlier releases left out.
var restoreTags = lazy.Regexp(`^` + nameMarker + `[0-9a-f-]{36}-restored-(\d+)(?:-as-(\d+))?$`)

// finishRestore is finish with the tags that protect the files which a restore brings back.
// When Paimon expires the snapshot that dropped a file, it removes the file unless the nearest
// earlier tag has it. It looks neither at later snapshots nor at older tags.
func (d *draft) finishRestore(ctx context.Context, old *Snapshot, written *table.Pending) (table.Draft, error) {
	revived := old.fileNames()
	for name := range d.base.fileNames() {
		delete(revived, name)
	}
	if len(revived) == 0 {
		return d.finish(ctx, written)
	}
	if err := d.tagLastUses(ctx, old, revived, written); err != nil {
		return table.Draft{}, err
	}
	next, err := d.finish(ctx, written)
	if err != nil {
		return table.Draft{}, err
	}
	next.Then(func() {
		d.tagRestore(context.WithoutCancel(ctx), old, table.Published(d.base.Log(), d.base.Head(), next.Data))
	})
	return next, nil
}

func (d *draft) newRestoreTag(old *Snapshot) string {
	return fmt.Sprintf("%s-restored-%d-as-%d", newName(tagPrefix), old.Version(), d.next.ID)
}

// tagRestore tags the restore's own snapshot, for the time when a revived file is dropped again.
// The nearest tag could otherwise be one without the file, while an older tag or a branch has it.
// A tag must not name a snapshot that may never be, so this comes after the commit, which
// stands whatever becomes of it.
func (d *draft) tagRestore(ctx context.Context, old *Snapshot, file table.Head) {
	_ = commit.Reference{
		Store: freshNames{d.base.store}, Name: d.newRestoreTag(old), Data: file.Data,
		Check: func(ctx context.Context) error { return d.base.checkStays(ctx, file) },
	}.Create(ctx)
}

// tagLastUses tags the snapshot just before each drop of a revived file, so that no other tag
// can come between the two.
//
// The tags also tell graft's cleanup of the restore, and so are stored before its checks.
func (d *draft) tagLastUses(ctx context.Context, old *Snapshot, revived map[string]bool, written *table.Pending) error {
	lastUses, err := d.base.lastUses(ctx, old, revived)
	if err != nil {
		return err
	}
	for _, file := range lastUses {
		name := d.newRestoreTag(old)
		data, err := copyOf(file, time.Time{})
		if err != nil {
			return err
		}
		written.Add(name)
		d.written = append(d.written, name)
		if err := store.PutSettled(ctx, d.base.store, name, data); err != nil {
			return err
		}
	}
	return nil
}

// lastUses returns the snapshots, from old on, whose successors lack one of the revived files.
func (s *Snapshot) lastUses(ctx context.Context, old *Snapshot, revived map[string]bool) (files []table.Head, _ error) {
	versions, err := s.Log().Versions(ctx)
	if err != nil {
		return nil, err
	}
	before, had := old.head.file, revived
	for _, version := range versions {
		if version <= old.Version() || version > s.Version() {
			continue
		}
		h, err := s.readHead(ctx, version)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, table.ErrLostRace // to an expiry or a rollback
		}
		if err != nil {
			return nil, err
		}
		after, err := s.load(ctx, h, false)
		if err != nil {
			return nil, err
		}
		has := after.fileNames()
		for name := range revived {
			// When Paimon drops the tag of an expired snapshot, it removes the files that the
			// neighbouring tags lack. So that snapshot gets another tag in any case.
			if had[name] && !has[name] || isTagged(before) {
				files = append(files, before)
				break
			}
		}
		before = h.file
		had = has
	}
	return files, nil
}

// restoreTagIsSpent says whether a restore's tag has nothing left to protect. It has not once
// every snapshot before the restore is gone, unless Paimon could yet drop an older tag.
func restoreTagIsSpent(tag *root, tags, snapshots []*root, isYoung bool) bool {
	parts := restoreTags().FindStringSubmatch(tag.label)
	made, unnamed := strconv.ParseUint(parts[2], 10, 64)
	if unnamed != nil {
		if isYoung { // its restore may still be running
			return false
		}
		made = tag.head.ID + 1
		for _, r := range snapshots {
			if r.head.Properties[restoredProperty] == parts[1] {
				made = max(made, r.head.ID)
			}
		}
	}
	isOlder := func(other *root) bool { return other.head.ID <= tag.head.ID && !restoreTags().MatchString(other.label) }
	return len(snapshots) > 0 && snapshots[0].head.ID >= made && !slices.ContainsFunc(tags, isOlder)
}
