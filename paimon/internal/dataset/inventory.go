package dataset

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// inventory learns which files the snapshots, changelog entries and tags of all branches
// need. It reads only manifests, and so serves every kind of table and of data file. A file
// goes by its base name, which has a UUID.
type inventory struct {
	main *Table
	// roots has all that were ever seen, by name. One that another process has removed
	// meanwhile still counts, since it may only have been renamed.
	roots map[string]*root

	mu sync.Mutex
	// files numbers each name that any metadata has mentioned, so each file that was once committed.
	files map[string]uint32
	// entries numbers the identities of manifest entries, and filesOf has their files.
	entries map[[16]byte]uint32
	filesOf [][]uint32
	// manifests has both kinds, since many roots share them.
	manifests map[string]func() (*manifestUse, error)
	// hasExternal says that some data file lies outside the table's folder.
	hasExternal bool
	// decoding bounds the manifests that are in memory at once.
	decoding chan struct{}
}

// manifestUse is what a manifest adds and removes, or the files of an index manifest.
type manifestUse struct{ added, removed, files *roaring.Bitmap }

func newInventory(main *Table) *inventory {
	const manifestsAtOnce = 16
	return &inventory{
		main: main, roots: map[string]*root{}, files: map[string]uint32{}, entries: map[[16]byte]uint32{},
		manifests: map[string]func() (*manifestUse, error){}, decoding: make(chan struct{}, manifestsAtOnce),
	}
}

// readRoot fails with fs.ErrNotExist if the file is gone.
func (v *inventory) readRoot(ctx context.Context, name rootName) (*root, error) {
	data, err := store.ReadAll(ctx, v.main.store, name.name)
	if err != nil {
		return nil, err
	}
	r := &root{rootName: name, files: roaring.New(), entries: roaring.New()}
	r.head, err = v.main.parseHead(table.Head{Name: name.name, Data: data})
	if err != nil {
		return nil, err
	}
	links, _ := meta.ParseLinks(data) // it has just been parsed
	if links.Unknown != "" {
		return nil, v.errUnknown(name.name, "the key "+links.Unknown)
	}
	if r.head.Version > 3 {
		return nil, v.errUnknown(name.name, fmt.Sprint("the version ", r.head.Version))
	}
	// The plan of a reassignment of row ids is named by a property.
	if plan := r.head.Properties["row-id-reassign.plan"]; plan != "" {
		r.files.AddMany(v.number(path.Base(plan)))
	}
	if name.dir != tagDir {
		changelog, err := v.readList(ctx, r, links.Changelog)
		if err != nil {
			return nil, err
		}
		r.entries.Or(changelog.added)
		// The first snapshot of a branch names a changelog that expires with its original.
		r.missing = nil
	}
	if name.dir == changelogDir && links.Changelog != "" {
		return r, nil
	}
	return r, v.readData(ctx, r)
}

// readData adds the data files and indexes of a root.
func (v *inventory) readData(ctx context.Context, r *root) error {
	base, err := v.readList(ctx, r, r.head.Base)
	if err != nil {
		return err
	}
	delta, err := v.readList(ctx, r, r.head.Delta)
	if err != nil {
		return err
	}
	if r.dir == changelogDir { // whose changelog is the files that it added
		r.entries.Or(delta.added)
		return nil
	}
	// An entry's identity has its level, so a file that changes its level stays.
	r.entries.Or(roaring.AndNot(roaring.Or(base.added, delta.added), roaring.Or(base.removed, delta.removed)))
	r.files.AddMany(v.number(r.head.Statistics, r.head.IndexManifest))
	indexes, err := v.once(r.head.IndexManifest, func() (*manifestUse, error) { return v.readIndexManifest(ctx, r.head.IndexManifest) })
	if err != nil {
		return r.tolerate(err)
	}
	r.files.Or(indexes.files)
	return nil
}

// missingManifest is the damage of a manifest that is not there at all.
type missingManifest struct{ error }

func (e missingManifest) Unwrap() error { return e.error }

// tolerate notes a missing manifest, and returns any other error.
func (r *root) tolerate(err error) error {
	if _, ok := errors.AsType[missingManifest](err); ok {
		r.missing = err
		return nil
	}
	return err
}

// readWhole is readRecords that refuses an unknown field.
func readWhole[T any](ctx context.Context, v *inventory, kind meta.Container[T], name string) ([]T, error) {
	r, err := readRecords(ctx, v.main, kind, name)
	if errors.Is(err, fault.ErrDamaged) {
		if _, gone := v.main.store.Stat(ctx, manifestDir+name); errors.Is(gone, fs.ErrNotExist) {
			return nil, missingManifest{err}
		}
	}
	if err == nil && r.unknown != "" {
		return nil, v.errUnknown(manifestDir+name, "the field "+r.unknown)
	}
	return r.items, err
}

