package paimon

import (
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// The options and results that all table formats share.
type (
	// OpenOptions are the settings of OpenWith: storage options, and the size of the cache.
	OpenOptions = tablebase.Options
	// ScanOptions say what Scan returns.
	ScanOptions = table.ScanOptions
	// Version is one entry of a table's history.
	Version = table.Version
	// MergeRecord has the counts of a merge, by the names that they have in
	// graft.Result, and its On and Clauses with a ? for each string and number.
	MergeRecord = table.MergeRecord
	// VerifyOptions are the settings of Verify.
	VerifyOptions = table.VerifyOptions
	// VerifyResult is what Verify found.
	VerifyResult = table.VerifyResult
	// RestoreOptions are the settings of Restore.
	RestoreOptions = table.RestoreOptions
	// Resources bound the work of Compact.
	Resources = table.Resources
	// CleanupOptions are the settings of Cleanup.
	CleanupOptions = table.CleanupOptions
	// CleanupResult is what Cleanup removed.
	CleanupResult = table.CleanupResult
	// Tag is a name for one version of one branch.
	Tag = table.Tag
	// Branch describes a branch.
	Branch = table.Branch
	// CatalogEntry is one table of a catalog.
	CatalogEntry = table.CatalogEntry
)
