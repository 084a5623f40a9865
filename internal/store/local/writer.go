package local

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/store"
)

// A large file passes through the page cache only for its first cachedBytes. The
// rest is gathered in aligned blocks that go straight to the device while the
// next ones fill. That spares a fresh page for every 4 KiB, keeps the table's
// readers' pages in the cache, and leaves the final sync little to wait for.
const (
	cachedBytes = store.WriteThroughBytes
	blockBytes  = 1 << 20
	// So many blocks are written at once. The device then has the next one at hand even
	// while all cores are busy.
	blocksAtOnce = 5
	// A device has a cache of its own. Syncing after so many bytes empties that while the
	// writer is still at work.
	syncBytes = 4 << 20
	alignment = 4096
)

var blocks = sync.Pool{New: func() any {
	spare := make([]byte, blockBytes+alignment)
	skip := -int(uintptr(unsafe.Pointer(&spare[0]))) & (alignment - 1)
	return (*[blockBytes]byte)(spare[skip:])
}}

type localWriter struct {
	file *os.File
	name *newName
	// scratch keeps the whole file in the cache, and syncs nothing.
	scratch bool
	cached  int
	durable bool

	block  *[blockBytes]byte
	filled int
	// flushed counts the bytes of the earlier blocks.
	flushed int64
	// writing has a token for each block that is being written.
	writing chan struct{}
	written sync.WaitGroup
	syncing sync.Mutex
	failure atomic.Pointer[error]
}

func (w *localWriter) Write(p []byte) (n int, err error) {
	if w.scratch {
		return w.file.Write(p)
	}
	if w.cached < cachedBytes {
		n, err = w.file.Write(p[:min(len(p), cachedBytes-w.cached)])
		w.cached += n
		if w.cached == cachedBytes {
			bypassCache(w.file, true)
		}
	}
	for n < len(p) && err == nil {
		if w.block == nil {
			w.block, w.filled = blocks.Get().(*[blockBytes]byte), 0
		}
		copied := copy(w.block[w.filled:], p[n:])
		n, w.filled = n+copied, w.filled+copied
		if w.filled == blockBytes {
			err = w.flush()
		}
	}
	return n, err
}

// flush starts to write the block. An error stems from an earlier one.
func (w *localWriter) flush() error {
	if w.writing == nil {
		w.writing = make(chan struct{}, blocksAtOnce)
	}
	w.writing <- struct{}{}
	block, size, offset := w.block, w.filled, cachedBytes+w.flushed
	w.block = nil
	w.flushed += int64(size)
	w.written.Go(func() {
		if err := w.writeBlock(block[:size], offset); err != nil {
			w.failure.CompareAndSwap(nil, &err)
		}
		poison.Fill(block[:size])
		blocks.Put(block)
		<-w.writing
	})
	return w.failed()
}

func (w *localWriter) writeBlock(data []byte, offset int64) error {
	err := writeAt(w.file, data, offset)
	if errors.Is(err, syscall.EINVAL) { // the device wants another alignment
		bypassCache(w.file, false)
		err = writeAt(w.file, data, offset)
	}
	// With one sync at a time, a device that is slow at them gets fewer.
	if err == nil && (offset+int64(len(data)))%syncBytes == 0 && w.syncing.TryLock() {
		defer w.syncing.Unlock()
		err = syncFile(w.file)
	}
	return err
}

func (w *localWriter) failed() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *localWriter) wait() error {
	w.written.Wait()
	return w.failed()
}

// StartSync lets the disk take many files at once. Syncs on many goroutines would not:
// Go starts no more threads than there are cores for calls that end so soon.
func (w *localWriter) StartSync() {
	if !w.scratch {
		startWriteBack(w.file)
	}
}

func (w *localWriter) Close() (err error) {
	defer w.name.release()
	if w.scratch {
		err = w.file.Close()
		w.durable = err == nil
		return err
	}
	err = w.wait()
	if err == nil && w.block != nil { // whose end is not aligned
		bypassCache(w.file, false)
		err = cmp.Or(w.flush(), w.wait())
	}
	if err == nil {
		err = errors.Join(syncFile(w.file), w.file.Close())
	}
	if err == nil {
		err = w.name.sync()
	}
	w.durable = err == nil
	return err
}

func (w *localWriter) Abort() {
	w.name.release()
	if !w.durable {
		_ = w.wait()
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}
}
