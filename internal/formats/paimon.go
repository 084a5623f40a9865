package formats

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// Paimon makes a Paimon table a Table.
type Paimon struct{ *paimon.Table }

// IsPaimon tells the format of a Table.
func IsPaimon(t Table) bool {
	_, ok := t.(Paimon)
	return ok
}

// Scan implements Table. It uses no index.
func (t Paimon) Scan(ctx context.Context, o lance.ScanOptions) (array.RecordReader, error) {
	if _, err := table.ParseIndexUse(o.UseIndex); err != nil {
		return nil, err
	}
	return t.Table.Scan(ctx, paimon.ScanOptions{Columns: o.Columns, Where: o.Where, Limit: o.Limit, Version: o.Version})
}

// History implements Table.
func (t Paimon) History(ctx context.Context) ([]lance.Version, error) {
	versions, err := t.Table.History(ctx)
	history := make([]lance.Version, len(versions))
	for i, v := range versions {
		history[i] = lance.Version(v)
	}
	return history, err
}

// Verify implements Table.
func (t Paimon) Verify(ctx context.Context, o lance.VerifyOptions) (lance.VerifyResult, error) {
	r, err := t.Table.Verify(ctx, paimon.VerifyOptions{Version: o.Version, Progress: o.Progress})
	return lance.VerifyResult(r), err
}

// Restore implements Table.
func (t Paimon) Restore(ctx context.Context, version uint64, o lance.RestoreOptions) (uint64, error) {
	return t.Table.Restore(ctx, version, paimon.RestoreOptions{Retries: o.Retries, DryRun: o.DryRun})
}

const expiry = "Paimon's own procedure expire_snapshots removes old versions"

// Cleanup implements Table. It refuses to remove versions.
func (t Paimon) Cleanup(ctx context.Context, o lance.CleanupOptions) (lance.CleanupResult, error) {
	if o.OlderThan != 0 {
		return lance.CleanupResult{}, fault.Unsupported("--older-than is for Lance tables; %s, and graft cleanup only the files of failed merges", expiry)
	}
	r, err := t.Table.Cleanup(ctx, paimon.CleanupOptions{Grace: o.Grace, DryRun: o.DryRun})
	return lance.CleanupResult{Versions: []uint64{}, Files: r.Files, Bytes: r.Bytes, YoungFiles: r.YoungFiles, Notes: []string{expiry}}, err
}