func (v *inventory) errUnknown(name, what string) error {
	return fault.Unsupported("%s has %s, which graft does not know and which may name files; use Paimon's procedures expire_snapshots and remove_orphan_files, or a newer graft", v.main.store.Path(name), what)
}

// readList adds a manifest list and its manifests to the files of r, and returns their entries.
func (v *inventory) readList(ctx context.Context, r *root, name string) (manifestUse, error) {
	all := manifestUse{added: roaring.New(), removed: roaring.New()}
	r.files.AddMany(v.number(name))
	manifests, err := readWhole(ctx, v, meta.Lists, name)
	if err != nil {
		return all, r.tolerate(err)
	}
	uses := make([]*manifestUse, len(manifests))
	failures := make([]error, len(manifests))
	// A failure must not cancel a read that other roots wait for.
	err = pool.Run(ctx, cap(v.decoding), len(manifests), func(_ context.Context, _, i int) error {
		uses[i], failures[i] = v.once(manifests[i].Name, func() (*manifestUse, error) { return v.readManifest(ctx, manifests[i]) })
		return nil
	})
	for i := 0; i < len(manifests) && err == nil; i++ {
		r.files.AddMany(v.number(manifests[i].Name))
		r.files.AddMany(v.number(meta.Items(manifests[i].ExtraFiles)...))
		if err = r.tolerate(failures[i]); uses[i] != nil {
			all.added.Or(uses[i].added)
			all.removed.Or(uses[i].removed)
		}
	}
	return all, err
}

// once reads a manifest for the first root that asks for it.
func (v *inventory) once(name string, read func() (*manifestUse, error)) (*manifestUse, error) {
	v.mu.Lock()
	if v.manifests[name] == nil {
		v.manifests[name] = sync.OnceValues(func() (*manifestUse, error) {
			v.decoding <- struct{}{}
			defer func() { <-v.decoding }()
			return read()
		})
	}
	result := v.manifests[name]
	v.mu.Unlock()
	return result()
}

func (v *inventory) readManifest(ctx context.Context, m meta.Manifest) (*manifestUse, error) {
	entries, err := readWhole(ctx, v, meta.Manifests, m.Name)
	if err == nil {
		err = v.main.checkEntryCount(m, len(entries))
	}
	if err != nil {
		return nil, err
	}
	use := &manifestUse{added: roaring.New(), removed: roaring.New()}
	for i := range entries {
		if e := &entries[i]; e.Kind == meta.Remove {
			use.removed.Add(v.numberEntry(e))
		} else {
			use.added.Add(v.numberEntry(e))
		}
	}
	return use, nil
}

func (v *inventory) readIndexManifest(ctx context.Context, name string) (*manifestUse, error) {
	indexes, err := readWhole(ctx, v, meta.IndexManifests, name)
	if err != nil {
		return nil, err
	}
	use := &manifestUse{files: roaring.New()}
	for _, index := range indexes {
		use.files.AddMany(v.number(index.Name, baseOfExternal(index.ExternalPath)))
	}
	return use, nil
}

// baseOfExternal matters if an external path leads back into the table's folder.
func baseOfExternal(external *string) string {
	if external == nil {
		return ""
	}
	return path.Base(*external)
}

// number returns the numbers of files, but for empty names.
func (v *inventory) number(names ...string) (numbers []uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range names {
		if name == "" {
			continue
		}
		name = path.Base(name)
		n, seen := v.files[name]
		if !seen {
			n = uint32(len(v.files))
			v.files[name] = n
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func (v *inventory) numberEntry(e *meta.Entry) uint32 {
	files := v.number(append([]string{e.File.Name, baseOfExternal(e.File.ExternalPath)}, e.File.ExtraFiles...)...)
	digest := sha256.Sum256(fmt.Appendf(nil, "%#v", identify(e)))
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hasExternal = v.hasExternal || e.File.ExternalPath != nil
	n, seen := v.entries[[16]byte(digest[:])]
	if !seen {
		n = uint32(len(v.filesOf))
		v.entries[[16]byte(digest[:])] = n
		v.filesOf = append(v.filesOf, files)
	}
	return n
}

// wasCommitted says whether any metadata mentions a file. If not, it may be a running writer's.
func (v *inventory) wasCommitted(name string) bool {
	_, known := v.files[path.Base(name)]
	return known
}

// neededBy returns a test for the files that some of the roots need.
func (v *inventory) neededBy(counts func(*root) bool) (isNeeded func(name string) bool) {
	files, entries := roaring.New(), roaring.New()
	for _, r := range v.roots {
		if counts(r) {
			files.Or(r.files)
			entries.Or(r.entries)
		}
	}
	for n := range roaring.Values(entries) {
		files.AddMany(v.filesOf[n])
	}
	return func(name string) bool {
		n, known := v.files[path.Base(name)]
		return known && files.Contains(n)
	}
}
