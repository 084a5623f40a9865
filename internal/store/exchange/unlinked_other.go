//go:build !linux && !windows

package exchange

import (
	"errors"
	"os"
)

func openUnlinked(string) (*os.File, error) { return nil, errors.ErrUnsupported }
