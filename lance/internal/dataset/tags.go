package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// Tag implements table.Branched.
func (t *Table) Tag(ctx context.Context, name string) (table.Tag, error) {
	if err := checkTagName(name); err != nil {
		return table.Tag{}, err
	}
	main, _, err := t.Main(ctx)
	if err != nil {
		return table.Tag{}, err
	}
	tag, err := readTag(ctx, main.Store(), refFile(tagsDir, name), name)
	if !errors.Is(err, fs.ErrNotExist) {
		return tag, err
	}
	if _, err := main.Store().Stat(ctx, refFile(branchesDir, name)); err == nil || name == table.MainBranch {
		return table.Tag{}, fault.Input("%q is a branch of %s, and no tag; its newest version is %[1]s:latest", name, main.Store().Path(""))
	}
	return table.Tag{}, errNoTag(main.Store(), name)
}

func errNoTag(root store.Store, name string) error {
	return fault.Input("%s has no tag %q; graft tag list shows the tags, and graft history the versions", root.Path(""), name)
}

// Tags implements table.Branched.
func (t *Table) Tags(ctx context.Context) ([]table.Tag, error) {
	main, _, err := t.Main(ctx)
	if err != nil {
		return nil, err
	}
	return readRefs(ctx, main.Store(), tagsDir, readTag)
}

// CreateTag implements table.Branched.
func (t *Table) CreateTag(ctx context.Context, name string, version uint64) (table.Tag, error) {
	if err := checkNewTagName(name); err != nil {
		return table.Tag{}, err
	}
	main, branch, err := t.Main(ctx)
	if err != nil {
		return table.Tag{}, err
	}
	// Only the manifest is read, so a version can be tagged whatever features it uses.
	head, err := t.head(ctx, version)
	if err != nil {
		return table.Tag{}, err
	}
	f, err := t.parse(head)
	if err == nil {
		err = t.checkInPlace(f, branch)
	}
	if err != nil {
		return table.Tag{}, err
	}
	now := time.Now().UTC()
	data, err := json.MarshalIndent(tagFile{storedBranch(branch), head.Version, now, now, len(head.Data), map[string]string{}}, "", "  ")
	if err != nil {
		return table.Tag{}, err
	}
	err = commit.Reference{
		Store: main.Store(), Name: refFile(tagsDir, name), Data: data,
		What: fmt.Sprintf("tag %q", name), HowToCheck: "graft tag list shows whether it is there",
		Taken: fault.Input("%s already has a tag %q; choose another name, or drop that tag first", main.Store().Path(""), name),
		Check: func(ctx context.Context) error { return t.checkStays(ctx, head) },
	}.Create(ctx)
	if err != nil {
		return table.Tag{}, err
	}
	return table.Tag{Name: name, Branch: branch, Version: head.Version, Created: now}, nil
}

// DropTag implements table.Branched. It does not read the tag, which may be damaged.
func (t *Table) DropTag(ctx context.Context, name string) error {
	if err := checkTagName(name); err != nil {
		return err
	}
	main, _, err := t.Main(ctx)
	if err != nil {
		return err
	}
	root, file := main.Store(), refFile(tagsDir, name)
	_, err = root.Stat(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoTag(root, name)
	}
	if err != nil {
		return err
	}
	return dropRef(ctx, root, file, fmt.Sprintf("tag %q", name))
}

// dropRef removes a reference's file for good. If that came back after a power failure,
// the version that it names might be gone.
func dropRef(ctx context.Context, root store.Store, file, what string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := store.RemoveDurably(context.WithoutCancel(ctx), root, file); err != nil {
		return fault.Unknown("the store did not confirm that %s is dropped (%s); drop it again", what, err.Error())
	}
	return nil
}
