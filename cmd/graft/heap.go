package main

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/base/size"
)

// floor is never touched, so it takes no memory. It counts as live heap, and so
// sets the least garbage that is worth a collection.
var floor []byte

const (
	floorBytes = 160 << 20
	roomy      = 1 << 30
	// Preparing huge pages takes time, so only a large heap gets the second lot.
	firstHuge, secondHuge = 384 << 20, 8 << 30
)

// reserved is the sum of the memory of the commands that are running. Only a server has several.
var reserved struct {
	sync.Mutex
	bytes int64
	// cache is what a server's table may keep beside that.
	cache int64
	// tuned is the limit that the heap was last tuned to.
	tuned int64
}

func reserveHeap(bytes int64) {
	reserved.Lock()
	defer reserved.Unlock()
	reserved.bytes += bytes
	switch limit := reserved.bytes + reserved.cache; {
	case reserved.bytes > 0 && limit != reserved.tuned:
		reserved.tuned = limit
		tuneHeap(limit)
	case reserved.bytes == 0 && reserved.tuned > 0 && reserved.tuned < roomy:
		// The next command may have no --memory, and must not inherit a tight one.
		reserved.tuned = 0
		debug.SetMemoryLimit(math.MaxInt64)
	}
}

func reserveCache(bytes int64) {
	reserved.Lock()
	defer reserved.Unlock()
	reserved.cache = bytes
}

func releaseHeap(bytes int64) { reserveHeap(-bytes) }

// tuneHeap suits the heap to a run that fills fresh memory with large buffers
// and reads them at random, and has the collector keep to limit. Buffers hold no
// pointers, so collecting them costs less than touching fresh pages.
func tuneHeap(limit int64) {
	if limit >= roomy && floor == nil { // in less, partly used huge pages would waste too much
		debug.SetGCPercent(-1)
		floor = make([]byte, floorBytes)
		prepareHugePages(firstHuge)
		go func() {
			awaitHeap(floorBytes + firstHuge*3/4)
			prepareHugePages(min(limit/3, size.DefaultMemory()/3, secondHuge))
		}()
	}
	percent := 50
	if floor != nil {
		percent = 12
	}
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(limit + int64(len(floor)))
}

// prepareHugePages has so many more bytes of the heap in huge pages. Small ones
// cost a fault for every 4 KiB and a TLB miss for nearly every probe. Go's runtime
// never asks for huge ones, but it reuses the addresses of a freed block, and the
// advice stays with them.
func prepareHugePages(n int64) {
	if poison.Enabled { // Allocate would touch all of it
		return
	}
	adviseHugePages(column.Allocate(int(n)))
	runtime.GC()
}

func awaitHeap(bytes uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(50 * time.Millisecond) {
		metrics.Read(live)
		if live[0].Value.Uint64() >= bytes {
			return
		}
	}
}

// freeMemory gives all garbage back to the system. Pooled buffers outlive one collection.
func freeMemory() {
	runtime.GC()
	debug.FreeOSMemory()
}
