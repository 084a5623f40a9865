package dataset

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/names"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

func (f *folder) errExists() error {
	return fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another path", f.store.Path(""))
}

// CheckAbsent fails if there is a table at the location.
func (t Table) CheckAbsent(ctx context.Context) error {
	f, err := t.open(ctx)
	if err != nil {
		return err
	}
	if _, err = f.newestSchemaID(ctx); err == nil {
		return f.errExists()
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// blank is a table that its first commit brings into being.
type blank struct {
	location Table
	first    *Snapshot
}

func (b blank) Latest(ctx context.Context) (table.Snapshot, error) {
	if b.first.unborn {
		return b.first, nil
	}
	return b.location.Latest(ctx)
}

// NewBlank returns a table with some columns that does not exist yet.
func (t Table) NewBlank(ctx context.Context, columns []arrow.Field, partitionBy []string, options map[string]string) (table.Table, error) {
	f, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, name := range partitionBy {
		c, err := names.Find(names.Of(columns), name)
		switch {
		case err != nil:
			return nil, err
		case c < 0:
			return nil, fault.Input("the source has no column %q to partition by%s", name, names.Hint(names.Of(columns), name))
		case slices.Contains(keys, columns[c].Name):
			return nil, fault.Input("column %q is named twice as a partition key", name)
		}
		keys = append(keys, columns[c].Name)
	}
	all := map[string]string{optionTracking: "true", optionEvolution: "true", optionVectors: "true"}
	maps.Copy(all, options)
	s := &Snapshot{folder: f, state: &state{}, unborn: true}
	if s.schema, err = schema.New(columns, keys, all); err != nil {
		return nil, err
	}
	return blank{t, s}, s.checkKind()
}

// putSchema makes an unborn table exist, with no rows so far.
func (s *Snapshot) putSchema(ctx context.Context) error {
	if !s.unborn {
		return nil
	}
	err := s.putSchemaFile(ctx)
	if errors.Is(err, table.ErrLostRace) {
		return s.errExists()
	}
	s.unborn = err != nil
	return err
}
