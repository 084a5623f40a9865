package store

import (
	"io/fs"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Stamp tells one content of an object from another under the same name. Every
// machine that sees the object gives it the same Stamp, so it has no inode number.
type Stamp struct {
	Size int64
	// Modified and Changed are a file's mtime and ctime, in nanoseconds. A writer
	// can put the first back, as `cp -p` does, but not the second.
	Modified, Changed int64
	ETag              string
}

// StampOf returns the Stamp of a local file.
func StampOf(info fs.FileInfo) Stamp {
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: changeTime(info)}
}

// ChangedError reports an object that no longer has the content that was first read.
func ChangedError(path string) error {
	return &fs.PathError{Op: "read", Path: path, Err: fault.Input("it changed while it was being read; run the command again")}
}
