package graft

import (
	"context"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/upkeep"
)

type (
	// OptimizeOptions are the settings of Optimize. The zero value works.
	OptimizeOptions = upkeep.Options
	// OptimizeResult is what Optimize did.
	OptimizeResult = upkeep.Result
)

// Optimize does whatever upkeep is due on t, and nothing if none is: it updates indexes,
// compacts and cleans up. It follows the table's own settings, and refuses one that it cannot
// follow. With ErrIncomplete, the steps in the result are committed.
func Optimize(ctx context.Context, t Table, options OptimizeOptions) (_ OptimizeResult, err error) {
	defer fault.Recover(&err)
	if options.Cluster != nil && !options.DryRun {
		r, err := cluster.Submit[OptimizeResult](ctx, table.Of(t), optimizeOperation{options.OlderThan}, options.Resources)
		// An empty list arrives as nil, which JSON would show as null.
		r.Due = append([]table.Due{}, r.Due...)
		r.Indexes = append([]string{}, r.Indexes...)
		return r, err
	}
	return upkeep.Optimize(ctx, table.Of(t), options)
}

func init() { cluster.Register(optimizeOperation{}, OptimizeResult{}) }

// optimizeOperation is Optimize as a cluster.Operation.
type optimizeOperation struct{ OlderThan time.Duration }

func (o optimizeOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	return upkeep.Optimize(ctx, c.Table, OptimizeOptions{OlderThan: o.OlderThan, Resources: c.Resources()})
}
