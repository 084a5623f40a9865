package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/store/resolve"
)

// The data files of a table, read on their own, give replaced and deleted rows, and may
// lack columns. So no file inside a table is taken as a source.

// has reports whether a folder has a layout.
func (t *tableFinder) has(ctx context.Context, folder string, l *layout.Layout) (bool, error) {
	root, err := t.stores.At(ctx, folder)
	if err != nil {
		return false, err
	}
	found, err := l.IsAt(ctx, root)
	return found, unlessForbidden(err)
}

// unlessForbidden drops the error of a folder that cannot be listed. Users often may
// read their source but not the folders above it.
func unlessForbidden(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// layoutAmong returns the layout of a folder with these entries, or nil.
func (t *tableFinder) layoutAmong(ctx context.Context, folder string, entries []store.Entry) (*layout.Layout, error) {
	for _, l := range layout.All {
		if !slices.Contains(entries, store.Entry{Name: l.Metadata, Dir: true}) {
			continue
		}
		found, err := t.has(ctx, folder, l)
		if found || err != nil {
			return l, err
		}
	}
	return nil, nil
}

// layoutAt returns the layout of a folder, or nil. It never lists the whole
// folder, which may be huge.
func (t *tableFinder) layoutAt(ctx context.Context, folder string) (*layout.Layout, error) {
	if _, isLocal := store.LocalPath(folder); !isLocal {
		// One request mostly spares one for each layout.
		root, err := t.stores.At(ctx, folder)
		if err != nil {
			return nil, err
		}
		entries, more, err := root.ListFirst(ctx, "", layout.FewEntries)
		if unlessForbidden(err) != nil {
			return nil, err
		}
		if !more {
			return t.layoutAmong(ctx, folder, entries)
		}
	}
	found := make([]bool, len(layout.All))
	err := pool.Run(ctx, len(found), len(found), func(ctx context.Context, _, i int) (err error) {
		found[i], err = t.has(ctx, folder, layout.All[i])
		return err
	})
	if i := slices.Index(found, true); i >= 0 {
		return layout.All[i], nil
	}
	return nil, err
}

// tableFinder finds out which folders are tables, and asks about each only once.
type tableFinder struct {
	stores   resolve.Resolver
	layouts  sync.Map           // from a folder to its *layout.Layout, which is nil for a plain folder
	probing  singleflight.Group // by folder
	resolved map[string]string  // from a local folder to its absolute path without links
}

// notePlain takes note of a folder that is known to be no table.
func (t *tableFinder) notePlain(folder string) {
	if _, isLocal := store.LocalPath(folder); isLocal {
		folder = t.resolveFolder(folder)
	}
	t.layouts.Store(folder, (*layout.Layout)(nil))
}

// probe finds the layouts of some folders, all at once.
func (t *tableFinder) probe(ctx context.Context, folders []string) error {
	var unknown []string
	for _, folder := range folders {
		if _, known := t.layouts.Load(folder); !known {
			unknown = append(unknown, folder)
		}
	}
	// A request may be shared with another path's probe, so a failure here does not cancel it.
	return pool.Each(ctx, len(unknown), unknown, func(_ context.Context, folder string) error {
		_, err, _ := t.probing.Do(folder, func() (_ any, err error) {
			defer fault.Recover(&err)
			found, err := t.layoutAt(ctx, folder)
			if err == nil {
				t.layouts.Store(folder, found)
			}
			return nil, err
		})
		return err
	})
}

// checkOutsideTables refuses a file that belongs to a table.
func (t *tableFinder) checkOutsideTables(ctx context.Context, file string) error {
	folders := foldersAbove(t.resolve(file))
	if err := t.probe(ctx, folders); err != nil {
		return err
	}
	for i, folder := range folders {
		found, _ := t.layouts.Load(folder)
		l := found.(*layout.Layout)
		switch {
		case l == nil:
		case !l.Readable:
			return fault.Unsupported("%s is inside the %s table %s, whose files hold replaced and deleted rows too; export the table to Parquet first", file, l.Format, folder)
		case i == 0: // Lance and Paimon keep no data directly in the table's folder.
		case filepath.Base(folders[i-1]) == layout.ExchangeDir: // rows that were spooled for a merge on Ray
			return nil
		default:
			return fault.Input("%s is inside the %s table %s, whose files hold replaced and deleted rows too; give the table itself, and choose rows with --source-where", file, l.Format, folder)
		}
	}
	return nil
}

// resolve returns where a file really is. A local path that cannot be resolved
// stays as it is, and opening it will report why.
func (t *tableFinder) resolve(file string) string {
	if _, isLocal := store.LocalPath(file); !isLocal {
		return file
	}
	info, err := os.Lstat(file)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return store.RealPath(file)
	}
	return filepath.Join(t.resolveFolder(filepath.Dir(file)), filepath.Base(file))
}

func (t *tableFinder) resolveFolder(folder string) string {
	if t.resolved == nil {
		t.resolved = map[string]string{}
	}
	if t.resolved[folder] == "" {
		t.resolved[folder] = store.RealPath(folder)
	}
	return t.resolved[folder]
}

// foldersAbove returns the folders that hold a path or a URI, the nearest first.
func foldersAbove(location string) (folders []string) {
	if _, isLocal := store.LocalPath(location); isLocal {
		for filepath.Dir(location) != location {
			location = filepath.Dir(location)
			folders = append(folders, location)
		}
		return folders
	}
	bucket := strings.Index(location, "://") + len("://")
	for {
		slash := strings.LastIndexByte(location, '/')
		if slash < bucket {
			return folders
		}
		location = location[:slash]
		folders = append(folders, location)
	}
}
