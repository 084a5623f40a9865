package exchange

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"
)

// openUnlinked makes a file that never has a name, so that not even a kill right
// after its creation leaves it behind. Some file systems cannot.
func openUnlinked(dir string) (*os.File, error) {
	return os.OpenFile(cmp.Or(dir, os.TempDir()), os.O_RDWR|unix.O_TMPFILE, 0o600)
}
