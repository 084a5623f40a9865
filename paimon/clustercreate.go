package paimon

import (
	"context"

	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/registry"
)

func (o CreateOptions) resources() Resources {
	return Resources{Cluster: o.Cluster, Workers: o.Workers, Memory: o.Memory}
}

func createOnCluster(ctx context.Context, place registry.Place, name string, source Source, o CreateOptions) (int64, error) {
	options := registry.CreateOptions{
		PartitionBy: o.PartitionBy, PrimaryKey: o.PrimaryKey, Options: o.Options, TempDir: o.TempDir,
		Select: o.Select, SourceWhere: o.SourceWhere, IngestBlobs: o.IngestBlobs, MaxRowsPerFile: o.MaxRowsPerFile, Progress: o.Progress,
	}
	return loadjob.Create(ctx, place, "paimon", name, source, options, o.resources())
}

func (c *Catalog) createOnCluster(ctx context.Context, name string, source Source, options CreateOptions) (*Table, int64, error) {
	rows, err := createOnCluster(ctx, registry.Place{Catalog: c.root, Settings: c.settings}, name, source, options)
	if err != nil {
		return nil, 0, err
	}
	t, err := c.Open(ctx, name)
	return t, rows, loadjob.AfterCreate(err)
}
