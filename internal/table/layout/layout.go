// Package layout recognises a table by the names in its folder, without opening
// it. It imports neither format, so each can use it to notice the other.
package layout

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

// fewEntries is as much of a folder as is listed to tell what it is.
const fewEntries = 64

// HasLance says whether the root of a store is a Lance table.
func HasLance(ctx context.Context, root store.Store) (bool, error) {
	return hasFile(ctx, root, "_versions", "", ".manifest")
}

// HasLanceCommit says whether a Lance writer has begun a commit at the root of a
// store. A writer stores the record of its transaction before the manifest.
func HasLanceCommit(ctx context.Context, root store.Store) (bool, error) {
	return hasFile(ctx, root, "_transactions", "", ".txn")
}

// HasPaimon says whether the root of a store is a Paimon table.
func HasPaimon(ctx context.Context, root store.Store) (bool, error) {
	return hasFile(ctx, root, "schema", "schema-", "")
}

// CheckCatalog fails with fs.ErrNotExist if the root of a catalog does not exist. On
// S3 that is so until it holds an object.
func CheckCatalog(ctx context.Context, path string) error {
	root, err := store.At(ctx, path)
	if err != nil {
		return err
	}
	_, err = root.Stat(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Input("%w; check the path, or make its first table with graft create", missingCatalog(root.Path("")))
	}
	return err
}

type missingCatalog string

func (m missingCatalog) Error() string { return "there is no catalog at " + string(m) }
func (missingCatalog) Unwrap() error   { return fs.ErrNotExist }

func hasFile(ctx context.Context, root store.Store, dir, prefix, suffix string) (bool, error) {
	entries, _, err := root.ListFirst(ctx, dir, fewEntries)
	if errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	found := slices.ContainsFunc(entries, func(e store.Entry) bool {
		return !e.Dir && strings.HasPrefix(e.Name, prefix) && strings.HasSuffix(e.Name, suffix)
	})
	return found, err
}
