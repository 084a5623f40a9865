package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// The folders of tags and branches.
const (
	tagsDir     = "_refs/tags"
	branchesDir = "_refs/branches"
	treeDir     = "tree"
)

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
	// Lance writes the folder of a new branch before its reference.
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

// pendingTransaction is a transaction file that belongs to no version, and whose writer may
// still be running. It has read one version, and may be about to restore another.
type pendingTransaction struct {
	name           string
	read, restores uint64
}

func (c *cleanup) listPending(ctx context.Context) (list []pendingTransaction, err error) {
	objects, err := c.store.Walk(ctx, dataset.TransactionsDir)
	if err != nil {
		return nil, err
	}
	known := c.everUsed()
	for _, o := range objects {
		digits, _, _ := strings.Cut(path.Base(o.Name), "-")
		read, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || !c.isYoung(o) || c.contains(known, path.Base(o.Name)) {
			continue
		}
		data, err := store.ReadAll(ctx, c.store, o.Name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		var t pb.Transaction
		_ = proto.Unmarshal(data, &t) // if it is half written, its writer has yet to make its checks
		list = append(list, pendingTransaction{o.Name, read, t.GetRestore().GetVersion()})
	}
	return list, nil
}
