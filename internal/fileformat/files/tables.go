package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// tableLayout tells the folder of a table. The data files of a table, read on
// their own, give replaced and deleted rows, and may lack columns.
type tableLayout struct {
	format   string
	metadata string         // a subfolder that every such table has
	file     *regexp.Regexp // matches some of the first names in that subfolder
	readable bool           // as a source, when the whole table is given
}

var tableLayouts = []tableLayout{
	{"Lance", "_versions", regexp.MustCompile(`^\w+\.manifest`), true},
	{"Paimon", "schema", regexp.MustCompile(`^schema-\d+$`), true},
	{"Delta", "_delta_log", regexp.MustCompile(``), false},
	{"Hudi", ".hoodie", regexp.MustCompile(``), false},
	{"Iceberg", "metadata", regexp.MustCompile(`^(v\d+|\d+-[-0-9a-f]{36})(\.gz)?\.metadata\.json|-m\d+\.avro$`), false},
}

// isAt reports whether a folder has this layout.
func (l *tableLayout) isAt(ctx context.Context, folder string) (bool, error) {
	entries, _, err := listFirst(ctx, folder, l.metadata)
	return slices.ContainsFunc(entries, func(e store.Entry) bool { return l.file.MatchString(e.Name) }), err
}

// listFirst returns the first names in a subfolder, and whether there are more.
func listFirst(ctx context.Context, folder, subfolder string) ([]store.Entry, bool, error) {
	const enough = 100 // to get past temporary files and checksums
	root, err := store.At(ctx, folder)
	if err != nil {
		return nil, false, err
	}
	entries, more, err := root.ListFirst(ctx, subfolder, enough)
	// Users often may read their source but not the folders above it.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil, false, nil
	}
	return entries, more, err
}

// layoutAmong returns the layout of a folder with these entries, or nil.
func layoutAmong(ctx context.Context, folder string, entries []store.Entry) (*tableLayout, error) {
	for i := range tableLayouts {
		layout := &tableLayouts[i]
		if !slices.Contains(entries, store.Entry{Name: layout.metadata, Dir: true}) {
			continue
		}
		found, err := layout.isAt(ctx, folder)
		if found || err != nil {
			return layout, err
		}
	}
	return nil, nil
}

// layoutAt returns the layout of a folder, or nil. It never lists the whole
// folder, which may be huge.
func layoutAt(ctx context.Context, folder string) (*tableLayout, error) {
	if _, isLocal := store.LocalPath(folder); !isLocal {
		// One request mostly spares one for each layout.
		entries, more, err := listFirst(ctx, folder, "")
		if err != nil {
			return nil, err
		}
		if !more {
			return layoutAmong(ctx, folder, entries)
		}
	}
	found := make([]bool, len(tableLayouts))
	err := pool.Run(ctx, len(found), len(found), func(ctx context.Context, _, i int) (err error) {
		found[i], err = tableLayouts[i].isAt(ctx, folder)
		return err
	})
	if i := slices.Index(found, true); i >= 0 {
		return &tableLayouts[i], nil
	}
	return nil, err
}

// tableFinder finds out which folders are tables, and asks about each only once.
type tableFinder struct {
	layouts  sync.Map          // from a folder to its *tableLayout, which is nil for a plain folder
	resolved map[string]string // from a local folder to its absolute path without links
}

// notePlain takes note of a folder that is known to be no table.
func (t *tableFinder) notePlain(folder string) {
	if _, isLocal := store.LocalPath(folder); isLocal {
		folder = t.resolveFolder(folder)
	}
	t.layouts.Store(folder, (*tableLayout)(nil))
}

// probe finds the layouts of some folders, all at once.
func (t *tableFinder) probe(ctx context.Context, folders []string) error {
	var unknown []string
	for _, folder := range folders {
		if _, known := t.layouts.Load(folder); !known {
			unknown = append(unknown, folder)
		}
	}
	return pool.Each(ctx, len(unknown), unknown, func(ctx context.Context, folder string) error {
		layout, err := layoutAt(ctx, folder)
		t.layouts.Store(folder, layout)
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
		layout := found.(*tableLayout)
		switch {
		case layout == nil:
		case !layout.readable:
			return fault.Unsupported("%s is inside the %s table %s, whose files hold replaced and deleted rows too; export the table to Parquet first", file, layout.format, folder)
		case i == 0: // Lance and Paimon keep no data directly in the table's folder.
		case filepath.Base(folders[i-1]) == table.ExchangeDir: // rows that were spooled for a merge on Ray
			return nil
		default:
			return fault.Input("%s is inside the %s table %s, whose files hold replaced and deleted rows too; give the table itself, and choose rows with --source-where", file, layout.format, folder)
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
		return realPath(file)
	}
	return filepath.Join(t.resolveFolder(filepath.Dir(file)), filepath.Base(file))
}

func (t *tableFinder) resolveFolder(folder string) string {
	if t.resolved == nil {
		t.resolved = map[string]string{}
	}
	if t.resolved[folder] == "" {
		t.resolved[folder] = realPath(folder)
	}
	return t.resolved[folder]
}

func realPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return absolute
	}
	return resolved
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
