package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// A table has no id, and its folder can be removed and filled anew at any time. The
// checks here compare bytes: a schema file has the time at which it was made, and a
// snapshot file the random names of its manifests.

func (f *folder) errRemoved() error {
	return fault.Conflict("%s was removed or made again while graft was changing it; check the table, and run this again", f.store.Path(""))
}

// checkSameTable fails unless the folder of s still has the schema file that s was
// read with.
func (s *Snapshot) checkSameTable(ctx context.Context) error {
	stored := cmp.Or(s.narrow, s).schema
	text, err := store.ReadAll(ctx, s.store, numberedName(schemaPrefix, stored.ID))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(text, stored.Text) {
		return s.errRemoved()
	}
	return err
}

// checkNewest makes sure that the table and its schema are the same, and that the
// next name is not free for the wrong reason: an expiry, or a rollback.
func (s *Snapshot) checkNewest(ctx context.Context) error {
	if s.unborn {
		return nil
	}
	checks := []func(context.Context) error{s.checkSameTable, s.checkSchemaNewest, s.checkHead}
	problems := make([]error, len(checks))
	err := each(len(checks), func(i int) error {
		problems[i] = checks[i](ctx)
		return nil
	})
	return cmp.Or(err, cmp.Or(problems...))
}

func (s *Snapshot) checkSchemaNewest(ctx context.Context) error {
	id, err := s.newestSchemaID(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return s.errRemoved()
	}
	if err == nil && id != s.schema.ID {
		return table.ErrLostRace
	}
	return err
}

func (s *Snapshot) checkHead(ctx context.Context) (err error) {
	var now head
	if s.head.ID > 0 {
		now, err = s.version(ctx, s.head.ID)
	} else {
		now, err = s.newest(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(now.text, s.head.text) {
		return table.ErrLostRace
	}
	return err
}

// checkWritten makes sure that the files for a commit are still there. Nothing else
// shows that the folder was replaced by a copy of itself, or that a removal of
// orphans has taken them.
func (f *folder) checkWritten(ctx context.Context, paths []string) error {
	return each(len(paths), func(i int) error {
		_, err := f.store.Stat(ctx, paths[i])
		return f.unlessRemoved(paths[i], err)
	})
}

// unlessRemoved makes a conflict of the absence of a file that graft has just written.
func (f *folder) unlessRemoved(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Conflict("%s was removed before graft could commit it, perhaps with the table's folder; check the table, and run this again", f.store.Path(name))
	}
	return err
}
