package main

import (
	"runtime"
	"runtime/debug"
)

// floor is never touched, so it takes no memory. It counts as live heap, and so
// spares a short run the many collections of a heap that starts from nothing.
var floor []byte

// tuneHeap suits the heap to a run that fills fresh memory with large buffers
// and reads them at random, and has the collector keep to limit.
func tuneHeap(limit int64) {
	const floorBytes, hugeBytes, roomy = 16 << 20, 384 << 20, 1 << 30
	if limit >= roomy { // in less, partly used huge pages would waste too much
		debug.SetGCPercent(-1)
		floor = make([]byte, floorBytes)
		// Small pages cost a fault for every 4 KiB and a TLB miss for nearly
		// every probe. Go's runtime never asks for huge ones, but it reuses the
		// addresses of a freed block, and the advice stays with them.
		adviseHugePages(make([]byte, hugeBytes))
		runtime.GC()
	}
	debug.SetGCPercent(50) // buffers hold no pointers, so collecting is cheap
	debug.SetMemoryLimit(limit + int64(len(floor)))
}
