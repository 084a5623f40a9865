package paimon

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table/layout"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

const databaseSuffix = ".db"

// Catalog is a warehouse of Paimon's file system catalog, in which the table
// "sales.orders" is the folder sales.db/orders. It holds no resources, and is safe
// for concurrent use.
type Catalog struct{ root string }

// OpenCatalog returns the catalog at a path. It touches no storage. If the root
// does not exist, Create makes it, and Tables and Open fail with fs.ErrNotExist.
func OpenCatalog(root string) *Catalog { return &Catalog{root} }

// CatalogEntry is one table of a catalog.
type CatalogEntry struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// Tables lists the tables of all databases, of whatever kind they are.
func (c *Catalog) Tables(ctx context.Context) (tables []CatalogEntry, err error) {
	defer fault.Recover(&err)
	root, err := store.At(ctx, c.root)
	if err != nil {
		return nil, err
	}
	if err := layout.CheckCatalog(ctx, c.root); err != nil {
		return nil, err
	}
	databases, err := root.List(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, d := range databases {
		database, ok := strings.CutSuffix(d.Name, databaseSuffix)
		if !ok || !d.Dir {
			continue
		}
		folders, err := root.List(ctx, d.Name)
		if err != nil {
			return nil, err
		}
		for _, f := range folders {
			path := root.Path(d.Name + "/" + f.Name)
			if err := dataset.Table(path).Check(ctx); err == nil {
				tables = append(tables, CatalogEntry{database + "." + f.Name, path})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return tables, nil
}

// path returns "" for a name that no table can have.
func (c *Catalog) path(ctx context.Context, name string) (string, error) {
	if err := store.Check(name); err != nil { // before a message can show a password
		return "", err
	}
	root, err := store.At(ctx, c.root)
	database, table, _ := strings.Cut(name, ".")
	if err != nil || database == "" || strings.Trim(table, ".") == "" || strings.ContainsAny(name, `/\`) {
		return "", err
	}
	return root.Path(database + databaseSuffix + "/" + table), nil
}

// Open returns the table with a name. If there is none, the error is fs.ErrNotExist.
func (c *Catalog) Open(ctx context.Context, name string) (*Table, error) {
	path, err := c.path(ctx, name)
	if err != nil {
		return nil, err
	}
	if path != "" {
		t := newTable(path)
		err := t.location.Check(ctx)
		if err == nil {
			return t, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := layout.CheckCatalog(ctx, c.root); err != nil {
		return nil, err
	}
	return nil, dataset.Absent("the catalog %s has no table %q; graft tables lists them", c.root, name)
}

// Create is the function Create for a name in the catalog. It makes the database
// if need be.
func (c *Catalog) Create(ctx context.Context, name string, source Source, options CreateOptions) (*Table, int64, error) {
	path, err := c.path(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	if path == "" || strings.HasPrefix(name, "sys.") || strings.ContainsFunc(strings.Replace(name, ".", "", 1), odd) {
		return nil, 0, fault.Input("%q cannot name a new Paimon table; write DATABASE.TABLE in letters, digits, _ and -, with a database other than sys", name)
	}
	return Create(ctx, path, source, options)
}
