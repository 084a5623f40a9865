package paimon

import (
	"context"

	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// hookable are the settings of a table on which storetest.WithHook works.
var hookable = tablebase.Settings{Wrap: storetest.Hookable}

// CreateHookable is Create with those settings.
func CreateHookable(ctx context.Context, path string, source Source, options CreateOptions) (*Table, int64, error) {
	return create(ctx, path, source, options, hookable)
}

// OpenHookable is Open with those settings.
func OpenHookable(ctx context.Context, path string) (*Table, error) { return open(ctx, path, hookable) }
