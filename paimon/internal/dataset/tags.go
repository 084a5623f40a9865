package dataset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// Tags implements table.Branched. It leaves out the tags that branches began with.
func (t *Table) Tags(ctx context.Context) ([]table.Tag, error) {
	r, err := t.readRefs(ctx, isUsersTag)
	if err != nil {
		return nil, err
	}
	tags := []table.Tag{}
	for _, tag := range r.tags {
		if tag.original == "" {
			tags = append(tags, tag.Tag)
		}
	}
	return tags, nil
}

// Tag implements table.Branched. In Paimon each branch has tags of its own, so those of t
// come first, and then those of the main branch.
func (t *Table) Tag(ctx context.Context, name string) (table.Tag, error) {
	branch, err := t.branchOfTag(ctx, name)
	if err != nil {
		return table.Tag{}, err
	}
	tag, err := t.readTag(ctx, branch, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = t.errNoTag(name)
	}
	return tag.Tag, err
}

// branchOfTag does not read the tag, which may be damaged.
func (t *Table) branchOfTag(ctx context.Context, name string) (string, error) {
	if err := checkRefName("tag", name); err != nil {
		return "", err
	}
	root := t.mainBranch().store
	for _, branch := range slices.Compact([]string{t.branchName(), table.MainBranch}) {
		if _, err := root.Stat(ctx, branchFolder(branch)+tagPrefix+name); !errors.Is(err, fs.ErrNotExist) {
			return branch, err
		}
	}
	branches, err := t.readBranches(ctx)
	if err != nil {
		return "", err
	}
	var holders []string
	isBranch := name == table.MainBranch
	for _, b := range branches {
		isBranch = isBranch || b.name == name
		if slices.Contains(b.tags, name) {
			holders = append(holders, b.name)
		}
	}
	switch {
	case len(holders) == 1:
		return holders[0], nil
	case len(holders) > 1:
		return "", fault.Input("the branches %s of %s each have a tag %q; choose one with --branch", strings.Join(holders, " and "), root.Path(""), name)
	case isBranch:
		return "", fault.Input("%q is a branch of %s, and no tag; its newest version is %[1]s:latest", name, root.Path(""))
	}
	return "", t.errNoTag(name)
}

func (t *Table) errNoTag(name string) error {
	return fault.Input("%s has no tag %q; graft tag list shows the tags, and graft history the versions", t.mainBranch().store.Path(""), name)
}

// taggedVersion returns a tag's copy of a snapshot that has expired, or fails with fs.ErrNotExist.
func (t *Table) taggedVersion(ctx context.Context, version uint64) (table.Head, error) {
	names, err := t.tagNames(ctx, t.branchName())
	if err != nil {
		return table.Head{}, err
	}
	for _, name := range names {
		tag, err := t.readTag(ctx, t.branchName(), name)
		if err == nil && tag.Version == version {
			return table.Head{Version: version, Name: tagPrefix + name, Data: tag.head.file.Data}, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fault.ErrDamaged) {
			return table.Head{}, err
		}
	}
	return table.Head{}, fs.ErrNotExist
}

func isTagged(file table.Head) bool { return strings.HasPrefix(file.Name, tagPrefix) }

var _ table.Outliving = (*Snapshot)(nil)

// IsPresent implements table.Outliving.
func (s *Snapshot) IsPresent(ctx context.Context) (bool, error) { return s.has(ctx, s.head.file) }

