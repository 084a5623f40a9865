package lance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/namespace"
)

// Catalog is a Lance directory namespace: tables by name under one root. The
// name of a table in a nested namespace is its levels, joined by dots. A Catalog
// holds no resources, and is safe for concurrent use.
type Catalog struct{ root string }

// OpenCatalog returns the catalog at a path. It touches no storage, and a root
// that does not exist is an empty catalog.
func OpenCatalog(root string) *Catalog { return &Catalog{root} }

// CatalogEntry is one table of a catalog.
type CatalogEntry struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Declared says that the name is reserved, and the table has no version yet.
	Declared bool `json:"declared"`
}

// Tables lists the tables of all namespaces, by name.
func (c *Catalog) Tables(ctx context.Context) (_ []CatalogEntry, err error) {
	defer fault.Recover(&err)
	n, err := namespace.Read(ctx, c.root)
	if err != nil {
		return nil, err
	}
	found, err := n.Tables(ctx)
	entries := make([]CatalogEntry, len(found))
	for i, t := range found {
		entries[i] = CatalogEntry{t.Name, n.Store.Path(t.Folder), t.State == namespace.Declared}
	}
	slices.SortStableFunc(entries, func(a, b CatalogEntry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, err
}

type notInCatalog struct{ error }

func (e notInCatalog) Unwrap() []error { return []error{e.error, fs.ErrNotExist} }

// Open returns the table with a name. If there is none, the error is fs.ErrNotExist.
func (c *Catalog) Open(ctx context.Context, name string) (_ *Table, err error) {
	defer fault.Recover(&err)
	n, err := namespace.Read(ctx, c.root)
	if err != nil {
		return nil, err
	}
	t, err := n.Find(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case t.State == namespace.Present:
		return Open(ctx, n.Store.Path(t.Folder))
	case t.State == namespace.Declared:
		return nil, notInCatalog{fault.Input("table %q of the catalog %s is declared but has no version; fill it with graft create", name, c.root)}
	}
	return nil, notInCatalog{fault.Input("the catalog %s has no table %q%s; graft tables lists them", c.root, name, hintAt(name))}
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
	n, err := namespace.Read(ctx, c.root)
	if err != nil {
		return nil, 0, err
	}
	t, err := n.Find(ctx, name)
	switch {
	case err != nil:
		return nil, 0, err
	case t.State == namespace.Present && newTable(n.Store.Path(t.Folder)).location.CheckAbsent(ctx) != nil:
		return nil, 0, fault.Input("the catalog %s already has a table %q; add rows with graft append or graft merge, or choose another name", c.root, name)
	case t.State == namespace.Deregistered:
		return nil, 0, fault.Input("%s holds a table that was deregistered; move it away, or choose another name", n.Store.Path(t.Folder))
	case t.State != namespace.Absent: // declared, or left by a create that was killed
		return Create(ctx, n.Store.Path(t.Folder), source, options)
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
	table, rows, err := Create(ctx, n.Store.Path(folder), source, options)
	if err != nil {
		return nil, 0, err
	}
	switch err := n.Register(context.WithoutCancel(ctx), levels, folder); {
	case err == nil:
		return table, rows, nil
	case nested && !errors.Is(err, fault.ErrUnknown): // nobody else knows the folder
		removeFolder(context.WithoutCancel(ctx), n.Store, folder)
		return nil, 0, err
	default:
		return nil, 0, fault.Unknown("the table was written to %s, but the catalog may not list it (%w); check with graft tables", n.Store.Path(folder), err)
	}
}

func isOddLevel(level string) bool {
	return level == "" || strings.ContainsFunc(level, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}

// removeFolder does its best. What it leaves does no harm.
func removeFolder(ctx context.Context, root store.Store, folder string) {
	objects, _ := root.Walk(ctx, folder)
	for _, object := range objects {
		_ = root.Delete(ctx, object.Name)
	}
	_ = root.Delete(ctx, folder)
}
