package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// The folders of tags and branches.
const (
	tagsDir     = "_refs/tags"
	branchesDir = "_refs/branches"
	treeDir     = "tree"
)

// inventory records what manifests need.
//
// It knows a file by the last part of its name alone, and an index segment by its
// id, under whatever base a manifest puts them. A branch spells the path of its
// parent as it was when the branch was made, so paths cannot be compared. Names
// are random, and a coincidence only keeps a file.
type inventory struct {
	store store.Store

	mutex     sync.Mutex
	numbers   map[string]uint32
	manifests map[string]*manifestUsage
}

// manifestUsage is what one manifest refers to.
type manifestUsage struct {
	dataset.Usage
	files *roaring.Bitmap
}

// read adds the manifests that are new to c, and says whether all were there.
func (c *inventory) read(ctx context.Context, names []string) (all bool, err error) {
	unread := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.manifests[name] != nil })
	err = pool.Each(ctx, dataset.RequestsAtOnce, unread, func(ctx context.Context, name string) error {
		data, err := store.ReadAll(ctx, c.store, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		usage, files, err := dataset.ParseUsage(c.store, name, data)
		if err == nil {
			c.add(name, usage, files)
		}
		return err
	})
	return !slices.ContainsFunc(unread, func(name string) bool { return c.manifests[name] == nil }), err
}

func (c *inventory) add(name string, usage dataset.Usage, files []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	set := roaring.New()
	for _, file := range files {
		file = path.Base(file)
		if _, known := c.numbers[file]; !known {
			c.numbers[file] = uint32(len(c.numbers))
		}
		set.Add(c.numbers[file])
	}
	set.RunOptimize()
	c.manifests[name] = &manifestUsage{usage, set}
}

// contains says whether a set of the census has a file.
func (c *inventory) contains(set *roaring.Bitmap, file string) bool {
	number, known := c.numbers[file]
	return known && set.Contains(number)
}

// manifestsIn lists the manifests in a folder of versions, detached ones too.
func manifestsIn(ctx context.Context, root store.Store, dir string) (names []string, err error) {
	entries, err := root.List(ctx, dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name, ".manifest") {
			names = append(names, dir+"/"+e.Name)
		}
	}
	return names, err
}

// references is what tags and branches hold on to.
type references struct {
	versions  map[uint64]string // of the main line, with the reason
	manifests []string          // of all branches
	tags      map[string]uint64 // the version of the main line, or 0 for one of a branch
	branches  []string
}

func readReferences(ctx context.Context, root store.Store) (references, error) {
	r := references{versions: map[uint64]string{}, tags: map[string]uint64{}}
	// A branch has its tree before it has its reference.
	tree, err := root.Walk(ctx, treeDir)
	if err != nil {
		return r, err
	}
	for _, object := range tree {
		if path.Base(path.Dir(object.Name)) == dataset.VersionsDir && strings.HasSuffix(object.Name, ".manifest") {
			r.manifests = append(r.manifests, object.Name)
			r.branches = append(r.branches, strings.TrimPrefix(path.Dir(path.Dir(object.Name)), treeDir+"/"))
		}
	}
	for _, dir := range []string{tagsDir, branchesDir} {
		entries, err := root.List(ctx, dir)
		if err != nil {
			return r, err
		}
		for _, e := range entries {
			if e.Dir {
				return r, fault.Unsupported("%s is a folder, where graft knows only references; clean this table up with Lance", root.Path(dir+"/"+e.Name))
			}
			if strings.HasSuffix(e.Name, ".json") {
				if err := r.add(ctx, root, dir, e.Name); err != nil {
					return r, err
				}
			}
		}
	}
	slices.Sort(r.manifests)
	slices.Sort(r.branches)
	r.manifests, r.branches = slices.Compact(r.manifests), slices.Compact(r.branches)
	return r, nil
}

func (r *references) add(ctx context.Context, root store.Store, dir, file string) error {
	data, err := store.ReadAll(ctx, root, dir+"/"+file)
	if err != nil {
		return err
	}
	var ref struct {
		Branch, ParentBranch   string
		Version, ParentVersion *uint64
	}
	name, nameErr := url.PathUnescape(strings.TrimSuffix(file, ".json"))
	err = errors.Join(nameErr, json.Unmarshal(data, &ref))
	kind, line, version := "tag ", ref.Branch, ref.Version
	if dir == branchesDir {
		kind, line, version = "branch ", ref.ParentBranch, ref.ParentVersion
	}
	if err != nil || version == nil || !fs.ValidPath(name) {
		return fault.Damaged("%s does not name a version; correct or remove it", root.Path(dir+"/"+file))
	}
	if line == "" || line == "main" {
		r.versions[*version] = strings.TrimPrefix(r.versions[*version]+" and "+kind+name, " and ")
	} else {
		*version = 0
	}
	if dir == tagsDir {
		r.tags[name] = *version
		return nil
	}
	linked, err := manifestsIn(ctx, root, path.Join(treeDir, name, dataset.VersionsDir)) // the walk follows no links
	r.manifests, r.branches = append(r.manifests, linked...), append(r.branches, name)
	return err
}
