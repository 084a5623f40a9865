package parquet

import (
	"io"
	"sync"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store"
)

// window serves a split's reads. When its chunks are small and lie close
// together, one read fetches them all.
type window struct {
	file       io.ReaderAt
	start, end int64
	chunks     int64

	once sync.Once
	data []byte
	err  error
}

func (w *window) cover(c chunk) {
	w.start, w.end, w.chunks = min(w.start, c.offset), max(w.end, c.offset+c.size), w.chunks+1
}

func (w *window) whole() bool {
	span := w.end - w.start
	return span <= batchBytes && span/w.chunks <= 4*mostReadAhead
}

// expect tells a remote file of a leaf's chunks, once all leaves are covered.
func (w *window) expect(chunks []chunk) {
	if remote, ok := w.file.(store.Remote); ok && len(chunks) > 0 && !w.whole() {
		ranges := make([]store.Range, len(chunks))
		for i, c := range chunks {
			ranges[i] = store.Range{Start: c.offset, End: c.offset + c.size}
		}
		remote.Expect(ranges...)
	}
}

func (w *window) ReadAt(p []byte, offset int64) (int, error) {
	if !w.whole() {
		return w.file.ReadAt(p, offset)
	}
	w.once.Do(func() {
		w.data = column.Allocate(int(w.end - w.start))
		if n, err := w.file.ReadAt(w.data, w.start); n < len(w.data) {
			w.err = err
		}
	})
	if w.err != nil {
		return 0, w.err
	}
	return copy(p, w.data[offset-w.start:]), nil
}
