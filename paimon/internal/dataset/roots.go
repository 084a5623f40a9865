package dataset

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
)

// root is a snapshot file, or a copy of one.
type root struct {
	rootName
	head head
	// It needs files, and the files of entries.
	files, entries *roaring.Bitmap
	// missing is the error for a manifest that is gone.
	missing error
}

// rootName is the name of a root in the table's folder, and its parts.
type rootName struct {
	name string
	// folder is empty for the main branch, and otherwise ends in a slash.
	folder string
	// dir is snapshotDir, changelogDir or tagDir, and label the number or the tag's name.
	dir, label string
}

var rootNames = lazy.Regexp(`^(branch/.+/)?(?:(snapshot)/snapshot-(\d+)|(changelog)/changelog-(\d+)|(tag)/tag-([^/]+))$`)

func parseRootName(name string) (_ rootName, ok bool) {
	parts := rootNames().FindStringSubmatch(name)
	if parts == nil {
		return rootName{}, false
	}
	return rootName{name, parts[1], parts[2] + parts[4] + parts[6], parts[3] + parts[5] + parts[7]}, true
}

// update reads the roots that are new. If one vanishes before it is read, a copy of it may
// have been made since the listing, and so update lists them again.
func (v *inventory) update(ctx context.Context) error {
	const mostPasses = 20
	for range mostPasses {
		names, err := v.listRoots(ctx, "")
		if err != nil {
			return err
		}
		complete, err := v.readRoots(ctx, names)
		if complete || err != nil {
			return err
		}
	}
	return fault.Conflict("another process keeps removing snapshots or tags of %s; run this again when it is done", v.main.store.Path(""))
}

// listRoots lists a branch's snapshots first, because one may be copied to a changelog entry
// or a tag just before it expires. It uses List, which unlike Walk follows links.
func (v *inventory) listRoots(ctx context.Context, folder string) (names []rootName, _ error) {
	for _, dir := range []string{snapshotDir, changelogDir, tagDir} {
		entries, err := v.main.store.List(ctx, folder+dir)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			name, isRoot := parseRootName(folder + dir + "/" + e.Name)
			if isRoot && e.Dir {
				return nil, fault.Unsupported("%s is a folder, as a slash in a tag's name makes one, and graft cannot tell what that needs; rename the tag with Paimon", v.main.store.Path(name.name))
			}
			if isRoot {
				names = append(names, name)
			}
		}
	}
	// Paimon nests the folder of a branch that has a slash in its name.
	above := folder
	if folder == "" {
		above = branchDir + "/"
	}
	entries, err := v.main.store.List(ctx, path.Clean(above))
	for i := 0; i < len(entries) && err == nil; i++ {
		if e := entries[i]; e.Dir && !isBranchOwn(e.Name) {
			var more []rootName
			more, err = v.listRoots(ctx, above+e.Name+"/")
			names = append(names, more...)
		}
	}
	return names, err
}

// readRoots says whether all the roots were still there.
func (v *inventory) readRoots(ctx context.Context, names []rootName) (complete bool, _ error) {
	newest := map[string]uint64{}
	for _, name := range names {
		if name.dir == snapshotDir {
			newest[name.folder] = max(newest[name.folder], name.number())
		}
	}
	// The name of a tag can get other content.
	names = slices.DeleteFunc(names, func(name rootName) bool { return name.dir != tagDir && v.roots[name.name] != nil })
	roots := make([]*root, len(names))
	err := pool.Run(ctx, store.Requests(), len(names), func(ctx context.Context, _, i int) error {
		name := names[i]
		r, err := v.readRoot(ctx, name)
		// Paimon's expiry removes the manifests of an old snapshot before the snapshot.
		mustBeWhole := name.dir == tagDir || name.dir == snapshotDir && name.number() == newest[name.folder]
		if err == nil && r.missing != nil && mustBeWhole {
			_, err = v.main.store.Stat(ctx, name.name)
			if err == nil {
				return fault.Wrap(v.main.store.Path(name.name), r.missing)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		roots[i] = r
		return err
	})
	for _, r := range roots {
		if r != nil {
			v.roots[r.name] = r
		}
	}
	return !slices.Contains(roots, nil), err
}

// number is that of a snapshot or a changelog entry.
func (n rootName) number() uint64 {
	number, _ := strconv.ParseUint(n.label, 10, 64) // one that is too long is the largest
	return number
}
