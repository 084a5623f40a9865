package table

import (
	"time"

	"github.com/lakegraft/graft/internal/store"
)

// The types here are those of the public packages lance and paimon, which alias them.

// ScanOptions say what Scan returns. The zero value is the whole newest version.
type ScanOptions struct {
	// Columns may also name Paimon's _ROW_ID, or Lance's _rowid and _rowaddr and, with
	// stable row ids, _row_created_at_version and _row_last_updated_at_version.
	Columns []string
	// Where is an SQL condition.
	Where string
	// Limit, if above zero, is the most rows to return.
	Limit int64
	// Version, if above zero, is the version to read, with the schema of its time.
	Version uint64
	// UseIndex says when Lance's BTREE and bitmap indexes find the rows for Where:
	// "auto", the default, "always" or "never". The rows are the same.
	UseIndex string
	// Warn, if set, is told when an index cannot be read and the scan does without.
	Warn func(message string)
}

// Version is one entry of a table's history.
type Version struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	// Operation is in Lance "create", "append", "update" (a merge too), "delete",
	// "rewrite" (a compaction), "create_index" and so on, or "unknown". In Paimon it is
	// "merge", "append", "restore", "overwrite", "compact" and so on.
	Operation string `json:"operation"`
	// Transaction is the UUID of Lance's transaction, or of Paimon's snapshot.
	Transaction string `json:"transaction"`
	Rows        int64  `json:"num_rows"`
	// CommitID is the id with which graft committed the version, if any.
	CommitID string `json:"commit_id,omitempty"`
	// Merge is nil unless a merge of graft's made the version.
	Merge *MergeRecord `json:"merge,omitempty"`
}

// VerifyOptions are the settings of Verify. The zero value works.
type VerifyOptions struct {
	// Version, if above zero, is the version to check instead of the newest.
	Version uint64
	// Progress, if set, is called as the work advances, never concurrently.
	Progress func(stage string, done, total int)
}

// VerifyResult is what Verify found. Its texts are for people.
type VerifyResult struct {
	// Version is 0 if the metadata itself is damaged.
	Version  uint64   `json:"version"`
	Problems []string `json:"problems"`
	// Unchecked names what graft cannot read, such as the content of a vector index.
	Unchecked []string `json:"unchecked"`
}

// CleanupOptions are the settings of Cleanup. For both durations zero means seven
// days, and a negative one means none.
type CleanupOptions struct {
	// OlderThan is the age at which a version is removed. With zero, a Paimon table also
	// keeps what its retention options say. Any other value overrides those.
	OlderThan time.Duration
	// Grace is the age at which a file that belongs to no version is removed. It
	// must be longer than any writer takes from its first file to its commit.
	Grace time.Duration
	// DryRun removes nothing, and returns what would be removed.
	DryRun bool
}

// CleanupResult is what Cleanup removed.
type CleanupResult struct {
	Versions []uint64 `json:"removed_versions"`
	// Files are relative to the table, and include the manifests of Versions.
	Files []string `json:"removed_files"`
	Bytes int64    `json:"bytes_removed"`
	// YoungFiles counts the files of no version that Grace has kept.
	YoungFiles int `json:"num_young_files"`
	// Notes say, for people, why something stayed that is old enough to go.
	Notes []string `json:"notes"`
	// Tags name the tags of other versions than the newest, and Branches all
	// branches. No cleanup removes the data that they hold.
	Tags     []string `json:"holding_tags,omitempty"`
	Branches []string `json:"holding_branches,omitempty"`
}

// RestoreOptions are the settings of Restore. The zero value works.
type RestoreOptions struct {
	// Retries is as in graft.Options.
	Retries int
	// DryRun makes every check, commits nothing, and returns the newest version.
	DryRun bool
}

// CatalogEntry is one table of a catalog.
type CatalogEntry struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Declared says that the name is reserved, and the table has no version yet.
	Declared bool `json:"declared"`
}

// DefaultAge is that of both durations of CleanupOptions.
const DefaultAge = 7 * 24 * time.Hour

// NewCleanupResult returns an empty result, of which no list is null in JSON.
func NewCleanupResult() CleanupResult {
	return CleanupResult{Versions: []uint64{}, Files: []string{}, Notes: []string{}}
}

// AddRemoved adds files to a result. It is no method, which users would see.
func AddRemoved(r *CleanupResult, files ...store.Object) {
	for _, f := range files {
		r.Files = append(r.Files, f.Name)
		r.Bytes += f.Size
	}
}
