//go:build !windows

package exchange

import (
	"errors"
	"os"
)

// CreateUnnamed returns a file that goes away when it is closed or the process
// dies.
func CreateUnnamed(dir string) (*os.File, error) {
	if f, err := openUnlinked(dir); err == nil {
		return f, nil
	}
	f, err := os.CreateTemp(dir, "graft-spill-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
