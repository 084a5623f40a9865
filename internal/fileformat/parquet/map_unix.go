//go:build unix

package parquet

import (
	"os"

	"golang.org/x/sys/unix"
)

const canMap = true

func mapFile(f *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
}

func unmapFile(mapped []byte) { _ = unix.Munmap(mapped) }

// evict takes a mapping, which may be nil, out of the process's memory. It can
// still be read.
func evict(mapped []byte) {
	if mapped != nil {
		_ = unix.Madvise(mapped, unix.MADV_DONTNEED)
	}
}
