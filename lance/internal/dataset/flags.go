package dataset

import (
	"cmp"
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
	// flagAddressIndexes marks stable row ids beside an index of row addresses.
	// graft never adds it, because no Lance before 15 writes to a table that has it.
	flagAddressIndexes = 1 << 18

	knownFlags = flagDeletions | flagStableRowIDs | flagRetired | flagConfig | flagBasePaths | flagNoTxnFiles | flagCoveringIndexes | flagMixedVersions | flagAddressIndexes
)

// flagNames has the flags that graft supports, and then those that it refuses.
var flagNames = map[uint64]string{
	flagDeletions:       "deletion files",
	flagStableRowIDs:    "stable row ids",
	flagRetired:         "the retired marker of format 2",
	flagConfig:          "table configuration",
	flagBasePaths:       "base paths",
	flagNoTxnFiles:      "no transaction files",
	flagCoveringIndexes: "indexes with covering columns",
	flagMixedVersions:   "mixed file versions",
	flagAddressIndexes:  "indexes of row addresses beside stable row ids",

	1 << 6:  "data overlay files",
	1 << 9:  "a fragment reuse index with stable row ids",
	1 << 10: "a tagged fragment reuse index",
	1 << 11: "row lineage spilled to data files",
	1 << 12: "a fragment tree",
	1 << 13: "independent covering fields",
	1 << 14: "managed blobs",
	1 << 15: "non-reusable field ids",
	1 << 16: "zone write seeds",
	1 << 17: "clustering or fragment metadata",
	1 << 19: "inline deletions",
	1 << 20: "retention leases",
}

// unknownFlag names the lowest flag that graft does not support, or returns "".
func unknownFlag(flags uint64) string {
	unknown := flags &^ knownFlags
	unknown &= -unknown
	if unknown == 0 {
		return ""
	}
	return fmt.Sprintf("%s (feature flag %d)", flagName(unknown), unknown)
}

func flagName(flag uint64) string { return cmp.Or(flagNames[flag], "an unknown feature") }

// FeatureFlag is a flag that is set for readers, for writers or for both.
type FeatureFlag struct {
	Value            uint64
	Name             string
	Readers, Writers bool
}

// FeatureFlags lists the flags of the manifest, the lowest first.
func (s *Snapshot) FeatureFlags() (flags []FeatureFlag) {
	for bit := range 64 {
		flag := FeatureFlag{Value: 1 << bit, Name: flagName(1 << bit)}
		flag.Readers = s.Manifest.ReaderFeatureFlags&flag.Value != 0
		flag.Writers = s.Manifest.WriterFeatureFlags&flag.Value != 0
		if flag.Readers || flag.Writers {
			flags = append(flags, flag)
		}
	}
	return flags
}

// DropAddressFlag clears flagAddressIndexes once no index needs it. An index of an
// unknown type may be what set the flag, and so keeps it.
func (d *Draft) DropAddressFlag() {
	needsFlag := func(segment *pb.IndexMetadata) bool { return d.base.ReferenceOf(segment) != ByRowID }
	if !d.base.hasStableRowIDs() || !slices.ContainsFunc(d.Segments, needsFlag) {
		d.Manifest.WriterFeatureFlags &^= flagAddressIndexes
	}
}

// refreshFlags sets the flags that follow from a manifest's content.
func refreshFlags(m *pb.Manifest) {
	set := func(word *uint64, flag uint64, on bool) {
		*word &^= flag
		if on {
			*word |= flag
		}
	}
	deletions := slices.ContainsFunc(m.Fragments, func(f *pb.DataFragment) bool { return f.DeletionFile != nil })
	set(&m.ReaderFeatureFlags, flagDeletions, deletions)
	set(&m.WriterFeatureFlags, flagDeletions, deletions)
	set(&m.WriterFeatureFlags, flagConfig, len(m.Config) > 0)
}
