package local

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/store"
)

// A large file passes through the page cache only for its first cachedBytes. The
// rest is gathered in aligned blocks that go straight to the device while the
// next one fills. That spares a fresh page for every 4 KiB, keeps the table's
// readers' pages in the cache, and leaves the final sync little to wait for.
const (
	cachedBytes = store.WriteThroughBytes
	blockBytes  = 2 << 20
	alignment   = 4096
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

	block   *[blockBytes]byte
	filled  int
	flushed chan error // the outcome of the block that is being written, if any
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

// flush starts to write the block, once the one before it is written.
func (w *localWriter) flush() error {
	if err := w.wait(); err != nil {
		return err
	}
	block, size, done := w.block, w.filled, make(chan error, 1)
	w.block, w.flushed = nil, done
	go func() {
		defer blocks.Put(block)
		defer poison.Fill(block[:size])
		if size < blockBytes { // the last one, whose end is not aligned
			bypassCache(w.file, false)
		}
		n, err := w.file.Write(block[:size])
		if errors.Is(err, syscall.EINVAL) { // the device wants another alignment
			bypassCache(w.file, false)
			_, err = w.file.Write(block[n:size])
		}
		done <- err
	}()
	return nil
}

func (w *localWriter) wait() (err error) {
	if w.flushed != nil {
		err = <-w.flushed
		w.flushed = make(chan error, 1)
		w.flushed <- err // a failure sticks
	}
	return err
}

func (w *localWriter) Close() (err error) {
	defer w.name.release()
	if w.scratch {
		err = w.file.Close()
		w.durable = err == nil
		return err
	}
	if w.block != nil {
		err = w.flush()
	}
	if err == nil {
		err = w.wait()
	}
	if err == nil {
		err = errors.Join(w.file.Sync(), w.file.Close())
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
