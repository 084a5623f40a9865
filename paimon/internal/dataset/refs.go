package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// checkRefName accepts every name that a tag or a branch of Paimon's can have in one file name.
func checkRefName(kind, name string) error {
	if strings.TrimSpace(name) == "" || strings.ContainsAny(name, "/\\\x00") {
		return fault.Input("%q cannot name a %s of a Paimon table; use letters, digits, _, - and dots", name, kind)
	}
	return nil
}

// checkNewRefName is stricter. Paimon also spells a branch as TABLE$branch_NAME.
func checkNewRefName(kind, name string) error {
	const longest = 200
	isOdd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	}
	switch {
	case name == "" || strings.ContainsFunc(name, isOdd):
		return fault.Input("%q cannot name a %s of a Paimon table; use ASCII letters, digits, _, - and dots", name, kind)
	case len(name) > longest:
		return fault.Input("the name of the %s is too long for a file; choose a shorter one", kind)
	case table.IsVersionNumber(name):
		return fault.Input("the %s %q would be taken for a version's number; choose a name such as v%[2]s", kind, name)
	case isBranchTag(name) || restoreTags().MatchString(name):
		return fault.Input("graft keeps names such as %q for tags of its own; choose another name", name)
	}
	return nil
}

// recordFile is in the folder of each branch that graft has made. Paimon ignores it.
const recordFile = "graft-branch.json"

// branchRecord is its content. Paimon itself records nothing of a branch's origin.
type branchRecord struct {
	Parent        string    `json:"parent"`
	ParentVersion uint64    `json:"parentVersion"`
	Created       time.Time `json:"created"`
	// Tags are on the snapshots from which the branch and its ancestors were made. Its own is last.
	Tags []string `json:"tags"`
}

// branchState is what the folder of a branch holds.
type branchState struct {
	name string
	// record is the zero value for a branch of Paimon's.
	record branchRecord
	tags   []string
	// version is 0 without a snapshot.
	version    uint64
	unfinished bool
}

// needsTag says whether the branch relies on a tag of graft's in a branch, which may be itself.
func (b branchState) needsTag(tag, in string) bool {
	return slices.Contains(b.record.Tags, tag) || b.name != in && slices.Contains(b.tags, tag)
}

// tagNames lists the tags of a branch.
func (t *Table) tagNames(ctx context.Context, branch string) (names []string, _ error) {
	entries, err := t.mainBranch().store.List(ctx, branchFolder(branch)+tagDir)
	for _, e := range entries {
		if name, ok := strings.CutPrefix(tagDir+"/"+e.Name, tagPrefix); ok && !e.Dir {
			names = append(names, name)
		}
	}
	return names, err
}

