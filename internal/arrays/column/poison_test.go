//go:build poison

package column

import (
	"bytes"
	"testing"

	"github.com/lakegraft/graft/internal/base/poison"
)

func TestAllocatePoisons(t *testing.T) {
	for _, n := range []int{1, 100, 1 << 20} {
		b := Allocate(n)
		if poisoned := bytes.Count(b[:cap(b)], []byte{poison.Pattern}); poisoned != cap(b) {
			t.Errorf("%d of %d bytes are poisoned", poisoned, cap(b))
		}
	}
}
