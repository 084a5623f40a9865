package encode

import (
	"math/bits"
	"sync"

	"github.com/lakegraft/graft/internal/base/poison"
)

// Page buffers are recycled, because fresh memory costs a fault every 4 KiB.
// Class c holds buffers of 1<<c bytes.
const (
	smallestClass = 12
	largestClass  = 25
)

var classes [largestClass + 1]sync.Pool

// pooledBuffers are the recycled buffers that one job holds.
type pooledBuffers []*[]byte

// take returns an empty buffer of at least this capacity, with arbitrary
// contents beyond its length. It is valid until release.
func (l *pooledBuffers) take(capacity int) []byte {
	class := bits.Len(uint(max(capacity, 1) - 1))
	if class < smallestClass || class > largestClass {
		return make([]byte, 0, capacity)
	}
	b, _ := classes[class].Get().(*[]byte)
	if b == nil {
		b = new(make([]byte, 0, 1<<class))
	}
	*l = append(*l, b)
	poison.Fill((*b)[:cap(*b)])
	return *b
}

func (l *pooledBuffers) release() {
	for _, b := range *l {
		*b = poison.Reuse(*b)
		classes[bits.Len(uint(cap(*b)-1))].Put(b)
	}
	*l = nil
}

// resize returns scratch with length n and arbitrary contents.
func resize[T any](scratch []T, n int) []T {
	if cap(scratch) < n {
		return make([]T, n, n+n/4)
	}
	return poison.Reuse(scratch)[:n]
}
