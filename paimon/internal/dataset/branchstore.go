package dataset

import (
	"context"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
)

// isBranchOwn says whether each branch has a folder of this name for itself. Manifests, data
// files and indexes lie in the table's folder, whichever branch wrote them.
func isBranchOwn(dir string) bool {
	return slices.Contains([]string{schemaDir, snapshotDir, changelogDir, tagDir, consumerDir, layout.ExchangeDir}, dir)
}

// branchStore makes a branch look like a table in one folder.
type branchStore struct{ own, shared store.Store }

func (b branchStore) of(name string) store.Store {
	if dir, _, _ := strings.Cut(name, "/"); isBranchOwn(dir) {
		return b.own
	}
	return b.shared
}

func (b branchStore) Path(name string) string {
	if name == "" {
		return b.own.Path("")
	}
	return b.of(name).Path(name)
}

func (b branchStore) Open(ctx context.Context, name string, size int64) (store.File, error) {
	return b.of(name).Open(ctx, name, size)
}

func (b branchStore) Create(ctx context.Context, name string) (store.Writer, error) {
	return b.of(name).Create(ctx, name)
}

func (b branchStore) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return b.of(name).PutIfAbsent(ctx, name, data)
}

func (b branchStore) Replace(ctx context.Context, name string, data []byte) error {
	return b.of(name).Replace(ctx, name, data)
}

func (b branchStore) List(ctx context.Context, dir string) ([]store.Entry, error) {
	return b.of(dir).List(ctx, dir)
}

func (b branchStore) ListFirst(ctx context.Context, dir string, n int) ([]store.Entry, bool, error) {
	return b.of(dir).ListFirst(ctx, dir, n)
}

func (b branchStore) ListAll(ctx context.Context, dir string) ([]store.Entry, []string, error) {
	return b.of(dir).ListAll(ctx, dir)
}

func (b branchStore) Walk(ctx context.Context, dir string) ([]store.Object, error) {
	return b.of(dir).Walk(ctx, dir)
}

func (b branchStore) Stat(ctx context.Context, name string) (store.Info, error) {
	return b.of(name).Stat(ctx, name)
}

func (b branchStore) Delete(ctx context.Context, name string) error {
	return b.of(name).Delete(ctx, name)
}
