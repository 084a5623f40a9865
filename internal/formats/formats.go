// Package formats is the one place that tells a table's format by its layout. It
// gives both formats one face, in the terms of package lance.
package formats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/layout"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// Table is a *lance.Table or a Paimon.
type Table interface {
	table.Holder
	feed.Holder
	Path() string
	Scan(context.Context, lance.ScanOptions) (array.RecordReader, error)
	History(context.Context) ([]lance.Version, error)
	Verify(context.Context, lance.VerifyOptions) (lance.VerifyResult, error)
	Restore(context.Context, uint64, lance.RestoreOptions) (uint64, error)
	Cleanup(context.Context, lance.CleanupOptions) (lance.CleanupResult, error)
}

// Place is where tables are: at their paths or, with a catalog, under their names.
type Place struct{ Catalog string }

// Open returns the table at a path. If there is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string) (Table, error) { return Place{}.Open(ctx, path) }

// Open returns a table. If there is none, the error is fs.ErrNotExist.
func (p Place) Open(ctx context.Context, name string) (Table, error) {
	openLance, openPaimon := lance.Open, paimon.Open
	if p.Catalog != "" {
		openLance, openPaimon = lance.OpenCatalog(p.Catalog).Open, paimon.OpenCatalog(p.Catalog).Open
	}
	found, noLance := openLance(ctx, name)
	if noLance == nil {
		return found, nil
	}
	if !errors.Is(noLance, fs.ErrNotExist) {
		return nil, noLance
	}
	other, err := openPaimon(ctx, name)
	if err == nil {
		return Paimon{other}, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if p.Catalog != "" {
		return nil, cmp.Or(layout.CheckCatalog(ctx, p.Catalog), noLance)
	}
	if hint := layout.Hint(ctx, name); hint != "" {
		return nil, fault.Input("%w%s", missingTable(name), hint)
	}
	return nil, noLance
}

type missingTable string

func (m missingTable) Error() string { return "there is no table at " + string(m) }
func (missingTable) Unwrap() error   { return fs.ErrNotExist }

// OpenSource opens a folder as a source, if it is a table. Most are none, so it finds
// that out without the search for a hint that a failed Open makes.
func OpenSource(ctx context.Context, path string) (feed.Opener, bool, error) {
	root, err := store.At(ctx, path)
	if err != nil {
		return nil, false, err
	}
	isTable, err := layout.HasLance(ctx, root)
	if err == nil && !isTable {
		isTable, err = layout.HasPaimon(ctx, root)
	}
	if err != nil || !isTable {
		return nil, false, err
	}
	t, err := Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return feed.OpenerOf(t), true, nil
}

// CreateLance makes a table where there is none of either format.
func (p Place) CreateLance(ctx context.Context, name string, rows lance.Source, options lance.CreateOptions) (Table, int64, error) {
	if t, err := p.Open(ctx, name); err == nil && IsPaimon(t) {
		return nil, 0, errTaken(t)
	}
	create := lance.Create
	if p.Catalog != "" {
		create = lance.OpenCatalog(p.Catalog).Create
	}
	ctx = store.WithWrapper(ctx, func(s store.Store) store.Store { return yielding{s} })
	t, n, err := create(ctx, name, rows, options)
	if err != nil {
		return nil, 0, err
	}
	return t, n, nil
}

// yielding is a store that refuses a Lance commit beside a Paimon schema. The record
// of the transaction is stored by then, and a Paimon create looks for that after it has
// stored its schema. So at most one of two creates commits.
type yielding struct{ store.Store }

func (s yielding) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	taken, err := layout.HasPaimon(ctx, s.Store)
	if taken {
		err = fault.Conflict("a Paimon table is being made at %s; choose another path", s.Path(""))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", store.ErrRefused, err)
	}
	return s.Store.PutIfAbsent(ctx, name, data)
}

// CreatePaimon makes a table where there is none of either format.
func (p Place) CreatePaimon(ctx context.Context, name string, rows paimon.Source, options paimon.CreateOptions) (Table, int64, error) {
	if t, err := p.Open(ctx, name); err == nil && !IsPaimon(t) {
		return nil, 0, errTaken(t)
	}
	create := paimon.Create
	if p.Catalog != "" {
		create = paimon.OpenCatalog(p.Catalog).Create
	}
	t, n, err := create(ctx, name, rows, options)
	if err != nil {
		return nil, 0, err
	}
	return Paimon{t}, n, nil
}

func errTaken(t Table) error {
	return fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another name", t.Path())
}

// Tables lists the catalog's tables: Lance's, and then Paimon's.
func (p Place) Tables(ctx context.Context) ([]lance.CatalogEntry, error) {
	tables, err := lance.OpenCatalog(p.Catalog).Tables(ctx)
	if err != nil {
		return nil, err
	}
	others, err := paimon.OpenCatalog(p.Catalog).Tables(ctx)
	for _, t := range others {
		tables = append(tables, lance.CatalogEntry{Name: t.Name, Path: t.Path})
	}
	return tables, err
}
