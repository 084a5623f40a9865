package main

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// preferHugePages asks for huge pages under the first part of the heap. A merge
// fills fresh memory and then reads it at random, so small pages cost it a fault
// for every 4 KiB and a TLB miss for nearly every probe. Go's runtime never asks,
// but it keeps the addresses of a freed block, and the advice stays with them.
// The block is never touched, and so takes no memory.
func preferHugePages() {
	_ = unix.Madvise(make([]byte, 512<<20), unix.MADV_HUGEPAGE)
	runtime.GC()
}
