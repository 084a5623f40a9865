package paimon

import (
	"cmp"
	"context"
	"math"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

// CompactOptions are the settings of Compact. The zero value works.
type CompactOptions struct {
	// TargetRows is the most rows that are joined into one fragment. Fragments with up to
	// half as many are joined. The default is 1,048,576. The table's option
	// target-file-size limits their bytes in the same way.
	TargetRows int
	// DeletedShare is the share of deleted rows, up to 1, from which a file of any size is
	// rewritten. The default is 0.1. Below zero, one row is enough. A table with data
	// evolution refuses any but zero, since only Purge drops its deleted rows.
	DeletedShare float64
	// Purge also rewrites each fragment that holds a deleted or superseded value, so that
	// a Cleanup can then erase those values. With data evolution the rows of such a
	// fragment get new ids, and so it is refused beside a global index.
	Purge bool
	Resources
}

// CompactResult says what a compaction did.
type CompactResult struct {
	// Version is the new version, or the newest if there was nothing to do.
	Version          uint64 `json:"version"`
	Committed        bool   `json:"committed"`
	FragmentsRemoved int    `json:"num_fragments_removed"`
	FragmentsAdded   int    `json:"num_fragments_added"`
	FilesRemoved     int    `json:"num_files_removed"`
	FilesAdded       int    `json:"num_files_added"`
	RewrittenRows    int64  `json:"num_rewritten_rows"`
	// PurgedRows counts the deleted rows that the new files no longer hold.
	PurgedRows int64 `json:"num_purged_rows"`
	// RenumberedRows counts the rows to which Purge gave another _ROW_ID.
	RenumberedRows int64 `json:"num_renumbered_rows"`
	// Warnings say what the compaction had to leave as it is.
	Warnings []string `json:"warnings,omitempty"`
}

// Compact folds update files and joins small fragments, in one new version. Rows keep their
// ids, unless Purge is set.
func (t *Table) Compact(ctx context.Context, options CompactOptions) (_ CompactResult, err error) {
	defer fault.Recover(&err)
	o := dataset.CompactOptions{TargetRows: int64(cmp.Or(options.TargetRows, table.DefaultFragmentRows)), DeletedShare: options.DeletedShare, Purge: options.Purge}
	if o.TargetRows < 0 || o.TargetRows > math.MaxInt32 {
		return CompactResult{}, fault.Input("--target-rows must be from 1 to %d", math.MaxInt32)
	}
	if o.DeletedShare > 1 || math.IsNaN(o.DeletedShare) {
		return CompactResult{}, fault.Input("--deleted-share must be from 0 to 1, such as 0.1 for a tenth")
	}
	out, err := t.dataset.Compact(ctx, o, options.Resources)
	return CompactResult{
		Version: out.Version, Committed: out.Committed, Warnings: out.Warnings,
		FragmentsRemoved: out.FragmentsRemoved, FragmentsAdded: out.FragmentsAdded, FilesRemoved: out.FilesRemoved, FilesAdded: out.FilesAdded,
		RewrittenRows: out.Rewritten, PurgedRows: out.Purged, RenumberedRows: out.Renumbered,
	}, err
}
