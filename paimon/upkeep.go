package paimon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
)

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
	// Unchecked names what graft cannot read, such as blobs and global indexes.
	Unchecked []string `json:"unchecked"`
}

// Verify reads all of one version and checks its files, row ids, deletions and
// statistics. If it finds problems, the result lists them all and the error is
// graft.ErrDamaged.
func (t *Table) Verify(ctx context.Context, options VerifyOptions) (r VerifyResult, err error) {
	defer fault.Recover(&err)
	r = VerifyResult{Problems: []string{}, Unchecked: []string{}}
	switch s, err := t.location.At(ctx, options.Version); {
	case errors.Is(err, fault.ErrDamaged):
		r.Problems = []string{err.Error()}
	case err != nil:
		return r, err
	default:
		found, err := s.Verify(ctx, options.Progress)
		if err != nil {
			return r, err
		}
		r = VerifyResult{s.Version(), append(r.Problems, found.Problems...), append(r.Unchecked, found.Unchecked...)}
	}
	if len(r.Problems) > 0 {
		return r, fault.Damaged("%s is damaged (problems found: %d)", t.location, len(r.Problems))
	}
	return r, nil
}

// CleanupOptions are the settings of Cleanup. The zero value works.
type CleanupOptions struct {
	// Grace is the age at which a file that belongs to no version is removed: seven
	// days for zero, and none if negative. It must be longer than any merge takes.
	Grace time.Duration
	// DryRun removes nothing, and returns what would be removed.
	DryRun bool
}

// CleanupResult is what Cleanup removed.
type CleanupResult struct {
	// Files are relative to the table.
	Files []string `json:"removed_files"`
	Bytes int64    `json:"bytes_removed"`
	// YoungFiles counts the files of no version that Grace has kept.
	YoungFiles int `json:"num_young_files"`
}

// Cleanup removes the files that failed merges and appends of graft's have left.
// Old versions, and the files of other writers, are for Paimon's own procedures.
func (t *Table) Cleanup(ctx context.Context, options CleanupOptions) (r CleanupResult, err error) {
	defer fault.Recover(&err)
	removed, young, err := t.location.Cleanup(ctx, cmp.Or(options.Grace, 7*24*time.Hour), options.DryRun)
	if err != nil {
		return r, err
	}
	r = CleanupResult{Files: []string{}, YoungFiles: young}
	for _, f := range removed {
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

// Restore makes the rows and indexes of an old version the table's newest, and
// returns the new version. Those in between stay, and so does the schema. Where the
// old version needs files that a later one dropped, it is tagged to keep them.
func (t *Table) Restore(ctx context.Context, version uint64, options RestoreOptions) (_ uint64, err error) {
	defer fault.Recover(&err)
	return t.location.Restore(ctx, version, options.Retries, options.DryRun)
}
