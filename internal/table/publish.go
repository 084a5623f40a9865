package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

// putTries is how often a version is sent while its fate is in doubt.
const putTries = 5

// PutVersion stores the file that makes a version, or fails with ErrLostRace.
func PutVersion(ctx context.Context, s store.Store, name string, data []byte, version uint64, transaction string) error {
	return PutOnce(ctx, s, name, data, fmt.Sprint("version ", version), "it is this commit if graft history shows transaction "+transaction)
}

// PutOnce stores a file that commits something, or fails with ErrLostRace. After
// any error it reads that file back, because even "it exists" can be the answer to
// a repeat of our own request. A file that is absent proves nothing, since a
// request may still land, so it is sent again. If doubt remains, the error says
// what the file is and how to find out.
func PutOnce(ctx context.Context, s store.Store, name string, data []byte, what, check string) error {
	for try := 1; ; try++ {
		err := s.PutIfAbsent(ctx, name, data)
		if err == nil || errors.Is(err, store.ErrRefused) && try == 1 {
			return err
		}
		if errors.Is(err, store.ErrUnsynced) {
			return fault.Unknown("%s is in place but may not survive a power cut (%w); check the disk; %s, and no file was removed", what, err, check)
		}
		stored, readErr := store.ReadAll(ctx, s, name)
		if readErr == nil && bytes.Equal(stored, data) {
			return nil
		}
		if readErr == nil {
			return ErrLostRace
		}
		if try == putTries {
			if errors.Is(err, fs.ErrExist) {
				err = readErr
			}
			return fault.Unknown("the store did not confirm %s (%w); %s, and no file was removed", what, err, check)
		}
		time.Sleep(10 * time.Millisecond << try)
	}
}
