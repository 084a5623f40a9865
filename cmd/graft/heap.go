package main

import (
	"runtime"
	"runtime/debug"
)

// floor is never touched, so it takes no memory. It counts as live heap, and so
// sets the least garbage that is worth a collection.
var floor []byte

// tuneHeap suits the heap to a run that fills fresh memory with large buffers
// and reads them at random, and has the collector keep to limit. Buffers hold no
// pointers, so collecting them costs less than touching fresh pages.
func tuneHeap(limit int64) {
	const floorBytes, hugeBytes, roomy = 160 << 20, 384 << 20, 1 << 30
	percent := 50
	if limit >= roomy { // in less, partly used huge pages would waste too much
		debug.SetGCPercent(-1)
		floor, percent = make([]byte, floorBytes), 12
		// Small pages cost a fault for every 4 KiB and a TLB miss for nearly
		// every probe. Go's runtime never asks for huge ones, but it reuses the
		// addresses of a freed block, and the advice stays with them.
		adviseHugePages(make([]byte, hugeBytes))
		runtime.GC()
	}
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(limit + int64(len(floor)))
}
