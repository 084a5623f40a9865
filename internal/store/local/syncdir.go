package local

import (
	"errors"
	"os"
	"runtime"
)

// syncOpenDir is a variable so that a test can make it fail.
var syncOpenDir = syncFile

// syncDir makes the names in a folder durable. Windows cannot sync a folder.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(syncOpenDir(f), f.Close())
}
