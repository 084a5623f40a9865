package lance

import (
	"context"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

func init() {
	registry.Register(registry.Format{
		Name: "lance",
		Open: func(ctx context.Context, p registry.Place, name string) (registry.Table, error) {
			if p.Catalog != "" {
				return catalogAt(p).Open(ctx, name)
			}
			return open(ctx, name, p.Settings)
		},
		OpenUnmade: func(ctx context.Context, p registry.Place, name string) (registry.Table, error) {
			if p.Catalog != "" {
				return catalogAt(p).restOpenDeclared(ctx, name)
			}
			return newTable(ctx, name, p.Settings)
		},
		PublicCatalogOptions: []string{"delimiter"},
		Create: func(ctx context.Context, p registry.Place, name string, source feed.Holder, o registry.CreateOptions) (rows int64, err error) {
			options := CreateOptions{StorageVersion: o.StorageVersion, NoStableRowIDs: o.NoStableRowIDs, MaxRowsPerFile: o.MaxRowsPerFile, Progress: o.Progress}
			options.IngestBlobs = o.IngestBlobs
			options.AllowExternalBlobs = o.AllowExternalBlobs
			options.Select, options.SourceWhere = o.Select, o.SourceWhere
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
	})
}

func catalogAt(p registry.Place) *Catalog { return newCatalog(p.Catalog, p.Settings) }