// has says whether the snapshot file or the tag from which a version was read is still there.
func (t *Table) has(ctx context.Context, file table.Head) (bool, error) {
	if !isTagged(file) {
		return table.Has(ctx, t.Log(), file)
	}
	data, err := store.ReadAll(ctx, t.store, file.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && bytes.Equal(data, file.Data), err
}

// checkStays is the check of a new tag or branch. See cleanup.go for why it is enough.
func (t *Table) checkStays(ctx context.Context, file table.Head) error {
	present, err := t.has(ctx, file)
	if err == nil && !present {
		return fault.Conflict("version %d of %s has just been removed; graft history lists those that are left", file.Version, t.store.Path(""))
	}
	return err
}

// versionOrNewest reads only the snapshot file, so it serves a table that graft cannot scan.
func (t *Table) versionOrNewest(ctx context.Context, version uint64) (file table.Head, err error) {
	if version > 0 {
		file, err = t.namedVersion(ctx, version)
	} else {
		file, err = t.Log().Latest(ctx)
	}
	if err := cmp.Or(t.checkInCatalog(ctx), err); err != nil {
		return file, err
	}
	if file.Version == 0 {
		return file, fault.Input("%s has no version yet; write rows to it first", t.store.Path(""))
	}
	_, err = t.parseHead(file)
	return file, err
}

// copyOf returns a snapshot file without the keys of a tag, and with a time of creation if
// that is not zero. A tag that keeps tagTimeRetained would expire.
func copyOf(file table.Head, created time.Time) ([]byte, error) {
	if !isTagged(file) && created.IsZero() {
		return file.Data, nil
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(file.Data, &keys); err != nil {
		return nil, err
	}
	delete(keys, "tagTimeRetained")
	delete(keys, "tagCreateTime")
	if c := created; !c.IsZero() { // as Java writes a LocalDateTime
		keys["tagCreateTime"] = fmt.Appendf(nil, "[%d,%d,%d,%d,%d,%d,%d]", c.Year(), c.Month(), c.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond())
	}
	return json.MarshalIndent(keys, "", "  ")
}

// CreateTag implements table.Branched.
func (t *Table) CreateTag(ctx context.Context, name string, version uint64) (table.Tag, error) {
	if err := checkNewRefName("tag", name); err != nil {
		return table.Tag{}, err
	}
	file, err := t.versionOrNewest(ctx, version)
	if err != nil {
		return table.Tag{}, err
	}
	taken := fault.Input("%s already has a tag %q; choose another name, or drop that tag first", t.mainBranch().store.Path(""), name)
	r, err := t.readRefs(ctx, func(tag string) bool { return tag == name })
	if err != nil {
		return table.Tag{}, err
	}
	if len(r.tags) > 0 {
		return table.Tag{}, taken
	}
	// The time also tells this tag from that of another writer who tags the same version.
	now := time.Now()
	data, err := copyOf(file, now)
	if err != nil {
		return table.Tag{}, err
	}
	err = commit.Reference{
		Store: t.store, Name: tagPrefix + name, Data: data, Taken: taken,
		What: fmt.Sprintf("tag %q", name), HowToCheck: "graft tag list shows whether it is there",
		Check: func(ctx context.Context) error { return t.checkStays(ctx, file) },
	}.Create(ctx)
	if t.isManaged() && errors.Is(err, store.ErrRefused) {
		err = t.createTagInCatalog(ctx, name, file, taken)
	}
	if err != nil {
		return table.Tag{}, err
	}
	return table.Tag{Name: name, Branch: t.branchName(), Version: file.Version, Created: now.UTC()}, nil
}

// DropTag implements table.Branched. The files that only the tag needed go with the next cleanup.
func (t *Table) DropTag(ctx context.Context, name string) error {
	if err := t.mainBranch().checkInCatalog(ctx); err != nil {
		return err
	}
	branch, err := t.branchOfTag(ctx, name)
	if err != nil {
		return t.dropUnstoredTag(ctx, name, err)
	}
	root := t.mainBranch().store
	r, err := t.readRefs(ctx, func(tag string) bool { return tag == name })
	if err != nil && !errors.Is(err, fault.ErrDamaged) {
		return err
	}
	// Paimon's expiry sees only the tags of its own branch. So a branch needs both copies.
	for _, tag := range r.tags {
		if tag.original != "" && (tag.original == branch || tag.Branch == branch) {
			return fault.Input("the branch %q of %s was made from the tag %q, which keeps Paimon's expiry from the files that they share; drop that branch first", tag.Branch, root.Path(""), name)
		}
	}
	if restoreTags().MatchString(name) {
		return fault.Input("the tag %q keeps Paimon's expiry from the files that a restore brought back; graft cleanup removes it once the versions before that restore are gone", name)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := store.RemoveDurably(context.WithoutCancel(ctx), root, branchFolder(branch)+tagPrefix+name); err != nil {
		return fault.Unknown("the store did not confirm that tag %q is dropped (%s); drop it again", name, err.Error())
	}
	if _, err := t.dropTagInCatalog(context.WithoutCancel(ctx), branch, name); err != nil {
		return fault.Unknown("the catalog did not confirm that tag %q is dropped (%s); drop it again", name, err.Error())
	}
	return nil
}
