package local

import (
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache turns direct writes on or off. A file system that has none
// refuses, and its writes stay as they were.
func bypassCache(f *os.File, on bool) {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
}

// startWriteBack does not wait, and so leaves any failure for the sync to report.
func startWriteBack(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
