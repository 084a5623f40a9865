//go:build !purego

package keys

import "testing"

func TestKernelsWithoutAVX512(t *testing.T) {
	defer func(had bool) { hasAVX512 = had }(hasAVX512)
	hasAVX512 = false
	compareKernels(t)
}
