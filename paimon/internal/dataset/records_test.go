package dataset

import (
	"testing"

	"github.com/lakegraft/graft/paimon/internal/meta"
)

func TestKeyBatchesShareTheirMemory(t *testing.T) {
	for _, c := range []struct{ keyBytes, among, want int }{
		{20, 1, 32 << 10},
		{20, 64, 8 << 10},
		{1 << 10, 64, 257},
		{1 << 10, 4096, 17},
		{1 << 20, 64, 1},
	} {
		key := make([]byte, c.keyBytes)
		if got := keyBatchRows(&meta.File{MinKey: key, MaxKey: key}, c.among); got != c.want {
			t.Errorf("%+v: got %d rows", c, got)
		}
	}
}
