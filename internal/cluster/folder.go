package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// NewID returns a fresh name for the folder of an operation, or for a file in it.
func NewID() string { return strings.ToLower(rand.Text()) }

// Folder opens the folder of an operation. Its files are soon read and then removed.
func Folder(ctx context.Context, tableLocation, id string) (store.Store, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return resolve.Resolver{Scratch: true}.At(ctx, strings.TrimRight(tableLocation, "/")+"/"+layout.ExchangeDir+"/"+id)
}

func checkID(id string) error {
	if id == "" || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return fault.Input("%q cannot name an exchange folder", id)
	}
	return nil
}

// Remove deletes the folder of an operation, which no version ever needs.
func Remove(ctx context.Context, tableLocation, id string) {
	root, err := resolve.Resolver{}.At(context.WithoutCancel(ctx), tableLocation)
	if err == nil && checkID(id) == nil {
		commit.DiscardFolder(ctx, root, layout.ExchangeDir+"/"+id, nil)
	}
}

// OpenTable opens the table of an operation in a process on the cluster.
func OpenTable(ctx context.Context, location string, wrap store.Wrapper) (table.Table, error) {
	t, err := registry.Place{Settings: tablebase.ForOneOperation(wrap)}.Open(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("on the cluster, %w", err)
	}
	return table.Of(t), nil
}
