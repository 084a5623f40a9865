package merge

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// optimize brings the indexes up to date after a merge, also after one that
// changed nothing, so that running a merge again makes up for a failure here.
func optimize(ctx context.Context, t table.Optimizer, o Options, out *Outcome) (err error) {
	defer out.Guard(&err, "the merge is committed as version %d, but optimizing the indexes failed: %s; run graft index optimize")
	resources := table.Resources{Memory: o.Memory, TempDir: o.TempDir, Retries: o.Retries, Progress: o.Progress}
	done, err := t.Optimize(ctx, o.OptimizeIndexes == FoldIndexes, table.WithRemote(resources, o.Upkeep))
	switch {
	case err == nil:
		out.IndexVersion = done.Version
		out.Warnings = append(out.Warnings, done.Warnings...)
	case !out.Committed && !out.Replayed:
		return fault.Wrap("the merge changed nothing, and optimizing the indexes failed", err)
	case ctx.Err() != nil:
		out.Warnings = append(out.Warnings, "interrupted while optimizing the indexes; run graft index optimize")
		return nil
	}
	return err
}
