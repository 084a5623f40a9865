package parquet

import (
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

// resize returns n bytes of any content: those of buffer, if it has room.
func resize(buffer []byte, n int) []byte {
	if n <= cap(buffer) {
		return poison.Reuse(buffer)[:n]
	}
	return column.Allocate(n + min(n/16, 1<<20))[:n]
}

// output collects the values of one leaf for one batch.
type output struct {
	data    []byte
	offsets []int32 // of byte arrays, starting with 0
	// growth is the factor by which data is expected to grow, and budget the size that it
	// should stay under. With these, extend usually allocates only once.
	growth float64
	budget int
}

// extend adds n bytes of any content to data and returns them.
func (o *output) extend(n int) []byte {
	at := len(o.data)
	if at+n > cap(o.data) {
		expected := int(min(float64(at+n)*o.growth, float64(o.budget)))
		o.data = append(column.Allocate(max(expected+expected/128, at+n, at+at/2))[:0], o.data...)
	}
	o.data = o.data[:at+n]
	return o.data[at:]
}

// extendOffsets adds n offsets of any content and returns them.
func (o *output) extendOffsets(n int) []int32 {
	at := len(o.offsets)
	if at+n > cap(o.offsets) {
		o.offsets = append(o.offsets, make([]int32, n)...)
	}
	o.offsets = o.offsets[:at+n]
	return o.offsets[at:]
}
