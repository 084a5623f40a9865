package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// fileLog is the table.Log that the snapshot files in a table's folder make. The next
// version goes to whoever first stores a file of its name.
type fileLog struct {
	root store.Store
	// guess is the version that was last the newest on an object store, or 0. The logs of
	// one open table share it.
	guess *atomic.Uint64
}

func (l fileLog) Versions(ctx context.Context) ([]uint64, error) {
	return numbered(ctx, l.root, snapshotPrefix)
}

func (l fileLog) At(ctx context.Context, version uint64) (table.Head, error) {
	name := numberedName(snapshotPrefix, version)
	data, err := store.ReadAll(ctx, l.root, name)
	return table.Head{Version: version, Name: name, Data: data}, err
}

func (l fileLog) Latest(ctx context.Context) (table.Head, error) {
	head, err := l.findLatest(ctx)
	l.remember(head.Version)
	return head, err
}

func (l fileLog) remember(newest uint64) {
	if store.IsRemote(l.root) {
		l.guess.Store(newest)
	}
}

// hint returns the version that the hint names, or 0.
func (l fileLog) hint(ctx context.Context) (uint64, error) {
	text, err := store.ReadAll(ctx, l.root, latestHint)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	version, bad := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 63)
	if bad != nil {
		version = 0
	}
	return version, nil
}

// ifNewest returns a version if it is the newest, and otherwise fails with fs.ErrNotExist.
// It is if the snapshot after it is absent while its own is still there, since snapshots
// expire from the oldest on.
func (l fileLog) ifNewest(ctx context.Context, version uint64) (table.Head, error) {
	if version > 0 {
		if _, err := l.At(ctx, version+1); errors.Is(err, fs.ErrNotExist) {
			return l.At(ctx, version)
		}
	}
	return table.Head{}, fs.ErrNotExist
}

func (l fileLog) findLatest(ctx context.Context) (table.Head, error) {
	if head, err := l.ifNewest(ctx, l.guess.Load()); !errors.Is(err, fs.ErrNotExist) {
		return head, err
	}
	hint, err := l.hint(ctx)
	if err != nil {
		return table.Head{}, err
	}
	if head, err := l.ifNewest(ctx, hint); !errors.Is(err, fs.ErrNotExist) {
		return head, err
	}
	versions, err := l.Versions(ctx)
	if err != nil || len(versions) == 0 {
		return table.Head{}, err
	}
	head, err := l.At(ctx, versions[len(versions)-1])
	return head, missingIsDamage(l.root, head.Name, err)
}

// Check makes sure that the next name is not free for the wrong reason: an expiry, a
// rollback, or another table. The name must be free already, since a cleanup spares only the
// snapshots that come after a writer's files (see cleanup.go).
func (l fileLog) Check(ctx context.Context, base table.Head) error {
	isPresent := func(ctx context.Context) error { return table.CheckBase(ctx, l, base) }
	isLast := func(ctx context.Context) error {
		_, err := l.root.Stat(ctx, numberedName(snapshotPrefix, base.Version+1))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return cmp.Or(err, table.ErrLostRace)
	}
	if base.Version > 0 && store.IsRemote(l.root) { // where a second round trip would cost every commit
		return commit.CheckAll(ctx, isLast, isPresent)
	}
	if base.Version > 0 {
		return cmp.Or(isLast(ctx), isPresent(ctx))
	}
	versions, err := l.Versions(ctx)
	if len(versions) > 0 {
		return table.ErrLostRace
	}
	return err
}

func (l fileLog) Publish(ctx context.Context, base table.Head, next []byte) error {
	err := l.root.PutIfAbsent(ctx, numberedName(snapshotPrefix, base.Version+1), next)
	if err == nil {
		l.remember(base.Version + 1)
	}
	return err
}

// numbered lists the numbers of the files with a prefix, ascending.
func numbered(ctx context.Context, root store.Store, prefix string) (numbers []uint64, err error) {
	dir, prefix := path.Split(prefix)
	entries, err := root.List(ctx, path.Clean(dir))
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, e := range entries {
		digits, has := strings.CutPrefix(e.Name, prefix)
		if n, bad := strconv.ParseUint(digits, 10, 63); has && bad == nil && !e.Dir {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func numberedName[N int64 | uint64](prefix string, n N) string {
	return prefix + strconv.FormatUint(uint64(n), 10)
}

// head is a snapshot file. That of a table without any has the id 0.
type head struct {
	meta.Snapshot
	file table.Head
}

func (t *Table) parseHead(file table.Head) (h head, err error) {
	h.file = file
	if file.Name == "" {
		return h, nil
	}
	h.Snapshot, err = meta.ParseSnapshot(file.Data)
	if err == nil && h.ID != file.Version && file.Version > 0 {
		err = errors.New("it has the id of another snapshot")
	}
	if err != nil {
		return h, t.damaged(file.Name, err)
	}
	return h, nil
}

// readHead fails with fs.ErrNotExist if there is no such snapshot.
func (t *Table) readHead(ctx context.Context, version uint64) (head, error) {
	file, err := t.Log().At(ctx, version)
	if err != nil {
		return head{}, err
	}
	return t.parseHead(file)
}

// namedVersion reads a version that a user has named. One that has expired may live on in a tag.
func (t *Table) namedVersion(ctx context.Context, version uint64) (table.Head, error) {
	file, err := t.Log().At(ctx, version)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = t.taggedVersion(ctx, version)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return file, fault.Input("%s has no version %d; graft history lists them", t.store.Path(""), version)
	}
	return file, err
}
