package lance

import (
	"context"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

// These are the methods of Table that a cluster can carry out, as values of cluster.Operation.

func init() {
	cluster.Register(compactOperation{}, createIndexOperation{}, optimizeIndexesOperation{}, upkeep.CompactOutcome{}, upkeep.IndexOutcome{})
}

type compactOperation struct{ Options upkeep.CompactOptions }

func (o compactOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	return upkeep.Compact(ctx, c.Table.(*dataset.Table), o.Options, c.Resources())
}

type createIndexOperation struct {
	Column  string
	Options index.Options
}

func (o createIndexOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	return upkeep.CreateIndex(ctx, c.Table.(*dataset.Table), o.Column, o.Options, c.Resources())
}

type optimizeIndexesOperation struct {
	Names []string
	Fold  int
}

func (o optimizeIndexesOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	return upkeep.OptimizeIndexes(ctx, c.Table.(*dataset.Table), o.Names, o.Fold, c.Resources())
}
