package paimon

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

// History lists the versions that have not expired, oldest first.
func (t *Table) History(ctx context.Context) (_ []Version, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx, everyManifest)
	if err != nil {
		return nil, err
	}
	return d.History(ctx)
}

// Verify reads all of one version and checks its files, row ids, deletions and
// statistics. If it finds problems, the result lists them all and the error is
// graft.ErrDamaged.
func (t *Table) Verify(ctx context.Context, options VerifyOptions) (r VerifyResult, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx, 0)
	if err != nil {
		return r, err
	}
	return table.Verify(ctx, t.Path(), options, d.At, dataset.Verify)
}

// Restore makes the rows and indexes of an old version the table's newest, and
// returns the new version. Those in between stay, and so does the schema. Where the
// old version needs files that a later one dropped, it is tagged to keep them.
func (t *Table) Restore(ctx context.Context, version uint64, options RestoreOptions) (_ uint64, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx, everyManifest)
	if err != nil {
		return 0, err
	}
	return commit.Restore(ctx, d, d.At, version, options)
}

// Cleanup expires the old snapshots of this branch, and removes the files that no snapshot,
// tag or branch needs. It spares what a consumer has yet to read.
func (t *Table) Cleanup(ctx context.Context, options CleanupOptions) (r CleanupResult, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx, noManifests)
	if err != nil {
		return r, err
	}
	return d.Cleanup(ctx, options)
}
