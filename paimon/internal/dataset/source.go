package dataset

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Source is a table as the source of a merge or a create. Its schema lacks the rules
// for writers, which a table that is made from it must not inherit.
type Source struct{ table.Table }

// With implements table.Table.
func (t Source) With(wrap store.Wrapper) table.Table { return Source{t.Table.With(wrap)} }

// Latest implements table.Table.
func (t Source) Latest(ctx context.Context) (table.Snapshot, error) {
	return withoutRules(t.Table.Latest(ctx))
}

// Snapshot implements table.Table.
func (t Source) Snapshot(ctx context.Context, version uint64) (table.Snapshot, error) {
	return withoutRules(t.Table.Snapshot(ctx, version))
}

type sourceSnapshot struct{ *Snapshot }

func (s sourceSnapshot) Schema() *arrow.Schema { return s.Declared() }

func withoutRules(s table.Snapshot, err error) (table.Snapshot, error) {
	if err != nil {
		return nil, err
	}
	return sourceSnapshot{s.(*Snapshot)}, nil
}
