package store_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/local"
	"github.com/lakegraft/graft/internal/store/storetest"
)

// batchedFolder counts the syncs of its files, and fails that of the file "bad".
func batchedFolder(t *testing.T) (store.Store, *store.SyncBatch, *atomic.Int64) {
	batch, synced := &store.SyncBatch{}, &atomic.Int64{}
	count := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
		if call.Method != "Close" {
			return effect()
		}
		if filepath.Base(call.Name) == "bad" {
			return syscall.EIO
		}
		synced.Add(1)
		return effect()
	})
	return batch.Wrap(count.Wrap(local.New(t.TempDir(), false))), batch, synced
}

func TestSmallFilesAreSyncedBeforeACommit(t *testing.T) {
	s, _, synced := batchedFolder(t)
	for _, size := range []int{0, store.MostBatchedBytes, store.MostBatchedBytes + 1} {
		name := strconv.Itoa(size)
		if err := store.WriteAll(t.Context(), s, name, make([]byte, size)); err != nil {
			t.Fatal(err)
		}
		if data, err := store.ReadAll(t.Context(), s, name); err != nil || len(data) != size {
			t.Errorf("read %d of %d bytes: %v", len(data), size, err)
		}
	}
	if synced.Load() != 1 {
		t.Errorf("%d files were synced at once, and only one is large", synced.Load())
	}
	if err := s.PutIfAbsent(t.Context(), "manifest", nil); err != nil || synced.Load() != 3 {
		t.Errorf("the commit came after %d syncs of 3: %v", synced.Load(), err)
	}
}

func TestABatchHoldsFewFilesOpen(t *testing.T) {
	const files = 200
	s, batch, synced := batchedFolder(t)
	for i := range files {
		if err := store.WriteAll(t.Context(), s, strconv.Itoa(i), nil); err != nil {
			t.Fatal(err)
		}
	}
	early := synced.Load()
	if err := batch.Sync(); err != nil || early == 0 || synced.Load() != files {
		t.Errorf("%d files were synced early, and %d in all: %v", early, synced.Load(), err)
	}
}

func TestNothingIsCommittedAfterAFailedSync(t *testing.T) {
	s, batch, _ := batchedFolder(t)
	if err := store.WriteAll(t.Context(), s, "bad", nil); err != nil {
		t.Fatal(err)
	}
	if err := batch.Sync(); !errors.Is(err, syscall.EIO) {
		t.Errorf("the sync gave %v", err)
	}
	if err := store.WriteAll(t.Context(), s, "later", nil); !errors.Is(err, syscall.EIO) {
		t.Errorf("a later file gave %v", err)
	}
	if err := s.PutIfAbsent(t.Context(), "manifest", nil); !errors.Is(err, store.ErrRefused) {
		t.Errorf("the commit gave %v", err)
	}
	for _, name := range []string{"bad", "later", "manifest"} {
		if _, err := s.Stat(t.Context(), name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is there: %v", name, err)
		}
	}
}
