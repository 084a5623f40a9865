package exchange

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// CreateUnnamed returns a file that goes away when it is closed or the process
// dies.
func CreateUnnamed(dir string) (*os.File, error) {
	path := filepath.Join(cmp.Or(dir, os.TempDir()), "graft-spill-"+rand.Text())
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
