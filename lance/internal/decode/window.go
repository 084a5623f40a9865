package decode

import (
	"sync"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/lance/internal/file"
)

const (
	// maxGap is the most unwanted bytes that are read to save a request.
	maxGap = 16 << 10
	// maxRead bounds a read that joins ranges, so that it stays in the CPU's cache.
	maxRead = 256 << 10
)

// window holds the bytes last read from a file.
type window struct {
	file   *file.Reader
	offset int64
	bytes  []byte

	scanning  bool // the file has been told of a scan
	announced bool // or of all reads to come
}

// get returns the bytes of [lo, hi) if the window has them.
func (w *window) get(lo, hi int64) ([]byte, bool) {
	if lo < w.offset || hi > w.offset+int64(len(w.bytes)) {
		return nil, false
	}
	return w.bytes[lo-w.offset : hi-w.offset], true
}

var spareWindows = sync.Pool{New: func() any { return (*[maxRead]byte)(column.Allocate(maxRead)) }}

func (w *window) release() {
	if cap(w.bytes) == maxRead {
		spareWindows.Put((*[maxRead]byte)(poison.Reuse(w.bytes)[:maxRead]))
	}
	w.bytes = nil
}

func (w *window) load(lo, hi int64) error {
	if n := hi - lo; n > int64(cap(w.bytes)) && n > maxRead/4 && n <= maxRead {
		w.bytes = spareWindows.Get().(*[maxRead]byte)[:]
	}
	w.offset = lo
	err := w.file.ReadAt(resize(&w.bytes, int(hi-lo)), lo)
	if err != nil {
		w.bytes = w.bytes[:0]
	}
	return err
}

// gather appends the selected values of a buffer. Spans that lie close together
// share a read, and one that stands alone is read straight into dst.
func (w *window) gather(dst []byte, buffer file.Span, width int, sel []span) ([]byte, error) {
	if len(sel) == 0 || width == 0 {
		return dst, nil
	}
	if int64(sel[len(sel)-1].hi) > buffer.Size/int64(width) {
		return dst, errShort
	}
	dst = reserve(dst, total(sel)*width)
	w.expectValues(buffer, width, sel)
	for len(sel) > 0 {
		n := 1
		for n < len(sel) && (sel[n].lo-sel[n-1].hi)*width <= maxGap && (sel[n].hi-sel[0].lo)*width <= maxRead {
			n++
		}
		lo, hi := buffer.Offset+int64(sel[0].lo*width), buffer.Offset+int64(sel[n-1].hi*width)
		if n == 1 {
			if err := w.file.ReadAt(extend(&dst, int(hi-lo)), lo); err != nil {
				return dst, err
			}
		} else {
			if err := w.load(lo, hi); err != nil {
				return dst, err
			}
			dst = pickFixed(dst, w.bytes, width, sel[:n], sel[0].lo)
		}
		sel = sel[n:]
	}
	return dst, nil
}
