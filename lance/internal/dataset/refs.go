package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// tagFile is the content of a file in tagsDir. A branch of nil is the main one.
type tagFile struct {
	Branch       *string           `json:"branch"`
	Version      uint64            `json:"version"`
	CreatedAt    time.Time         `json:"createdAt"`
	UpdatedAt    time.Time         `json:"updatedAt"`
	ManifestSize int               `json:"manifestSize"`
	Metadata     map[string]string `json:"metadata"`
}

// branchFile is the content of a file in branchesDir.
type branchFile struct {
	ParentBranch *string `json:"parentBranch"`
	// Identifier is how Lance finds a branch's descendants. It has a pair for each ancestor
	// below main and then one for the branch: the version that it was made from, and a UUID.
	Identifier struct {
		VersionMapping [][2]any `json:"version_mapping"`
	} `json:"identifier"`
	ParentVersion uint64            `json:"parentVersion"`
	CreateAt      int64             `json:"createAt"` // so spelled, in seconds
	ManifestSize  int               `json:"manifestSize"`
	Metadata      map[string]string `json:"metadata"`
}

// storedBranch is how Lance's files name a branch.
func storedBranch(name string) *string {
	if name == table.MainBranch {
		return nil
	}
	return &name
}

func branchOfStored(name *string) string {
	if name == nil {
		return table.MainBranch
	}
	return cmp.Or(*name, table.MainBranch)
}

// readRef decodes a reference's file, of which version is a field.
func readRef(ctx context.Context, root store.Store, name string, into any, version *uint64) error {
	data, err := store.ReadAll(ctx, root, name)
	if err == nil && (json.Unmarshal(data, into) != nil || *version == 0) {
		return errNoVersion(root, name)
	}
	return err
}

func errNoVersion(root store.Store, name string) error {
	return fault.Damaged("%s does not name a version; correct or remove it", root.Path(name))
}

func readTag(ctx context.Context, root store.Store, file, name string) (table.Tag, error) {
	var f tagFile
	err := readRef(ctx, root, file, &f, &f.Version)
	return table.Tag{Name: name, Branch: branchOfStored(f.Branch), Version: f.Version, Created: f.CreatedAt.UTC()}, err
}

// readBranch leaves the branch's newest version at 0.
func readBranch(ctx context.Context, root store.Store, file, name string) (table.Branch, error) {
	var f branchFile
	err := readRef(ctx, root, file, &f, &f.ParentVersion)
	return f.describe(name), err
}

func (f *branchFile) describe(name string) table.Branch {
	return table.Branch{Name: name, Parent: branchOfStored(f.ParentBranch), ParentVersion: f.ParentVersion, Created: time.Unix(f.CreateAt, 0).UTC()}
}

// readRefs reads all references in a folder, in the order of their names. It leaves out
// those that are dropped meanwhile.
func readRefs[T any](ctx context.Context, root store.Store, dir string, read func(ctx context.Context, root store.Store, file, name string) (T, error)) ([]T, error) {
	entries, err := root.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	type listed struct {
		file, name string
		ref        T
		found      bool
	}
	var all []*listed
	for _, e := range entries {
		file := dir + "/" + e.Name
		escaped, isRef := strings.CutSuffix(e.Name, ".json")
		name, err := url.PathUnescape(escaped)
		switch {
		case e.Dir:
			return nil, fault.Unsupported("%s is a folder, where graft knows only references; use Lance for this table's tags, branches and cleanup", root.Path(file))
		case !isRef:
		case err != nil || !fs.ValidPath(name) || name == ".":
			return nil, errNoVersion(root, file)
		default:
			all = append(all, &listed{file: file, name: name})
		}
	}
	slices.SortFunc(all, func(a, b *listed) int { return cmp.Compare(a.name, b.name) })
	err = pool.Each(ctx, store.Requests(), all, func(ctx context.Context, l *listed) (err error) {
		l.ref, err = read(ctx, root, l.file, l.name)
		l.found = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	refs := []T{}
	for _, l := range all {
		if l.found {
			refs = append(refs, l.ref)
		}
	}
	return refs, err
}

// References are the tags and the branches of a table.
type References struct {
	Tags []table.Tag
	// Branches lack their newest versions.
	Branches []table.Branch
}

// ReadReferences takes the store of the main branch.
func ReadReferences(ctx context.Context, root store.Store) (r References, err error) {
	r.Tags, err = readRefs(ctx, root, tagsDir, readTag)
	if err == nil {
		r.Branches, err = readRefs(ctx, root, branchesDir, readBranch)
	}
	return r, err
}

// Holders returns the versions of a branch that references need. Each comes with those
// references, as in "tag v1".
func (r References) Holders(branch string) map[uint64][]string {
	holders := map[uint64][]string{}
	for _, tag := range r.Tags {
		if tag.Branch == branch {
			holders[tag.Version] = append(holders[tag.Version], "tag "+tag.Name)
		}
	}
	for _, child := range r.Branches {
		if child.Parent == branch {
			holders[child.ParentVersion] = append(holders[child.ParentVersion], "branch "+child.Name)
		}
	}
	return holders
}
