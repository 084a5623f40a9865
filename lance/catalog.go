package lance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/lance/internal/namespace"
	"github.com/lakegraft/graft/lance/internal/restcatalog"
)

// Catalog is a Lance namespace: tables by name, under one root or behind a REST server. The
// name of a table in a nested namespace is its levels, joined by dots. A Catalog
// needs no closing, and is safe for concurrent use.
type Catalog struct {
	root     string
	settings tablebase.Settings
	// remote is nil unless root is the URL of a REST namespace.
	remote func() (*restcatalog.Catalog, error)
}

// OpenCatalog returns the catalog at a path, or at an http:// or https:// URL. It makes
// no request, and a root that does not exist is an empty catalog.
func OpenCatalog(root string) *Catalog { return OpenCatalogWith(root, OpenOptions{}) }

// OpenCatalogWith is OpenCatalog with options for the catalog and all of its tables. Those of a
// REST namespace, in options.Catalog, are "token" and the properties of pylance's RestNamespace.
func OpenCatalogWith(root string, options OpenOptions) *Catalog {
	return newCatalog(root, tablebase.Settings{Options: options})
}

func newCatalog(root string, settings tablebase.Settings) *Catalog {
	c := &Catalog{root: root, settings: settings}
	if rest.IsURL(root) {
		options := maps.Clone(settings.Catalog)
		c.remote = sync.OnceValues(func() (*restcatalog.Catalog, error) { return restcatalog.New(root, options) })
	}
	return c
}

// Tables lists the tables of all namespaces, by name.
func (c *Catalog) Tables(ctx context.Context) (_ []CatalogEntry, err error) {
	defer fault.Recover(&err)
	list := c.folderTables
	if c.remote != nil {
		list = c.restTables
	}
	entries, err := list(ctx)
	slices.SortStableFunc(entries, func(a, b CatalogEntry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, err
}

func (c *Catalog) folderTables(ctx context.Context) ([]CatalogEntry, error) {
	n, err := namespace.Read(ctx, c.root, c.settings)
	if err != nil {
		return nil, err
	}
	found, err := n.Tables(ctx)
	entries := make([]CatalogEntry, len(found))
	for i, t := range found {
		entries[i] = CatalogEntry{Name: t.Name, Path: n.Store.Path(t.Folder), Declared: t.State == namespace.Declared}
	}
	return entries, err
}

// Open returns the table with a name. If there is none, the error is fs.ErrNotExist.
func (c *Catalog) Open(ctx context.Context, name string) (_ *Table, err error) {
	defer fault.Recover(&err)
	if c.remote != nil {
		return c.restOpen(ctx, name)
	}
	n, err := namespace.Read(ctx, c.root, c.settings)
	if err != nil {
		return nil, err
	}
	t, err := n.Find(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case t.State == namespace.Present:
		return open(ctx, n.Store.Path(t.Folder), n.Settings(c.settings))
	case t.State == namespace.Declared:
		return nil, fault.Absent("table %q of the catalog %s is declared but has no version; fill it with graft create", name, c.root)
	}
	return nil, fault.Absent("the catalog %s has no table %q%s; graft tables lists them", c.root, name, hintAt(name))
}

func hintAt(name string) string {
	if strings.HasSuffix(name, namespace.Suffix) || strings.Contains(name, "/") {
		return " (in a catalog a table is a name, not a path)"
	}
	return ""
}

// Create is the function Create for a name in the catalog. A nested name needs
// its namespace to exist. A name that is only declared is filled.
func (c *Catalog) Create(ctx context.Context, name string, source Source, options CreateOptions) (_ *Table, _ int64, err error) {
	defer fault.Recover(&err)
	if loadjob.IsAskedFor(options.resources()) {
		return c.createOnCluster(ctx, name, source, options)
	}
	if c.remote != nil {
		return c.restCreate(ctx, name, source, options)
	}
	n, err := namespace.Read(ctx, c.root, c.settings)
	if err != nil {
		return nil, 0, err
	}
	t, err := n.Find(ctx, name)
	switch {
	case err != nil:
		return nil, 0, err
	case t.State == namespace.Present && c.hasVersion(ctx, n.Store.Path(t.Folder)):
		return nil, 0, c.errTaken(name)
	case t.State == namespace.Deregistered:
		return nil, 0, fault.Input("%s holds a table that was deregistered; move it away, or choose another name", n.Store.Path(t.Folder))
	case t.State != namespace.Absent: // declared, or left by a create that was killed
		return create(ctx, n.Store.Path(t.Folder), source, options, n.Settings(c.settings))
	}
	levels := strings.Split(name, ".")
	if slices.ContainsFunc(levels, isOddLevel) || name == namespace.ManifestFolder {
		return nil, 0, fault.Input("%q cannot name a new table%s; use letters, digits, _ and -, with dots between namespaces", name, hintAt(name))
	}
	if err := n.CheckNew(levels); err != nil {
		return nil, 0, fmt.Errorf("%w%s", err, hintAt(name))
	}
	folder, nested := name+namespace.Suffix, len(levels) > 1
	if nested {
		var tag [4]byte
		_, _ = rand.Read(tag[:]) // never fails
		folder = fmt.Sprintf("%x_%s", tag, strings.Join(levels, "$"))
	}
	table, rows, err := create(ctx, n.Store.Path(folder), source, options, n.Settings(c.settings))
	if err != nil {
		return nil, 0, err
	}
	switch err := n.Register(context.WithoutCancel(ctx), levels, folder); {
	case err == nil:
		return table, rows, nil
	case nested && !errors.Is(err, fault.ErrUnknown): // nobody else knows the folder
		commit.DiscardFolder(ctx, n.Store, folder, err)
		return nil, 0, err
	default:
		return nil, 0, fault.Unknown("the table was written to %s, but the catalog may not list it (%w); check with graft tables", n.Store.Path(folder), err)
	}
}

func (c *Catalog) errTaken(name string) error {
	return fault.Input("the catalog %s already has a table %q; add rows with graft append or graft merge, or choose another name", c.root, name)
}

func isOddLevel(level string) bool {
	return level == "" || strings.ContainsFunc(level, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}

func (c *Catalog) hasVersion(ctx context.Context, path string) bool {
	_, err := open(ctx, path, c.settings)
	return !errors.Is(err, fs.ErrNotExist)
}
