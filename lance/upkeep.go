package lance

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

// History lists the table's versions, oldest first.
func (t *Table) History(ctx context.Context) (_ []Version, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx)
	if err != nil {
		return nil, err
	}
	return d.History(ctx)
}

// Verify reads all of one version and checks its files, deletions, row ids and
// indexes. If it finds problems, the result lists them all and the error is
// graft.ErrDamaged.
func (t *Table) Verify(ctx context.Context, options VerifyOptions) (r VerifyResult, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx)
	if err != nil {
		return r, err
	}
	return table.Verify(ctx, t.Path(), options, d.At, upkeep.Verify)
}

// Restore makes the rows, schema, indexes and metadata of an old version the
// table's newest, and returns the new version. Those in between stay.
func (t *Table) Restore(ctx context.Context, version uint64, options RestoreOptions) (_ uint64, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx)
	if err != nil {
		return 0, err
	}
	return commit.Restore(ctx, d, d.At, version, options)
}

// Cleanup removes this branch's old versions, and the files that no remaining version
// needs. It keeps the newest version and all that tags and branches need. It cannot see a
// shallow clone elsewhere. Wherever it stops, every remaining version is whole.
func (t *Table) Cleanup(ctx context.Context, options CleanupOptions) (r CleanupResult, err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx)
	if err != nil {
		return r, err
	}
	return upkeep.Cleanup(ctx, d, options)
}
