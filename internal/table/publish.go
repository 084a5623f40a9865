package table

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/store"
)

// putTries is how often a version is sent while its fate is in doubt.
const putTries = 5

// PutVersion stores the file that makes a version, or fails with ErrLostRace. After
// any error it reads that file back, because even "it exists" can be the answer to
// a repeat of our own request. A file that is absent proves nothing, since a
// request may still land, so it is sent again.
func PutVersion(ctx context.Context, s store.Store, name string, data []byte, version uint64, transaction string) error {
	for try := 1; ; try++ {
		err := s.PutIfAbsent(ctx, name, data)
		if err == nil || errors.Is(err, store.ErrRefused) && try == 1 {
			return err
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
			return fault.Unknown("the store did not confirm version %d (%w); it is this commit if graft history shows transaction %s, and no file was removed", version, err, transaction)
		}
		time.Sleep(10 * time.Millisecond << try)
	}
}
