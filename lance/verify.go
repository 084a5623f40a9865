package lance

import (
	"context"
	"errors"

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
	// Version is 0 if the manifest itself is damaged.
	Version  uint64   `json:"version"`
	Problems []string `json:"problems"`
	// Unchecked names what graft cannot read, such as the content of a vector index.
	Unchecked []string `json:"unchecked"`
}

// Verify reads all of one version and checks its files, deletions, row ids and
// indexes. If it finds problems, the result lists them all and the error is
// graft.ErrDamaged.
func (t *Table) Verify(ctx context.Context, options VerifyOptions) (r VerifyResult, err error) {
	defer fault.Recover(&err)
	r = VerifyResult{Problems: []string{}, Unchecked: []string{}}
	s, err := t.location.At(ctx, options.Version)
	switch {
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
