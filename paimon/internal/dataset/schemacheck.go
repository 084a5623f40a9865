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

// A schema is published apart from the snapshots, so it needs checks of its own. They
// compare bytes: a schema file has the time at which it was made.

func (t *Table) errRemoved() error {
	return fault.Conflict("%s was removed or made again while graft was changing it; check the table, and run this again", t.store.Path(""))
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

// schemaChecks make sure, for a commit, that the table's schema is still that of s. The
// log's own check covers the table's identity, unless there is no snapshot to tell it by.
func (s *Snapshot) schemaChecks() []table.Check {
	switch {
	case s.unborn:
		return nil
	case s.head.ID == 0:
		return []table.Check{s.checkSameTable, s.checkSchemaNewest}
	}
	return []table.Check{s.checkSchemaNewest}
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
