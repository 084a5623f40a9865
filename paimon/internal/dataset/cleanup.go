package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

const tagDir = "tag"

var (
	// snapshotFiles matches the files from which all that a table needs can be reached.
	snapshotFiles = regexp.MustCompile(`^(branch/.+/)?(snapshot/snapshot-\d+|changelog/changelog-\d+|tag/tag-[^/]+)$`)
	// graftFiles matches the data, index and manifest files that graft writes, and what it
	// keeps only for the span of a merge or a commit.
	graftFiles = regexp.MustCompile(`(^manifest|^index|(^|/)bucket-\d+)/[^/]*` + nameMarker + `[0-9a-f-]{36}-0(\.parquet)?$|^` + layout.ExchangeDir + `/|^(snapshot|schema)/\.[A-Z2-7]+\.tmp$`)
)

// Cleanup removes the files of graft's that no snapshot, tag or branch needs, once
// they are older than the grace period. The table must be newly opened.
func (t *Table) Cleanup(ctx context.Context, options table.CleanupOptions) (r table.CleanupResult, err error) {
	const expiry = "Paimon's own procedure expire_snapshots removes old versions"
	if options.OlderThan != 0 {
		return r, fault.Unsupported("--older-than is for Lance tables; %s, and graft cleanup only the files of failed merges", expiry)
	}
	grace := cmp.Or(options.Grace, table.DefaultAge)
	// A table of another kind is refused.
	if _, err := t.At(ctx, 0); err != nil {
		return r, err
	}
	start := time.Now()
	objects, err := t.store.Walk(ctx, "")
	if err != nil {
		return r, err
	}
	needed, err := t.filesInUse(ctx)
	if err != nil {
		return r, err
	}
	for _, o := range slices.Clone(objects) {
		if inner, ok := strings.CutSuffix(o.Name, "/"+schemaPrefix+"0"); ok { // another table lies in this one's folder
			objects = slices.DeleteFunc(objects, func(o store.Object) bool { return strings.HasPrefix(o.Name, inner+"/") })
		}
	}
	r = table.NewCleanupResult()
	r.Notes = []string{expiry}
	for _, o := range objects {
		switch {
		case !graftFiles.MatchString(o.Name) || needed[path.Base(o.Name)]:
		case grace > 0 && start.Sub(o.Modified) < grace:
			r.YoungFiles++
		default:
			table.AddRemoved(&r, o)
		}
	}
	slices.Sort(r.Files)
	if options.DryRun {
		return r, nil
	}
	return r, pool.Each(ctx, store.Requests(), r.Files, t.store.Delete)
}

// filesInUse returns the base names of all files in use. It reads the snapshots first,
// because one may be copied to a tag or a changelog just before it expires.
func (t *Table) filesInUse(ctx context.Context) (needed map[string]bool, err error) {
	needed = map[string]bool{}
	var visit func(dir string) error
	visit = func(dir string) error {
		entries, err := t.store.List(ctx, dir) // which, unlike Walk, follows links
		for i := 0; i < len(entries) && err == nil; i++ {
			if name := dir + "/" + entries[i].Name; entries[i].Dir {
				err = visit(name)
			} else if snapshotFiles.MatchString(name) {
				err = t.addFilesOf(ctx, name, needed)
			}
		}
		return err
	}
	for _, dir := range []string{"snapshot", "changelog", tagDir, "branch"} {
		if err := visit(dir); err != nil {
			return nil, err
		}
	}
	return needed, nil
}

// addFilesOf adds the base names of all that a snapshot leads to. The files that it
// removes count too, since a reader of its changes needs them.
func (t *Table) addFilesOf(ctx context.Context, root string, needed map[string]bool) error {
	data, err := store.ReadAll(ctx, t.store, root)
	if errors.Is(err, fs.ErrNotExist) { // it has expired meanwhile
		return nil
	} else if err != nil {
		return err
	}
	h, err := t.parseHead(table.Head{Name: root, Data: data})
	if err != nil {
		return err
	}
	needed[h.Base], needed[h.Delta], needed[h.IndexManifest] = true, true, true
	c, err := t.readContents(ctx, h)
	if err != nil {
		return err
	}
	for _, index := range c.indexes.items {
		needed[index.Name] = true
	}
	unseen := slices.DeleteFunc(c.manifests.items, func(m meta.Manifest) bool { return needed[m.Name] })
	entries, err := t.readEntries(ctx, unseen)
	for _, m := range unseen {
		needed[m.Name] = true
	}
	for _, e := range entries.items {
		needed[e.File.Name] = true
	}
	return err
}
