// Package registry finds tables of any format. It imports none: each format's public
// package registers itself, and package source links them all.
package registry

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// Table is what the public table of every format can do.
type Table interface {
	table.Holder
	feed.Holder
	Path() string
	Scan(context.Context, table.ScanOptions) (array.RecordReader, error)
	History(context.Context) ([]table.Version, error)
	Verify(context.Context, table.VerifyOptions) (table.VerifyResult, error)
	Restore(context.Context, uint64, table.RestoreOptions) (uint64, error)
	Cleanup(context.Context, table.CleanupOptions) (table.CleanupResult, error)
}

// CreateOptions are those of all formats. Each takes the ones that it has.
type CreateOptions struct {
	Select, SourceWhere string
	MaxRowsPerFile      int
	Progress            func(stage string, done, total int)
	StorageVersion      string
	NoStableRowIDs      bool
	IngestBlobs         string
	AllowExternalBlobs  bool
	PartitionBy         []string
	PrimaryKey          []string
	TempDir             string
	Options             map[string]string
}

// Format is a table format.
type Format struct {
	// Name is the value of --format.
	Name string
	// Open fails with fs.ErrNotExist if there is no table of this format.
	Open func(ctx context.Context, p Place, name string) (Table, error)
	// OpenUnmade is Open for a table that may have no version, nor any file. Any catalog of p is a REST one.
	OpenUnmade func(ctx context.Context, p Place, name string) (Table, error)
	// Create returns the number of rows.
	Create func(ctx context.Context, p Place, name string, rows feed.Holder, options CreateOptions) (int64, error)
	// Public, in a format with branches, returns the public table around one of its own.
	Public func(t table.Table) (Table, bool)
	// Tables lists those in the catalog of p.
	Tables func(ctx context.Context, p Place) ([]table.CatalogEntry, error)
	// PublicCatalogOptions are those of its REST protocol that go into an Origin.
	PublicCatalogOptions []string
	// Handshake, if the format's REST protocol has one, makes it with the catalog of p. Its result
	// is p.Session() in the calls above. It fails with Declined if the catalog is of another format.
	Handshake func(ctx context.Context, p Place) (session any, err error)
}

var formats []Format

// Register adds a format. It is for a package's init.
func Register(f Format) {
	formats = append(formats, f)
	slices.SortFunc(formats, func(a, b Format) int { return cmp.Compare(a.Name, b.Name) })
}

// Names lists the formats, in order.
func Names() (names []string) {
	for _, f := range formats {
		names = append(names, f.Name)
	}
	return names
}

// Place is where tables are: at their paths or, with a catalog, under their names.
type Place struct {
	// Catalog is a folder, or the URL of a REST catalog.
	Catalog  string
	Settings tablebase.Settings

	connection *connection // set by Connect
}

// Open returns a table. If there is none, the error is fs.ErrNotExist.
func (p Place) Open(ctx context.Context, name string) (Table, error) {
	p, err := p.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if c := p.connection; c != nil {
		t, err := c.format.Open(ctx, p, name)
		return t, c.explain(err)
	}
	t, _, err := p.find(ctx, name)
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	stores := p.Settings.Resolver()
	if p.Catalog != "" {
		root, rootErr := stores.At(ctx, p.Catalog)
		if rootErr != nil {
			return nil, rootErr
		}
		return nil, cmp.Or(layout.CheckCatalog(ctx, root), err)
	}
	if hint := layout.Hint(ctx, stores, name); hint != "" {
		return nil, fault.Absent("there is no table at %s%s", name, hint)
	}
	return nil, err
}

// find returns the table of the first format that has one. If none has, the error is the
// first one's. On an object store all formats look at once.
func (p Place) find(ctx context.Context, name string) (_ Table, format string, absent error) {
	opens := make([]func() (Table, error), len(formats))
	for i, f := range formats {
		opens[i] = sync.OnceValues(func() (Table, error) { return f.Open(ctx, p, name) })
	}
	if _, isLocal := store.LocalPath(cmp.Or(p.Catalog, name)); !isLocal {
		err := pool.Each(ctx, len(opens), opens, func(_ context.Context, open func() (Table, error)) error {
			_, _ = open()
			return nil
		})
		if err != nil {
			return nil, "", err
		}
	}
	for i, open := range opens {
		t, err := open()
		if err == nil {
			return t, formats[i].Name, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, "", err
		}
		absent = cmp.Or(absent, err)
	}
	return nil, "", absent
}

// Create makes a table where there is none of any format, and returns the number of its rows.
func (p Place) Create(ctx context.Context, format, name string, rows feed.Holder, options CreateOptions) (int64, error) {
	i := slices.Index(Names(), format)
	if i < 0 {
		return 0, fault.Input("--format is %s, not %q; --source-format names that of a source", strings.Join(Names(), " or "), format)
	}
	p, err := p.Connect(ctx)
	if err != nil {
		return 0, err
	}
	if c := p.connection; c != nil {
		if err := p.checkFormat(format); err != nil {
			return 0, err
		}
		created, err := c.format.Create(ctx, p, name, rows, options)
		return created, c.explain(err)
	}
	// A format judges a table of its own, which a create that was killed may have left.
	if t, found, err := p.find(ctx, name); err == nil && found != format {
		return 0, fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another name", t.Path())
	}
	return formats[i].Create(ctx, p, name, rows, options)
}

// Tables lists the catalog's tables, format by format.
func (p Place) Tables(ctx context.Context) ([]table.CatalogEntry, error) {
	all := []table.CatalogEntry{}
	p, err := p.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if c := p.connection; c != nil {
		tables, err := c.format.Tables(ctx, p)
		return append(all, tables...), c.explain(err)
	}
	for _, f := range formats {
		tables, err := f.Tables(ctx, p)
		if err != nil {
			return nil, err
		}
		all = append(all, tables...)
	}
	return all, nil
}
