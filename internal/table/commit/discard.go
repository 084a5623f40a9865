package commit

import (
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
)

// Discard is the one place that removes files which were written for a commit. It
// takes those that no published version needs, and the error that the commit ended in.
// After fault.ErrUnknown the version may be there all the same, so every file stays.
//
// A file that cannot be removed does no harm, and a cleanup will find it.
func Discard(ctx context.Context, root store.Store, names []string, outcome error) {
	if errors.Is(outcome, fault.ErrUnknown) {
		return
	}
	_ = pool.Each(context.WithoutCancel(ctx), store.Requests(), names, func(ctx context.Context, name string) error {
		_ = root.Delete(ctx, name) // the others can still go
		return nil
	})
}

// DiscardFolder is Discard for a folder that nobody else knows, and all that it holds.
func DiscardFolder(ctx context.Context, root store.Store, folder string, outcome error) {
	objects, _ := root.Walk(context.WithoutCancel(ctx), folder)
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Name
	}
	Discard(ctx, root, names, outcome)
	if !store.IsRemote(root) { // where a folder is a thing of its own
		Discard(ctx, root, []string{folder}, outcome)
	}
}
