package main

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestATightLimitEndsWithItsCall(t *testing.T) {
	const memory, cache = 512 << 20, 128 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer reserveCache(0)
	reserveCache(cache)

	reserveHeap(memory)
	during := debug.SetMemoryLimit(-1) - int64(len(floor))
	releaseHeap(memory)
	if during != memory+cache {
		t.Errorf("the limit during the call is %d MiB", during>>20)
	}
	if after := debug.SetMemoryLimit(-1); after != math.MaxInt64 {
		t.Errorf("the limit after the call is %d MiB", after>>20)
	}
}
