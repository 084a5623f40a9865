package dataset

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
)

var _ table.Widenable = (*Snapshot)(nil)

// WithColumns implements table.Widenable. A field that no file of a group holds is
// NULL there.
func (s *Snapshot) WithColumns(fields []arrow.Field) (table.Snapshot, error) {
	extended, err := s.schema.Extend(fields)
	if err != nil {
		return nil, err
	}
	return &Snapshot{folder: s.folder, state: s.state, schema: extended, narrow: s}, nil
}

// commitColumns publishes the schema of a widened snapshot. Other writers take the
// newest schema file for the table's, with or without a snapshot that names it.
func (s *Snapshot) commitColumns(ctx context.Context) error {
	if err := s.narrow.checkNewest(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.putSchemaFile(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return table.ErrSchemaOnly
}

func (s *Snapshot) putSchemaFile(ctx context.Context) error {
	return table.PutOnce(ctx, s.store, numberedName(schemaPrefix, s.schema.ID), s.schema.Text, "the new schema", "graft info shows whether the table has its columns")
}
