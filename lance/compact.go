package lance

import (
	"cmp"
	"context"
	"math"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

// CompactOptions are the settings of Compact. The zero value works.
type CompactOptions struct {
	// TargetRows is the most rows that are joined into one fragment. Fragments
	// with up to half as many are joined. The default is 1,048,576.
	TargetRows int
	// DeletedShare is the share of deleted rows, up to 1, from which a fragment
	// of any size is rewritten. The default is 0.1. Below zero, one row is enough.
	DeletedShare float64
	// Uncover also compacts the fragments under an index that graft cannot carry
	// over. That index stays valid, but no longer covers their rows.
	Uncover bool
	// Purge also rewrites each fragment that holds a deleted or superseded value,
	// and builds all indexes anew, so that a Cleanup can then erase those values. If
	// graft cannot rewrite something, Compact names it and commits nothing. With
	// graft.ErrIncomplete the fragments are purged, but not the indexes.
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
	RewrittenRows    int64  `json:"num_rewritten_rows"`
	// PurgedRows counts the deleted rows that the new fragments no longer hold.
	PurgedRows int64 `json:"num_purged_rows"`
	// RebuiltIndexes names those that Purge has built anew.
	RebuiltIndexes []string `json:"rebuilt_indexes,omitempty"`
	// Warnings name the indexes that held fragments back, or lost them.
	Warnings []string `json:"warnings,omitempty"`
}

// Compact joins small fragments and rewrites those with many deleted rows. Rows
// keep their stable ids, their lineage and their place in indexes. It adds two
// versions, of which the first changes no row and may outlast a failure.
func (t *Table) Compact(ctx context.Context, options CompactOptions) (_ CompactResult, err error) {
	defer fault.Recover(&err)
	o := upkeep.CompactOptions{
		TargetRows: int64(cmp.Or(options.TargetRows, table.DefaultFragmentRows)), DeletedShare: cmp.Or(options.DeletedShare, 0.1),
		Uncover: options.Uncover, Purge: options.Purge,
	}
	if o.TargetRows < 0 || o.TargetRows > math.MaxUint32 {
		return CompactResult{}, fault.Input("--target-rows must be from 1 to %d", uint32(math.MaxUint32))
	}
	if o.DeletedShare > 1 || math.IsNaN(o.DeletedShare) {
		return CompactResult{}, fault.Input("--deleted-share must be from 0 to 1, such as 0.1 for a tenth")
	}
	var out upkeep.CompactOutcome
	if options.Cluster != nil {
		out, err = cluster.Submit[upkeep.CompactOutcome](ctx, t.dataset, compactOperation{o}, options.Resources)
	} else {
		out, err = upkeep.Compact(ctx, t.dataset, o, options.Resources)
	}
	return CompactResult{out.Version, out.Committed, out.Removed, out.Added, out.Rows, out.Purged, out.Rebuilt, out.Warnings}, err
}
