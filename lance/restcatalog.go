package lance

import (
	"context"
	"errors"
	"io/fs"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/restcatalog"
)

// This file has the methods of Catalog for a REST namespace.

func (c *Catalog) restTables(ctx context.Context) ([]CatalogEntry, error) {
	remote, err := c.remote()
	if err != nil {
		return nil, err
	}
	return remote.Tables(ctx)
}

func (c *Catalog) restFind(ctx context.Context, name string) (*restcatalog.Table, error) {
	remote, err := c.remote()
	if err != nil {
		return nil, err
	}
	return remote.Find(ctx, name)
}

func (c *Catalog) restOpen(ctx context.Context, name string) (*Table, error) {
	found, err := c.restFind(ctx, name)
	if err != nil {
		return nil, err
	}
	t, err := c.openFound(ctx, found)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Absent("table %q of the catalog %s has no version at %s; if it is only declared, fill it with graft create", name, c.root, found.Location)
	}
	return t, err
}

// restOpenDeclared returns a table that need not have a version.
func (c *Catalog) restOpenDeclared(ctx context.Context, name string) (*Table, error) {
	found, err := c.restFind(ctx, name)
	if err != nil {
		return nil, err
	}
	return newTable(ctx, found.Location, found.Settings(c.settings))
}

func (c *Catalog) openFound(ctx context.Context, found *restcatalog.Table) (*Table, error) {
	return open(ctx, found.Location, found.Settings(c.settings))
}

// restCreate declares the name only once the source and its columns are known to be good. After a
// later failure the name stays declared: another create may be filling it, and the next one will.
func (c *Catalog) restCreate(ctx context.Context, name string, source Source, options CreateOptions) (*Table, int64, error) {
	remote, err := c.remote()
	if err != nil {
		return nil, 0, err
	}
	found, err := remote.Find(ctx, name)
	switch {
	case err == nil:
		err = c.checkOnlyDeclared(ctx, name, found)
	case errors.Is(err, fs.ErrNotExist):
		err = remote.CheckNew(name)
	}
	if err != nil {
		return nil, 0, err
	}
	return fill(ctx, source, options, func() (_ *Table, err error) {
		if found == nil {
			found, err = remote.Declare(ctx, name)
		}
		if err != nil {
			return nil, err
		}
		return newTable(ctx, found.Location, found.Settings(c.settings))
	})
}

func (c *Catalog) checkOnlyDeclared(ctx context.Context, name string, found *restcatalog.Table) error {
	_, err := c.openFound(ctx, found)
	if err == nil {
		return c.errTaken(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
