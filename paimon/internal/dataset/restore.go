package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// restoredProperty gives the version of which a snapshot is a copy.
const restoredProperty = "graft.restored"

// Restore commits the files and indexes of an old version again, after whatever
// other writers commit meanwhile, and returns the new version.
func (t Table) Restore(ctx context.Context, version uint64, retries int, dryRun bool) (uint64, error) {
	if version == 0 {
		return 0, fault.Input("versions count from 1; graft history lists them")
	}
	old, err := t.At(ctx, version)
	if err != nil {
		return 0, err
	}
	if err := old.checkFiles(ctx, func(problem error) error { return problem }); err != nil {
		return 0, err
	}
	newest, err := t.Latest(ctx)
	if err != nil {
		return 0, err
	}
	if err := newest.(*Snapshot).checkRestore(old); err != nil || dryRun {
		return newest.Version(), err
	}
	race := table.Racer{Table: t, Retries: retries}
	version, _, err = race.Run(ctx, newest, func(s table.Snapshot) (uint64, error) { return s.(*Snapshot).restore(ctx, old) },
		func(_, _ table.Snapshot) (bool, error) { return true, nil })
	return version, err
}

func (s *Snapshot) checkRestore(old *Snapshot) error {
	if unknown := cmp.Or(s.entries.unknown, old.entries.unknown, old.indexes.unknown); unknown != "" {
		return errUnknownField(unknown)
	}
	// A manifest cannot say that a file which stays has other row ids from now on.
	firstIDs := make(map[identity]int64, len(s.entries.items))
	for _, e := range s.entries.items {
		firstIDs[identify(e)] = *e.File.FirstRowID
	}
	for _, e := range old.entries.items {
		now, stays := firstIDs[identify(e)]
		if stays && now != *e.File.FirstRowID {
			return fault.Unsupported("Paimon's reassign_row_id has renumbered the rows of %s since version %d, and a restore cannot undo that; restore a later version, or use Paimon's procedure rollback",
				s.store.Path(""), old.Version())
		}
	}
	return s.CheckWrite(nil)
}

func (s *Snapshot) restore(ctx context.Context, old *Snapshot) (uint64, error) {
	if err := cmp.Or(old.checkRestorable(ctx), s.checkRestore(old)); err != nil {
		return 0, err
	}
	list, err := old.commitIDs(ctx)
	if err != nil {
		return 0, err
	}
	d := s.newDraft()
	d.fold = true
	d.inherited = old.indexes.items
	d.confirm = old.checkRestorable
	d.next.CommitKind = "OVERWRITE"
	d.next.Statistics = ""
	d.next.Properties[restoredProperty] = strconv.FormatUint(old.Version(), 10)
	// An expiry may remove the old index manifest, so the draft gets one of its own.
	d.next.IndexManifest = ""
	d.setCommitIDs(list)
	for _, e := range lacking(s.entries.items, old.entries.items) {
		removal := *e
		removal.Kind = meta.Remove
		d.delta = append(d.delta, &removal)
	}
	d.delta = append(d.delta, lacking(old.entries.items, s.entries.items)...)
	if err := d.tagLastUses(ctx, old); err != nil {
		return 0, err
	}
	return d.publish(ctx)
}

// checkRestorable fails unless the table still has this very snapshot.
func (s *Snapshot) checkRestorable(ctx context.Context) error {
	now, err := s.version(ctx, s.Version())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(now.text, s.head.text) {
		return fault.Conflict("version %d of %s has just expired or been replaced; graft history lists those that are left", s.Version(), s.store.Path(""))
	}
	return err
}

// fileNames returns the names of the data files, and of the index files that a
// restore takes over.
func (s *Snapshot) fileNames() map[string]bool {
	names := make(map[string]bool, len(s.entries.items))
	for _, e := range s.entries.items {
		names[e.File.Name] = true
	}
	for _, index := range s.indexes.items {
		if !isCommitIDs(index) {
			names[index.Name] = true
		}
	}
	return names
}

// tagLastUses protects the files that a restore brings back. When Paimon expires the
// snapshot that dropped a file, it removes the file even if a later snapshot has it
// again, unless the nearest earlier tag has it. So the snapshot just before each such
// drop gets a tag, and no other tag can come between the two.
func (d *draft) tagLastUses(ctx context.Context, old *Snapshot) error {
	s := d.base
	revived := old.fileNames()
	for name := range s.fileNames() {
		delete(revived, name)
	}
	if len(revived) == 0 {
		return nil
	}
	before := old.head
	had := revived
	for version := old.Version() + 1; version <= s.Version(); version++ {
		h, err := s.version(ctx, version)
		if errors.Is(err, fs.ErrNotExist) {
			return table.ErrLostRace // to an expiry or a rollback
		}
		if err != nil {
			return err
		}
		after, err := s.load(ctx, h, h.SchemaID)
		if err != nil {
			return err
		}
		has := after.fileNames()
		for name := range revived {
			if had[name] && !has[name] {
				d.files[newName(tagDir+"/tag-")+"-restored-"+d.next.Properties[restoredProperty]] = before.text
				break
			}
		}
		before = h
		had = has
	}
	return nil
}

// lacking returns those of some entries that others lack.
func lacking(some, others []*meta.Entry) []*meta.Entry {
	has := make(map[identity]bool, len(others))
	for _, e := range others {
		has[identify(e)] = true
	}
	return slices.DeleteFunc(slices.Clone(some), func(e *meta.Entry) bool { return has[identify(e)] })
}
