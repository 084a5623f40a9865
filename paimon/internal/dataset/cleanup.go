package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

const tagDir = "tag"

var (
	// roots matches the files from which all that a table needs can be reached.
	roots = regexp.MustCompile(`^(branch/[^/]+/)?(snapshot/snapshot-\d+|changelog/changelog-\d+|tag/tag-[^/]+)$`)
	// ours matches the data, index and manifest files that graft writes, and what it
	// keeps only for the span of a merge or a commit.
	ours = regexp.MustCompile(`(^manifest|^index|(^|/)bucket-\d+)/[^/]*` + mark + `[0-9a-f-]{36}-0(\.parquet)?$|^` + table.ExchangeDir + `/|^(snapshot|schema)/\.[A-Z2-7]+\.tmp$`)
)

// Cleanup removes the files of graft's that no snapshot, tag or branch needs, once
// they are as old as grace. It returns them, and the number that are younger.
func (t Table) Cleanup(ctx context.Context, grace time.Duration, dryRun bool) (removed []store.Object, young int, err error) {
	f, err := t.open(ctx)
	if err != nil {
		return nil, 0, err
	}
	// A table of another kind is refused.
	if _, err := f.latest(ctx); err != nil {
		return nil, 0, err
	}
	start := time.Now()
	objects, err := f.store.Walk(ctx, "")
	if err != nil {
		return nil, 0, err
	}
	// The second listing has the snapshots that were committed during the first.
	later, err := f.store.Walk(ctx, "snapshot")
	if err != nil {
		return nil, 0, err
	}
	needed := map[string]bool{}
	for _, o := range slices.Concat(objects, later) {
		if roots.MatchString(o.Name) && !needed[o.Name] {
			if err := f.addNeeds(ctx, o.Name, needed); err != nil {
				return nil, 0, err
			}
		}
	}
	for _, o := range objects {
		switch {
		case !ours.MatchString(o.Name) || needed[path.Base(o.Name)]:
		case grace > 0 && start.Sub(o.Modified) < grace:
			young++
		default:
			removed = append(removed, o)
		}
	}
	slices.SortFunc(removed, func(a, b store.Object) int { return cmp.Compare(a.Name, b.Name) })
	if !dryRun {
		err = each(len(removed), func(i int) error { return f.store.Delete(ctx, removed[i].Name) })
	}
	return removed, young, err
}

// addNeeds adds the base names of all that a snapshot leads to. The files that it
// removes count too, since a reader of its changes needs them.
func (f *folder) addNeeds(ctx context.Context, root string, needed map[string]bool) error {
	h, err := f.readHead(ctx, root)
	if errors.Is(err, fs.ErrNotExist) { // it has expired meanwhile
		return nil
	} else if err != nil {
		return err
	}
	needed[root], needed[h.Base], needed[h.Delta], needed[h.IndexManifest] = true, true, true, true
	c, err := f.readContents(ctx, h)
	if err != nil {
		return err
	}
	for _, index := range c.indexes.items {
		needed[index.Name] = true
	}
	unseen := slices.DeleteFunc(c.manifests.items, func(m meta.Manifest) bool { return needed[m.Name] })
	entries, err := f.readEntries(ctx, unseen)
	for _, m := range unseen {
		needed[m.Name] = true
	}
	for _, e := range entries.items {
		needed[e.File.Name] = true
	}
	f.decoded.Clear()
	return err
}
