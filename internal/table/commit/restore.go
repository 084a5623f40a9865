package commit

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// Restorer is a snapshot of the type S that can be followed by a copy of an older one.
type Restorer[S any] interface {
	table.Snapshot
	// CheckFiles passes report each file that is missing or has the wrong size, and
	// ends with the first error that report returns.
	CheckFiles(ctx context.Context, report func(problem error) error) error
	// CheckRestore refuses, by name, what the format cannot restore.
	CheckRestore(old S) error
	DraftRestore(ctx context.Context, old S, written *table.Pending) (table.Draft, error)
}

// Restore commits a copy of an old version, after whatever other writers commit
// meanwhile, and returns the new version. A dry run returns the newest. The function at
// opens a version of t, or the newest for 0.
func Restore[S Restorer[S]](ctx context.Context, t table.Table, at func(context.Context, uint64) (S, error), version uint64, options table.RestoreOptions) (uint64, error) {
	if version == 0 {
		return 0, fault.Input("versions count from 1; graft history lists them")
	}
	old, err := at(ctx, version)
	if err != nil {
		return 0, err
	}
	if err := old.CheckFiles(ctx, func(problem error) error { return problem }); err != nil {
		return 0, BlameCleanup(ctx, t, old, err)
	}
	newest, err := at(ctx, 0)
	if err != nil {
		return 0, err
	}
	if options.DryRun {
		return newest.Version(), newest.CheckRestore(old)
	}
	present := func(ctx context.Context) error { return table.CheckPresent(ctx, t, old) }
	draft := func(ctx context.Context, head S, written *table.Pending) (table.Draft, error) {
		if err := cmp.Or(present(ctx), head.CheckRestore(old)); err != nil {
			return table.Draft{}, err
		}
		d, err := head.DraftRestore(ctx, old, written)
		// Now that a cleanup can see the draft's files, it will spare the old version.
		d.Checks = append(d.Checks, present)
		return d, err
	}
	out, err := Operation[S]{Table: t, Retries: options.Retries, Draft: draft}.Run(ctx, newest)
	return out.Version, err
}
