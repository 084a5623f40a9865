package remote

import (
	"context"
	"crypto/rand"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// NewID returns a name for the folder of a merge.
func NewID() string { return strings.ToLower(rand.Text()) }

// Folder opens the folder of a merge, past any wrapper of the context's stores.
func Folder(ctx context.Context, tableLocation, id string) (store.Store, error) {
	if id == "" || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return nil, fault.Input("%q cannot name an exchange folder", id)
	}
	return store.At(store.WithoutWrappers(ctx), strings.TrimRight(tableLocation, "/")+"/"+table.ExchangeDir+"/"+id)
}

// Remove deletes the folder of a merge. What it cannot delete, a cleanup will.
func Remove(ctx context.Context, tableLocation, id string) {
	ctx = store.WithoutWrappers(context.WithoutCancel(ctx))
	folder, err := Folder(ctx, tableLocation, id)
	if err != nil {
		return
	}
	objects, _ := folder.Walk(ctx, "")
	var deletes errgroup.Group
	deletes.SetLimit(32)
	for _, object := range objects {
		deletes.Go(func() error { return folder.Delete(ctx, object.Name) })
	}
	_ = deletes.Wait()
	if root, err := store.At(ctx, tableLocation); err == nil && !strings.HasPrefix(tableLocation, "s3://") {
		_ = root.Delete(ctx, table.ExchangeDir+"/"+id)
	}
}
