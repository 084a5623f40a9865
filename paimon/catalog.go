package paimon

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

const databaseSuffix = ".db"

// Catalog is a warehouse of Paimon's file system catalog, in which the table
// "sales.orders" is the folder sales.db/orders, or one of a REST catalog. It holds no
// resources, and is safe for concurrent use.
type Catalog struct {
	root     string
	settings tablebase.Settings
	session  session
}

// OpenCatalog returns the catalog at a path. It touches no storage. If the root
// does not exist, Create makes it, and Tables and Open fail with fs.ErrNotExist.
func OpenCatalog(root string) *Catalog { return &Catalog{root: root} }

// OpenCatalogWith is OpenCatalog with options for the catalog and all of its tables.
//
// If root is an http:// or https:// URL, it is that of a REST catalog. OpenOptions.Catalog
// then has its options as pypaimon takes them, such as "warehouse" and "token". The first
// call of a method connects, and all commits to its tables go through the catalog.
func OpenCatalogWith(root string, options OpenOptions) *Catalog {
	options.Catalog = maps.Clone(options.Catalog)
	return &Catalog{root: root, settings: tablebase.Settings{Options: options}}
}

// Tables lists the tables of all databases, of whatever kind they are.
func (c *Catalog) Tables(ctx context.Context) (tables []CatalogEntry, err error) {
	defer fault.Recover(&err)
	if rest.IsURL(c.root) {
		return c.restTables(ctx)
	}
	root, err := c.settings.Resolver().At(ctx, c.root)
	if err != nil {
		return nil, err
	}
	if err := layout.CheckCatalog(ctx, root); err != nil {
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
			if _, err := open(ctx, path, c.settings); err == nil {
				tables = append(tables, CatalogEntry{Name: database + "." + f.Name, Path: path})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return tables, nil
}

// path returns the catalog's store and the path of a table, which is "" for a name that no table can have.
func (c *Catalog) path(ctx context.Context, name string) (root store.Store, path string, err error) {
	if err := resolve.Check(name); err != nil { // before a message can show a password
		return root, "", err
	}
	root, err = c.settings.Resolver().At(ctx, c.root)
	database, table, _ := strings.Cut(name, ".")
	if err != nil || database == "" || strings.Trim(table, ".") == "" || strings.ContainsAny(name, `/\`) {
		return root, "", err
	}
	return root, root.Path(database + databaseSuffix + "/" + table), nil
}

// Open returns the table with a name. If there is none, the error is fs.ErrNotExist.
func (c *Catalog) Open(ctx context.Context, name string) (_ *Table, err error) {
	defer fault.Recover(&err)
	if rest.IsURL(c.root) {
		return c.restOpen(ctx, name)
	}
	root, path, err := c.path(ctx, name)
	if err != nil {
		return nil, err
	}
	if path != "" {
		if t, err := open(ctx, path, c.settings); !errors.Is(err, fs.ErrNotExist) {
			return t, err
		}
	}
	if err := layout.CheckCatalog(ctx, root); err != nil {
		return nil, err
	}
	return nil, fault.Absent("the catalog %s has no table %q; graft tables lists them", c.root, name)
}

// Create is the function Create for a name in the catalog. It makes the database
// if need be.
func (c *Catalog) Create(ctx context.Context, name string, source Source, options CreateOptions) (_ *Table, _ int64, err error) {
	defer fault.Recover(&err)
	if loadjob.IsAskedFor(options.resources()) {
		return c.createOnCluster(ctx, name, source, options)
	}
	if err := checkNewName(name); err != nil {
		return nil, 0, err
	}
	if rest.IsURL(c.root) {
		return c.restCreate(ctx, name, source, options)
	}
	_, path, err := c.path(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	return create(ctx, path, source, options, c.settings)
}

func checkNewName(name string) error {
	if err := resolve.Check(name); err != nil { // before a message can show a password
		return err
	}
	database, table, _ := strings.Cut(name, ".")
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	if database == "" || database == "sys" || table == "" || strings.ContainsFunc(database+table, odd) {
		return fault.Input("%q cannot name a new Paimon table; write DATABASE.TABLE in letters, digits, _ and -, with a database other than sys", name)
	}
	return nil
}
