package merge

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// optimize brings the indexes up to date after a merge, also after one that
// changed nothing, so that running a merge again makes up for a failure here.
func optimize(ctx context.Context, t table.Optimizer, o Options, out *Outcome) (err error) {
	var done table.Optimized
	func() {
		defer fault.Recover(&err)
		done, err = t.Optimize(ctx, table.Upkeep{
			Fold: o.OptimizeIndexes == FoldIndexes, Memory: o.Memory, TempDir: o.TempDir, Retries: o.Retries, Progress: o.Progress,
		})
	}()
	switch {
	case err == nil:
		out.IndexVersion, out.Warnings = done.Version, append(out.Warnings, done.Warnings...)
		return nil
	case !out.Committed && !out.Replayed:
		return fault.Wrap("the merge changed nothing, and optimizing the indexes failed", err)
	case ctx.Err() != nil:
		out.Warnings = append(out.Warnings, "interrupted while optimizing the indexes; run graft index optimize")
		return nil
	}
	// The cause must not lend its class, which would say that nothing was committed.
	return fault.Incomplete("the merge is committed as version %d, but optimizing the indexes failed: %s; run graft index optimize", out.Version, err.Error())
}
