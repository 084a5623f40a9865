package dataset

import (
	"fmt"
	"slices"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// The feature flags of a manifest that graft supports.
const (
	flagDeletions       = 1 << 0
	flagStableRowIDs    = 1 << 1
	flagRetired         = 1 << 2
	flagConfig          = 1 << 3
	flagBasePaths       = 1 << 4
	flagNoTxnFiles      = 1 << 5
	flagCoveringIndexes = 1 << 7
	flagMixedVersions   = 1 << 8

	knownFlags = flagDeletions | flagStableRowIDs | flagRetired | flagConfig | flagBasePaths | flagNoTxnFiles | flagCoveringIndexes | flagMixedVersions
)

// unknownFlag names the lowest flag that graft does not support, or returns "".
func unknownFlag(flags uint64) string {
	switch unknown := flags &^ knownFlags; unknown & -unknown {
	case 0:
		return ""
	case 1 << 6:
		return "data overlay files (feature flag 64)"
	default:
		return fmt.Sprintf("feature flag %d", unknown&-unknown)
	}
}

// refreshFlags sets the flags that follow from a manifest's content.
func refreshFlags(m *pb.Manifest) {
	set := func(word *uint64, flag uint64, on bool) {
		if *word &^= flag; on {
			*word |= flag
		}
	}
	deletions := slices.ContainsFunc(m.Fragments, func(f *pb.DataFragment) bool { return f.DeletionFile != nil })
	set(&m.ReaderFeatureFlags, flagDeletions, deletions)
	set(&m.WriterFeatureFlags, flagDeletions, deletions)
	set(&m.WriterFeatureFlags, flagConfig, len(m.Config) > 0)
}
