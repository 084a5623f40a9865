//go:build amd64 || arm64

package local

import (
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// A goroutine in a system call keeps its processor until Go's monitor notices, which in a
// busy program takes up to 20 ms. Two syncs would so stop all work on two cores. The calls
// here wait for the device, and give their processor to another goroutine first. The runtime
// keeps the two functions for that stable (go.dev/issue/67401).

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// callWaiting must not grow its stack while it has no processor.
//
//go:nosplit
//go:norace
func callWaiting(trap, fd uintptr, data unsafe.Pointer, size, offset uintptr) (uintptr, syscall.Errno) {
	entersyscallblock()
	result, _, errno := syscall.RawSyscall6(trap, fd, uintptr(data), size, offset, 0, 0)
	exitsyscall()
	runtime.KeepAlive(data)
	return result, errno
}

// syncFile is f.Sync.
func syncFile(f *os.File) error {
	defer runtime.KeepAlive(f)
	for {
		switch _, errno := callWaiting(syscall.SYS_FSYNC, f.Fd(), nil, 0, 0); errno {
		case 0:
			return nil
		case syscall.EINTR:
		default:
			return &os.PathError{Op: "sync", Path: f.Name(), Err: errno}
		}
	}
}

// writeAt is f.WriteAt.
func writeAt(f *os.File, data []byte, offset int64) error {
	defer runtime.KeepAlive(f)
	for len(data) > 0 {
		n, errno := callWaiting(syscall.SYS_PWRITE64, f.Fd(), unsafe.Pointer(&data[0]), uintptr(len(data)), uintptr(offset))
		switch {
		case errno == syscall.EINTR:
		case errno != 0:
			return &os.PathError{Op: "write", Path: f.Name(), Err: errno}
		case n == 0:
			return &os.PathError{Op: "write", Path: f.Name(), Err: io.ErrShortWrite}
		default:
			data = data[n:]
			offset += int64(n)
		}
	}
	return nil
}
