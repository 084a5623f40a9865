package store

import (
	"context"
	"crypto/rand"
	"path"

	"github.com/lakegraft/graft/internal/base/pool"
)

// RemoveDurably removes files of one folder so that a power failure does not bring them back.
func RemoveDurably(ctx context.Context, root Store, names ...string) error {
	if err := pool.Each(ctx, Requests(), names, root.Delete); err != nil || len(names) == 0 {
		return err
	}
	return SyncRemovals(ctx, root, path.Dir(names[0]))
}

// SyncRemovals makes the removals from a folder durable, by a durable write in that folder.
func SyncRemovals(ctx context.Context, root Store, dir string) error {
	if IsRemote(root) {
		return nil
	}
	barrier := dir + "/." + rand.Text() + ".tmp"
	if err := WriteAll(ctx, root, barrier, nil); err != nil {
		return err
	}
	return root.Delete(ctx, barrier)
}
