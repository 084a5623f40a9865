package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/lakegraft/graft/internal/base/pool"
)

// WriteThroughBytes is the size up to which a local file can be read before it is closed.
const WriteThroughBytes = 1 << 20

// MostBatchedBytes bounds the files of a SyncBatch. A larger one is synced as it is closed,
// so that the disk has work while the next is made.
const MostBatchedBytes = WriteThroughBytes / 4

const (
	// mostUnsynced bounds the files that a SyncBatch holds open.
	mostUnsynced = 128
	// syncsAtOnce lets a disk serve many syncs with one flush of its cache.
	syncsAtOnce = 32
)

// SyncBatch puts off the syncs of small local files, to make them all at once. A small merge
// writes a deletion file for each fragment that it touches. Synced one by one, each would
// write its folder again, and make the creation of the next wait for that.
//
// A file that is closed through a wrapped store can be read at once, but is durable only
// after Sync. The zero value is ready for use.
type SyncBatch struct {
	mu       sync.Mutex
	unsynced []Writer
	// failure stays, because the writer of the file has already been told of success.
	failure error
}

// Wrap returns s with its small files in the batch. An object store needs no syncs.
func (b *SyncBatch) Wrap(s Store) Store {
	if IsRemote(s) {
		return s
	}
	return batched{s, b}
}

// Sync makes all files durable that have been closed so far. After one failure it always fails.
func (b *SyncBatch) Sync() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.syncLocked()
}

func (b *SyncBatch) syncLocked() error {
	if b.failure == nil {
		for _, w := range b.unsynced {
			w.StartSync()
		}
		b.failure = pool.Each(context.Background(), syncsAtOnce, b.unsynced, closeUnlessRemoved)
	}
	if b.failure != nil {
		for _, w := range b.unsynced {
			w.Abort()
		}
	}
	b.unsynced = nil
	return b.failure
}

// closeUnlessRemoved takes a file whose folder is gone for one that was removed just after
// its sync. The commit looks for its files, and has better words for that.
func closeUnlessRemoved(_ context.Context, w Writer) error {
	err := w.Close()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// add takes over a writer, also if it fails.
func (b *SyncBatch) add(w Writer) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsynced = append(b.unsynced, w)
	if b.failure == nil && len(b.unsynced) < mostUnsynced {
		return nil
	}
	return b.syncLocked()
}

type batched struct {
	Store
	batch *SyncBatch
}

func (s batched) Create(ctx context.Context, name string) (Writer, error) {
	w, err := s.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	return &batchedWriter{Writer: w, batch: s.batch}, nil
}

// PutIfAbsent syncs the batch first, since the data may name its files.
func (s batched) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := s.batch.Sync(); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return s.Store.PutIfAbsent(ctx, name, data)
}

type batchedWriter struct {
	Writer
	batch *SyncBatch
	size  int
	added bool
}

func (w *batchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.size += n
	return n, err
}

func (w *batchedWriter) Close() error {
	if w.size > MostBatchedBytes {
		return w.Writer.Close()
	}
	w.added = true
	return w.batch.add(w.Writer)
}

func (w *batchedWriter) Abort() {
	if !w.added {
		w.Writer.Abort()
	}
}
