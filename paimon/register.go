package paimon

import (
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/catalog"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

func init() {
	registry.Register(registry.Format{
		Name: "paimon",
		Open: func(ctx context.Context, p registry.Place, name string) (registry.Table, error) {
			if p.Catalog != "" {
				return catalogAt(p).Open(ctx, name)
			}
			return open(ctx, name, p.Settings)
		},
		OpenUnmade: func(ctx context.Context, p registry.Place, name string) (registry.Table, error) {
			if p.Catalog != "" { // which has made it, without rows
				return catalogAt(p).Open(ctx, name)
			}
			return newTable(ctx, name, p.Settings)
		},
		PublicCatalogOptions: catalog.OriginOptions,
		Create: func(ctx context.Context, p registry.Place, name string, source feed.Holder, o registry.CreateOptions) (rows int64, err error) {
			options := CreateOptions{PartitionBy: o.PartitionBy, Options: o.Options, MaxRowsPerFile: o.MaxRowsPerFile, Progress: o.Progress}
			options.PrimaryKey = o.PrimaryKey
			options.TempDir = o.TempDir
			options.Select, options.SourceWhere = o.Select, o.SourceWhere
			options.IngestBlobs = o.IngestBlobs
			if p.Catalog != "" {
				_, rows, err = catalogAt(p).Create(ctx, name, source, options)
			} else {
				_, rows, err = create(ctx, name, source, options, p.Settings)
			}
			return rows, err
		},
		Public: func(t table.Table) (registry.Table, bool) {
			d, ok := t.(*dataset.Table)
			if !ok {
				return nil, false
			}
			return publicTable(d), true
		},
		Tables: func(ctx context.Context, p registry.Place) ([]CatalogEntry, error) { return catalogAt(p).Tables(ctx) },
		Handshake: func(ctx context.Context, p registry.Place) (any, error) {
			server, err := catalog.Connect(ctx, p.Catalog, p.Settings.Catalog)
			if errors.Is(err, catalog.ErrNotPaimon) {
				return nil, registry.Declined{Reason: err}
			}
			return server, err
		},
	})
}

func catalogAt(p registry.Place) *Catalog {
	c := &Catalog{root: p.Catalog, settings: p.Settings}
	c.session.catalog, _ = p.Session().(*catalog.Catalog)
	return c
}
