package dataset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// DropBranch implements table.Branched. The removal of the branch's newest schema is the drop.
// The rest of its folder goes next, and last the files that only it needed. It also removes
// what an interrupted create or drop has left.
func (t *Table) DropBranch(ctx context.Context, name string) error {
	if name == table.MainBranch {
		return fault.Input("the branch %q is the table itself, and cannot be dropped", name)
	}
	if err := checkRefName("branch", name); err != nil {
		return err
	}
	main := t.mainBranch()
	if err := main.checkInCatalog(ctx); err != nil {
		return err
	}
	b, err := main.readBranch(ctx, name)
	if err != nil {
		return err
	}
	if err := main.checkNoneInside(ctx, name); err != nil {
		return err
	}
	if err := main.checkUnused(ctx, b); err != nil {
		return err
	}
	// A damaged branch can be dropped, though its files are then left to a cleanup.
	v := newInventory(main)
	unreadable := v.update(ctx)
	if unreadable != nil && !errors.Is(unreadable, fault.ErrDamaged) && !errors.Is(unreadable, fault.ErrUnsupported) {
		return unreadable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if main.isManaged() {
		err := main.catalog.DropBranch(context.WithoutCancel(ctx), name)
		if errors.Is(err, rest.ErrNoEffect) {
			return err
		}
		if err != nil {
			return fault.Unknown("the catalog did not confirm that branch %q is dropped (%s); drop it again", name, err.Error())
		}
	}
	if err := main.removeFolder(context.WithoutCancel(ctx), b); err != nil {
		return fault.Unknown("the store did not confirm that branch %q is dropped (%s); drop it again", name, err.Error())
	}
	err = unreadable
	if err == nil {
		err = v.removeFilesOf(ctx, b)
	}
	if err != nil {
		return fault.Incomplete("the branch %q is dropped, but some of its files are left: %s; graft cleanup removes them", name, err.Error())
	}
	return nil
}

// checkNoneInside fails if the folder of a branch holds another. Paimon keeps the branch a/b
// in the folder of a, whether or not a is a branch.
func (t *Table) checkNoneInside(ctx context.Context, name string) error {
	objects, err := t.store.Walk(ctx, branchPrefix+name)
	if err != nil {
		return err
	}
	for _, o := range objects {
		inner, _, isSchema := strings.Cut(strings.TrimPrefix(o.Name, branchPrefix), "/"+schemaPrefix)
		if isSchema && inner != name {
			return fault.Input("the folder of the branch %q of %s holds the branch %q, which would go with it; drop or rename that one with Paimon first", name, t.store.Path(""), inner)
		}
	}
	return nil
}

// checkUnused fails if a branch has a tag or a child, or if readers of the table fall back on it.
func (t *Table) checkUnused(ctx context.Context, b branchState) error {
	r, err := t.readRefs(ctx, func(tag string) bool {
		return isUsersTag(tag) && !restoreTags().MatchString(tag) && slices.Contains(b.tags, tag)
	})
	if err != nil {
		return err
	}
	var users []string
	for _, tag := range r.tags {
		if tag.Branch == b.name && tag.original == "" && !b.unfinished {
			users = append(users, "tag "+tag.Name)
		}
	}
	for _, other := range r.branches {
		if r.describe(other).Parent == b.name && other.name != b.name {
			users = append(users, "branch "+other.name)
		}
	}
	d, err := t.chooseSchema(ctx, head{}, true)
	if err != nil {
		return err
	}
	for _, key := range slices.Concat(fallbackOptions, []string{"scan.fallback-snapshot-branch", "scan.fallback-delta-branch"}) {
		if d.Options[key] == b.name {
			users = append(users, "the table's option "+key)
		}
	}
	if len(users) == 0 {
		return nil
	}
	return fault.Input("the branch %q of %s is needed by %s; drop that first", b.name, t.store.Path(""), strings.Join(users, " and "))
}

// removeFolder goes on until no file is left, since a writer that has passed its last check may
// still publish a snapshot.
func (t *Table) removeFolder(ctx context.Context, b branchState) error {
	folder := branchFolder(b.name)
	schemas, err := numbered(ctx, t.store, folder+schemaPrefix)
	for i := 0; i < len(schemas) && err == nil; i++ {
		err = t.store.Delete(ctx, numberedName(folder+schemaPrefix, schemas[i]))
	}
	for err == nil {
		var objects []store.Object
		objects, err = t.store.Walk(ctx, strings.TrimSuffix(folder, "/"))
		// The record keeps the name from being used again, and so goes last.
		objects = slices.DeleteFunc(objects, func(o store.Object) bool { return o.Name == folder+recordFile })
		if err != nil || len(objects) == 0 {
			break
		}
		err = pool.Each(ctx, store.Requests(), objects, func(ctx context.Context, o store.Object) error { return t.store.Delete(ctx, o.Name) })
	}
	if err != nil {
		return err
	}
	if err := t.removeParentsTag(ctx, b); err != nil {
		return err
	}
	// On a disk and in a hierarchical namespace, an empty folder is a thing of its own, and a branch to Paimon.
	entries, _ := t.store.List(ctx, folder)
	for _, e := range entries {
		if e.Dir {
			_ = t.store.Delete(ctx, folder+e.Name)
		}
	}
	if err := t.store.Delete(ctx, folder+recordFile); err != nil {
		return err
	}
	if store.IsRemote(t.store) { // a disk has removed it with its last file
		_ = t.store.Delete(ctx, folder)
	}
	return store.SyncRemovals(ctx, t.store, branchDir)
}

// removeParentsTag removes the tag from which graft made a branch, unless a child has come since.
func (t *Table) removeParentsTag(ctx context.Context, b branchState) error {
	// The record's names become a path, which must not lead elsewhere.
	if len(b.record.Tags) == 0 || strings.ContainsAny(b.record.Parent, `/\`) {
		return nil
	}
	own := b.record.Tags[len(b.record.Tags)-1]
	others, err := t.readBranches(ctx)
	needsIt := func(other branchState) bool { return other.name != b.name && other.needsTag(own, b.record.Parent) }
	if err != nil || !isBranchTag(own) || slices.ContainsFunc(others, needsIt) {
		return err
	}
	return t.store.Delete(ctx, branchFolder(b.record.Parent)+tagPrefix+own)
}

// removeFilesOf removes the files that only a branch needed, once its folder is gone.
func (v *inventory) removeFilesOf(ctx context.Context, b branchState) error {
	folder := branchFolder(b.name)
	wasNeeded := v.neededBy(func(r *root) bool { return r.folder == folder })
	// The update finds again those of its parent's tags that are still there.
	maps.DeleteFunc(v.roots, func(_ string, r *root) bool {
		return r.folder == folder || r.dir == tagDir && slices.Contains(b.record.Tags, r.label)
	})
	objects, err := v.main.store.Walk(ctx, "")
	if err != nil {
		return err
	}
	d, err := v.main.chooseSchema(ctx, head{}, true)
	if err != nil {
		return err
	}
	if err := v.main.checkRemovable(d, objects); err != nil {
		return err
	}
	if err := v.updateWithCatalog(ctx); err != nil {
		return err
	}
	own, isNeeded := newOwnFiles(d), v.neededBy(func(*root) bool { return true })
	objects = slices.DeleteFunc(objects, func(o store.Object) bool { return !wasNeeded(o.Name) || isNeeded(o.Name) || !own.isInPlace(o.Name) })
	return pool.Each(ctx, store.Requests(), objects, func(ctx context.Context, o store.Object) error { return v.main.store.Delete(ctx, o.Name) })
}
