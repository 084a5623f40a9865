package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// inventory records which files each manifest refers to.
//
// It knows a file by the last part of its name alone, and an index segment by its
// id, under whatever base a manifest puts them. A branch spells the path of its
// parent as it was when the branch was made, so paths cannot be compared. Names
// are random, and a coincidence only keeps a file.
type inventory struct {
	// root is the store of the main branch, and the manifests are named as it has them.
	root store.Store

	mutex     sync.Mutex
	numbers   map[string]uint32 // of files, so that a set of them is a bitmap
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
	err = pool.Each(ctx, store.Requests(), unread, func(ctx context.Context, name string) error {
		usage, files, err := dataset.ReadUsage(ctx, c.root, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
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

// contains says whether a set of file numbers has a file.
func (c *inventory) contains(set *roaring.Bitmap, file string) bool {
	number, known := c.numbers[file]
	return known && set.Contains(number)
}

// everUsed returns the files that any manifest read so far refers to, removed or not.
func (c *cleanup) everUsed() *roaring.Bitmap {
	all := roaring.New()
	for _, n := range c.manifests {
		all.Or(n.files)
	}
	return all
}

// findNeeded returns what the remaining versions and the branches need now, and the
// transaction of a restore that is under way, if there is one.
func (c *cleanup) findNeeded(ctx context.Context) (needed *roaring.Bitmap, restoring string, err error) {
	writers, err := c.listPending(ctx)
	if err != nil {
		return nil, "", err
	}
	kept, err := c.readKept(ctx)
	if err != nil {
		return nil, "", err
	}
	needed = roaring.New()
	for _, name := range kept {
		if err := c.manifests[name].Refusal; err != nil {
			return nil, "", err
		}
		needed.Or(c.manifests[name].files)
	}
	for _, w := range writers {
		if w.restores > 0 && !c.contains(needed, path.Base(w.name)) {
			restoring = w.name
		}
	}
	return needed, restoring, nil
}

// readKept reads the manifests that stay, and returns their names. It lists them again
// whenever another cleanup has removed one, because a version that the listing lacks may
// have inherited its files.
func (c *cleanup) readKept(ctx context.Context) ([]string, error) {
	const tries = 20
	for range tries {
		kept, err := c.manifestsOf(ctx, c.branch)
		if err != nil {
			return nil, err
		}
		kept = slices.DeleteFunc(kept, func(name string) bool { return c.removed[name] })
		if len(kept) == 0 {
			break
		}
		refs, err := c.readReferences(ctx)
		if err != nil {
			return nil, err
		}
		kept = append(kept, refs.manifests...)
		if all, err := c.read(ctx, kept); all || err != nil {
			return kept, err
		}
	}
	return nil, fault.Conflict("the versions of %s kept vanishing during the cleanup; run it again", c.store.Path(""))
}

// chooseFiles returns the files to remove. A young file that no version has had stays, and
// so do the others of its owner, since they may belong to a running writer.
func (c *cleanup) chooseFiles(objects []store.Object, needed *roaring.Bitmap) (garbage []store.Object) {
	known, young := c.everUsed(), map[string]bool{}
	for _, o := range objects {
		if c.isYoung(o) {
			young[ownerOf(o.Name)] = true
		}
	}
	for _, o := range objects {
		switch owner := ownerOf(o.Name); {
		case owner == "" || c.contains(needed, owner) || c.contains(needed, path.Base(o.Name)):
		case young[owner] && !c.contains(known, owner):
			c.YoungFiles++
		default:
			garbage = append(garbage, o)
		}
	}
	return garbage
}

// ownerOf returns the name by which a manifest would keep a file alive, or "" for
// a file that is not of a kind that a cleanup removes.
func ownerOf(name string) string {
	parts := strings.Split(name, "/")
	if len(parts) < 2 || !plainName.MatchString(parts[1]) {
		return ""
	}
	dir, entry, direct, extension := parts[0], parts[1], len(parts) == 2, path.Ext(name)
	switch {
	case dir == dataset.DataDir && len(parts) == 3 && extension == ".blob":
		return entry + ".lance"
	case dir == layout.ExchangeDir && (len(parts) == 3 || len(parts) == 4): // left by a coordinator that died
		return name
	case dir == dataset.DataDir && direct && extension == ".lance",
		dir == dataset.TransactionsDir && direct && extension == ".txn",
		dir == dataset.VersionsDir && direct && extension == ".tmp" && entry[0] == '.',
		dir == dataset.IndicesDir && !direct && isUUID(entry),
		dir == dataset.DeletionsDir && direct && (extension == ".bin" || extension == ".arrow") && strings.Count(entry, "-") == 2:
		return entry
	}
	return ""
}

// plainName matches the names that a manifest and a store surely spell alike, since
// they have nothing that either would escape.
var plainName = regexp.MustCompile(`^[\w.-]*$`)

func isUUID(name string) bool {
	id, err := uuid.Parse(name)
	return err == nil && id.String() == name
}