// readBranch fails with fs.ErrNotExist if the branch has no file at all.
func (t *Table) readBranch(ctx context.Context, name string) (b branchState, _ error) {
	root, folder := t.mainBranch().store, branchFolder(name)
	var schemas, versions []uint64
	var record []byte
	var entries []store.Entry
	err := pool.Run(ctx, store.Requests(), 5, func(ctx context.Context, _, i int) (err error) {
		switch i {
		case 0:
			entries, err = root.List(ctx, strings.TrimSuffix(folder, "/"))
		case 1:
			schemas, err = numbered(ctx, root, folder+schemaPrefix)
		case 2:
			versions, err = numbered(ctx, root, folder+snapshotPrefix)
		case 3:
			b.tags, err = t.tagNames(ctx, name)
		default:
			record, err = store.ReadAll(ctx, root, folder+recordFile)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return b, err
	}
	if len(entries) == 0 {
		return b, errNoBranch(root, name)
	}
	if record != nil && json.Unmarshal(record, &b.record) != nil {
		b.record = branchRecord{} // the branch is as good as one of Paimon's
	}
	b.name = name
	if len(versions) > 0 {
		b.version = versions[len(versions)-1]
	}
	if t.isManaged() && len(schemas) > 0 { // its snapshot files may lag
		b.version, err = t.newestInCatalog(ctx, name, b.version)
	}
	b.unfinished = len(schemas) == 0 || b.record.ParentVersion > 0 && b.version == 0
	return b, err
}

// readBranches returns all but the main one, by name.
func (t *Table) readBranches(ctx context.Context) ([]branchState, error) {
	entries, err := t.mainBranch().store.List(ctx, branchDir)
	if err != nil {
		return nil, err
	}
	branches := make([]branchState, len(entries))
	err = pool.Run(ctx, store.Requests(), len(entries), func(ctx context.Context, _, i int) (err error) {
		name, ok := strings.CutPrefix(branchDir+"/"+entries[i].Name, branchPrefix)
		if !ok || !entries[i].Dir || name == table.MainBranch {
			return nil
		}
		b, err := t.readBranch(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		branches[i] = b
		return err
	})
	return slices.DeleteFunc(branches, func(b branchState) bool { return b.name == "" }), err
}

// storedTag is a tag's file.
type storedTag struct {
	table.Tag
	head head
	// original is the branch from whose tag of the same name Paimon has made this one's branch.
	original string
}

// readTag fails with fs.ErrNotExist if the branch has no such tag.
func (t *Table) readTag(ctx context.Context, branch, name string) (tag storedTag, _ error) {
	main, file := t.mainBranch(), branchFolder(branch)+tagPrefix+name
	info, err := main.store.Stat(ctx, file)
	if err != nil {
		return tag, err
	}
	data, err := store.ReadAll(ctx, main.store, file)
	if err != nil {
		return tag, err
	}
	tag.head, err = main.parseHead(table.Head{Name: file, Data: data})
	tag.Tag = table.Tag{Name: name, Branch: branch, Version: tag.head.ID, Created: info.Modified.UTC()}
	return tag, err
}

// refs is all tags and branches of a table.
type refs struct {
	branches []branchState
	tags     []storedTag
}

// readRefs reads the tags for whose names wanted is true.
func (t *Table) readRefs(ctx context.Context, wanted func(tag string) bool) (r refs, err error) {
	main := branchState{name: table.MainBranch}
	main.tags, err = t.tagNames(ctx, main.name)
	if err == nil {
		r.branches, err = t.readBranches(ctx)
	}
	if err != nil {
		return r, err
	}
	for _, b := range append([]branchState{main}, r.branches...) {
		for _, name := range b.tags {
			if wanted(name) {
				r.tags = append(r.tags, storedTag{Tag: table.Tag{Name: name, Branch: b.name}})
			}
		}
	}
	err = pool.Run(ctx, store.Requests(), len(r.tags), func(ctx context.Context, _, i int) (err error) {
		r.tags[i], err = t.readTag(ctx, r.tags[i].Branch, r.tags[i].Name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	r.tags = slices.DeleteFunc(r.tags, func(tag storedTag) bool { return tag.Version == 0 })
	r.findOriginals()
	return r, err
}

// findOriginals sorts the tags by name, and marks the copies that branches began with. Of equal
// tags, the original is the one on the main branch, or else the oldest.
func (r refs) findOriginals() {
	slices.SortStableFunc(r.tags, func(a, b storedTag) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return cmp.Or(cmp.Compare(min(len(branchFolder(a.Branch)), 1), min(len(branchFolder(b.Branch)), 1)), a.Created.Compare(b.Created))
	})
	type identity struct{ name, list string }
	first := map[identity]string{}
	for i := range r.tags {
		tag := &r.tags[i]
		id := identity{tag.Name, tag.head.Delta}
		tag.original = first[id]
		first[id] = cmp.Or(first[id], tag.Branch)
	}
}

func isUsersTag(name string) bool { return !isBranchTag(name) }

// describe infers the origin of a branch of Paimon's from the tag that it began with.
func (r refs) describe(b branchState) table.Branch {
	described := table.Branch{Name: b.name, Version: b.version, Parent: b.record.Parent, ParentVersion: b.record.ParentVersion, Created: b.record.Created}
	if b.unfinished {
		described.Version = 0
	}
	for _, tag := range r.tags {
		if b.record.Parent == "" && tag.Branch == b.name && tag.original != "" && (described.Parent == "" || tag.Version < described.ParentVersion) {
			described.Parent, described.ParentVersion, described.Created = tag.original, tag.Version, tag.Created
		}
	}
	described.Parent = cmp.Or(described.Parent, table.MainBranch)
	described.Empty = b.version == 0 && !b.unfinished
	return described
}

// Branches implements table.Branched.
func (t *Table) Branches(ctx context.Context) ([]table.Branch, error) {
	r, err := t.readRefs(ctx, isUsersTag)
	if err != nil {
		return nil, err
	}
	branches := []table.Branch{}
	for _, b := range r.branches {
		branches = append(branches, r.describe(b))
	}
	return branches, nil
}
