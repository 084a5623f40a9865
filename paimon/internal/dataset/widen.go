package dataset

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

var _ table.Widenable = (*Snapshot)(nil)

// WithColumns implements table.Widenable. A field that no file of a group holds is
// NULL there.
func (s *Snapshot) WithColumns(fields []arrow.Field) (table.Snapshot, error) {
	extended, err := s.schema.Extend(fields)
	if err != nil {
		return nil, err
	}
	return &Snapshot{Table: s.Table, state: s.state, schema: extended, narrow: s}, nil
}

// putSchemaFile publishes the schema. Other writers take the newest schema file for the
// table's, with or without a snapshot that names it.
func (s *Snapshot) putSchemaFile(ctx context.Context) error {
	name := numberedName(schemaPrefix, s.schema.ID)
	return commit.Put{
		Data: s.schema.Text, What: "the new schema", HowToCheck: "graft info shows whether the table has its columns",
		Send:     func() error { return s.store.PutIfAbsent(ctx, name, s.schema.Text) },
		ReadBack: func() ([]byte, error) { return store.ReadAll(ctx, s.store, name) },
	}.Once()
}
