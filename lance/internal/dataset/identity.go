package dataset

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

// A table has no id, and at any time its folder can be removed and another table
// made there, which counts its versions from 1 again. So a number does not identify
// a version. The bytes of its manifest do: they hold the time of the commit and the
// random id of its transaction.

// inFolder says whether the folder of s holds the very version that other was read from.
func (s *Snapshot) inFolder(ctx context.Context, other *Snapshot) (bool, error) {
	data, err := store.ReadAll(ctx, s.store, s.naming.file(other.Version()))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && bytes.Equal(data, other.data), err
}

// checkPresent fails with a conflict if the table no longer has this version.
func (s *Snapshot) checkPresent(ctx context.Context) error {
	present, err := s.inFolder(ctx, s)
	if err == nil && !present {
		return fault.Conflict("a cleanup has just removed version %d of %s, or the table was made again; graft history lists the versions that it has now", s.Version(), s.store.Path(""))
	}
	return err
}

// blameCleanup turns damage into a conflict if the version itself is gone.
func (s *Snapshot) blameCleanup(ctx context.Context, err error) error {
	if errors.Is(err, fault.ErrDamaged) {
		if gone := s.checkPresent(ctx); errors.Is(gone, fault.ErrConflict) {
			return gone
		}
	}
	return err
}

// checkWritten fails with a conflict if a file that awaits a commit is gone. Nothing
// else shows that the folder was replaced by an earlier copy of itself.
func (s *Snapshot) checkWritten(ctx context.Context, name string) error {
	_, err := s.store.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Conflict("%s was removed before graft could commit it, by a cleanup or with the table's folder; run this again", s.store.Path(name))
	}
	return err
}
