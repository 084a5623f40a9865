package cluster

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// NewID returns a fresh name for the folder of an operation, or for a file in it.
func NewID() string { return strings.ToLower(rand.Text()) }

// Folder opens the folder of an operation, past any wrapper of the context's stores.
func Folder(ctx context.Context, tableLocation, id string) (store.Store, error) {
	if id == "" || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return nil, fault.Input("%q cannot name an exchange folder", id)
	}
	return store.At(store.WithoutWrappers(ctx), strings.TrimRight(tableLocation, "/")+"/"+table.ExchangeDir+"/"+id)
}

// Remove deletes the folder of an operation. What it cannot delete, a cleanup will.
func Remove(ctx context.Context, tableLocation, id string) {
	ctx = store.WithoutWrappers(context.WithoutCancel(ctx))
	folder, err := Folder(ctx, tableLocation, id)
	if err != nil {
		return
	}
	objects, _ := folder.Walk(ctx, "")
	_ = pool.Each(ctx, 32, objects, func(ctx context.Context, o store.Object) error {
		_ = folder.Delete(ctx, o.Name) // the others can still go
		return nil
	})
	if root, err := store.At(ctx, tableLocation); err == nil && !strings.HasPrefix(tableLocation, "s3://") {
		_ = root.Delete(ctx, table.ExchangeDir+"/"+id)
	}
}
