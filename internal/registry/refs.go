package registry

import (
	"context"

	"github.com/lakegraft/graft/internal/table"
)

// Resolve returns the branch of t that a version is on, and the version's number, or 0
// for the newest. The branch is t itself whenever it can be, with all that t has cached.
func Resolve(ctx context.Context, t Table, ref table.Ref) (Table, uint64, error) {
	branch, version, err := ref.Resolve(ctx, table.Of(t))
	if err != nil {
		return nil, 0, err
	}
	if branch == table.Of(t) {
		return t, version, nil
	}
	for _, f := range formats {
		if f.Public == nil {
			continue
		}
		if public, ok := f.Public(branch); ok {
			return public, version, nil
		}
	}
	panic("a format with branches has no Public")
}

// OpenBranch returns a branch of t, or t for an empty name.
func OpenBranch(ctx context.Context, t Table, name string) (Table, error) {
	branch, _, err := Resolve(ctx, t, table.Ref{Branch: name})
	return branch, err
}
