package dataset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/lakegraft/graft/internal/table"
)

// restoreTags matches the tags of a restore. It gives the version that was restored, and the
// one that the restore made, which earlier releases left out.
var restoreTags = regexp.MustCompile(`^` + nameMarker + `[0-9a-f-]{36}-restored-(\d+)(?:-as-(\d+))?$`)

// tagLastUses protects the files that a restore brings back. When Paimon expires the
// snapshot that dropped a file, it removes the file even if a later snapshot has it
// again, unless the nearest earlier tag has it. So the snapshot just before each such
// drop gets a tag, and no other tag can come between the two.
//
// The tags also tell graft's cleanup of the restore, and so are stored before its checks.
func (d *draft) tagLastUses(ctx context.Context, old *Snapshot, written *table.Pending) error {
	revived := old.fileNames()
	for name := range d.base.fileNames() {
		delete(revived, name)
	}
	if len(revived) == 0 {
		return nil
	}
	lastUses, err := d.base.lastUses(ctx, old, revived)
	if err != nil {
		return err
	}
	for _, file := range lastUses {
		name := fmt.Sprintf("%s-restored-%d-as-%d", newName(tagPrefix), old.Version(), d.next.ID)
		data, err := copyOf(file, time.Time{})
		if err != nil {
			return err
		}
		written.Add(name)
		d.written = append(d.written, name)
		if err := d.base.store.PutIfAbsent(ctx, name, data); err != nil {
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
	parts := restoreTags.FindStringSubmatch(tag.label)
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
	isOlder := func(other *root) bool { return other.head.ID <= tag.head.ID && !restoreTags.MatchString(other.label) }
	return len(snapshots) > 0 && snapshots[0].head.ID >= made && !slices.ContainsFunc(tags, isOlder)
}
