package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Target is the table of an operation, as a job names it. It has no secret: each process takes
// those from its own environment, or from the catalog.
type Target struct {
	Location string
	Storage  map[string]string
	// Unmade is the format of a table that the operation is making, and is otherwise empty.
	Unmade string
}

// TargetOf refuses a table that another process could not open.
func TargetOf(t table.Table) (target Target, err error) {
	target.Storage, err = t.PortableStorage()
	if err != nil {
		return target, err
	}
	target.Location, err = Absolute(t.PortableLocation())
	return target, err
}

// Absolute returns a location that means the same in any working directory.
func Absolute(location string) (string, error) {
	local, isLocal := store.LocalPath(location)
	if !isLocal || location == "" {
		return location, nil
	}
	return filepath.Abs(local)
}

// Open opens the table in a process on the cluster.
func (t Target) Open(ctx context.Context, wrap store.Wrapper) (table.Table, error) {
	place, err := registry.OnNode()
	if err != nil {
		return nil, fmt.Errorf("on the cluster, %w", err)
	}
	place.Settings.Storage = t.Storage
	place.Settings.Wrap = wrap
	var opened registry.Table
	if t.Unmade != "" {
		opened, err = place.OpenUnmadeAt(ctx, t.Unmade, t.Location)
	} else {
		opened, err = place.OpenAt(ctx, t.Location)
	}
	switch {
	case errors.Is(err, fs.ErrPermission) && rest.IsLocation(t.Location):
		return nil, LacksToken(err)
	case err != nil:
		return nil, fmt.Errorf("on the cluster, %w", err)
	}
	return table.Of(opened), nil
}

// LacksToken explains why a REST catalog has denied a process on the cluster.
func LacksToken(denial error) error {
	return fmt.Errorf("on the cluster, %w; a job carries no token, so each node needs it, with GRAFT_CATALOG_URL naming this catalog", denial)
}
