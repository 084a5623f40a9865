package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// Paimon makes a branch from a tag, and copies that tag into it. Its expiry sees only one
// branch, so those two tags are all that keeps either side from removing the files of the
// other. graft does the same, with a tag of its own.
var branchTags = lazy.Regexp(`^` + nameMarker + uuidPattern + `-branch$`)

func isBranchTag(name string) bool { return branchTags().MatchString(name) }

// CreateBranch implements table.Branched. The record takes the name. Then come the tags, the
// schemas, and last the snapshot, before which graft does not open the branch.
func (t *Table) CreateBranch(ctx context.Context, name string, version uint64) (table.Branch, error) {
	if name == table.MainBranch {
		return table.Branch{}, fault.Input("every table has the branch %q already; choose another name", name)
	}
	if err := checkNewRefName("branch", name); err != nil {
		return table.Branch{}, err
	}
	root := t.mainBranch().store
	taken := fault.Input("%s already has a branch %q; choose another name, or drop that branch first", root.Path(""), name)
	_, err := t.readBranch(ctx, name)
	if err == nil {
		return table.Branch{}, taken
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return table.Branch{}, err
	}
	file, err := t.versionOrNewest(ctx, version)
	if err != nil {
		return table.Branch{}, err
	}
	record := branchRecord{Parent: t.branchName(), ParentVersion: file.Version, Created: time.Now().UTC()}
	record.Tags, err = t.tagsToInherit(ctx, file.Version)
	if err != nil {
		return table.Branch{}, err
	}
	record.Tags = append(record.Tags, newName("")+"-branch")
	create := t.storeBranch
	if t.isManaged() {
		create = t.createBranchInCatalog
	}
	if err := create(ctx, name, record, file, version == 0, taken); err != nil {
		return table.Branch{}, err
	}
	return table.Branch{Name: name, Version: file.Version, Parent: record.Parent, ParentVersion: file.Version, Created: record.Created}, nil
}

func (t *Table) storeBranch(ctx context.Context, name string, record branchRecord, file table.Head, current bool, taken error) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return commit.Reference{
		Store: t.mainBranch().store, Name: branchFolder(name) + recordFile, Data: data, Taken: taken,
		What: fmt.Sprintf("branch %q", name), HowToCheck: "graft branch list shows whether it is there",
		Check:    func(ctx context.Context) error { return t.checkStays(ctx, file) },
		Complete: func(ctx context.Context) error { return t.fillBranch(ctx, name, record, file, current) },
	}.Create(ctx)
}

// tagsToInherit returns the tags with which t and its ancestors began, up to a version. A branch
// from that version gives the later numbers to snapshots of its own, and Paimon's expiry would
// take a later tag for one of those.
func (t *Table) tagsToInherit(ctx context.Context, version uint64) (names []string, _ error) {
	if t.branch == nil {
		return nil, nil
	}
	b, err := t.readBranch(ctx, t.branch.name)
	if err != nil {
		return nil, err
	}
	for _, name := range b.record.Tags {
		tag, err := t.readTag(ctx, b.name, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, t.errRemoved()
		}
		if err != nil {
			return nil, err
		}
		if tag.Version <= version {
			names = append(names, name)
		}
	}
	return names, nil
}

// fillBranch writes the files of a new branch of t. With current it also gets the schemas that
// are newer than its snapshot.
func (t *Table) fillBranch(ctx context.Context, name string, record branchRecord, file table.Head, current bool) (err error) {
	root, folder := t.mainBranch().store, branchFolder(name)
	var written table.Pending
	defer func() {
		if err != nil {
			commit.Discard(ctx, root, written.Take(nil), err)
		}
	}()
	defer fault.Recover(&err)
	put := func(ctx context.Context, to string, data []byte) error {
		written.Add(to)
		return root.PutIfAbsent(ctx, to, data)
	}
	snapshot, err := copyOf(file, time.Time{})
	if err != nil {
		return err
	}
	inherited, own := record.Tags[:len(record.Tags)-1], record.Tags[len(record.Tags)-1]
	for _, in := range []string{t.folder(), folder} {
		if err := put(ctx, in+tagPrefix+own, snapshot); err != nil {
			return err
		}
	}
	names, err := t.schemaNames(ctx, file, current)
	if err != nil {
		return err
	}
	for _, tag := range inherited {
		names = append(names, tagPrefix+tag)
	}
	err = pool.Each(ctx, store.Requests(), names, func(ctx context.Context, name string) error {
		data, err := store.ReadAll(ctx, t.store, name)
		if errors.Is(err, fs.ErrNotExist) {
			return t.errRemoved()
		}
		if err != nil {
			return err
		}
		return put(ctx, folder+name, data)
	})
	if err != nil {
		return err
	}
	// Only now that a cleanup can see the tags does this prove anything.
	if err := t.checkStays(ctx, file); err != nil {
		return err
	}
	first := folder + numberedName(snapshotPrefix, file.Version)
	return commit.Put{
		Data: snapshot, What: fmt.Sprintf("branch %q", name), HowToCheck: "graft branch list shows whether it is finished",
		Send:     func() error { return root.PutIfAbsent(ctx, first, snapshot) },
		ReadBack: func() ([]byte, error) { return store.ReadAll(ctx, root, first) },
	}.Once()
}

// schemaNames lists the schema files up to that of a snapshot or, with current, all.
func (t *Table) schemaNames(ctx context.Context, file table.Head, current bool) (names []string, _ error) {
	h, err := t.parseHead(file)
	if err != nil {
		return nil, err
	}
	ids, err := numbered(ctx, t.store, schemaPrefix)
	if err == nil && !slices.Contains(ids, uint64(h.SchemaID)) {
		err = t.errRemoved()
	}
	for _, id := range ids {
		if current || int64(id) <= h.SchemaID {
			names = append(names, numberedName(schemaPrefix, id))
		}
	}
	return names, err
}
