package lance

import (
	"cmp"
	"context"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// CleanupOptions are the settings of Cleanup. For both durations zero means seven
// days, and a negative one means none.
type CleanupOptions struct {
	// OlderThan is the age at which a version is removed.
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

// Cleanup removes old versions, and the files that no remaining version needs. It
// keeps the newest version and all that tags and branches need. It cannot see a
// shallow clone elsewhere. Wherever it stops, every remaining version is whole.
func (t *Table) Cleanup(ctx context.Context, options CleanupOptions) (r CleanupResult, err error) {
	defer fault.Recover(&err)
	const week = 7 * 24 * time.Hour
	cleaned, err := t.location.Cleanup(ctx, dataset.CleanupOptions{OlderThan: cmp.Or(options.OlderThan, week), Grace: cmp.Or(options.Grace, week), DryRun: options.DryRun})
	if err != nil {
		return r, err
	}
	r = CleanupResult{Versions: append([]uint64{}, cleaned.Versions...), Files: []string{}, YoungFiles: cleaned.Young, Notes: append([]string{}, cleaned.Notes...)}
	r.Tags, r.Branches = cleaned.Tags, cleaned.Branches
	for _, f := range cleaned.Files {
		r.Files, r.Bytes = append(r.Files, f.Name), r.Bytes+f.Size
	}
	return r, nil
}

// RestoreOptions are the settings of Restore. The zero value works.
type RestoreOptions struct {
	// Retries is as in graft.Options.
	Retries int
	// DryRun makes every check, commits nothing, and returns the newest version.
	DryRun bool
}

// Restore makes the rows, schema, indexes and metadata of an old version the
// table's newest, and returns the new version. Those in between stay.
func (t *Table) Restore(ctx context.Context, version uint64, options RestoreOptions) (_ uint64, err error) {
	defer fault.Recover(&err)
	return t.location.Restore(ctx, version, options.Retries, options.DryRun)
}
