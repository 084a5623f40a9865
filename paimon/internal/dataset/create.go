package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

var errTaken = errors.New("is already a table of the catalog")

func (t *Table) errExists() error {
	if t.catalog != nil {
		return fault.Input("%s %w; add rows with graft append or graft merge, or choose another name", t.catalog.Name, errTaken)
	}
	return fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another path", t.store.Path(""))
}

// CheckAbsent fails if there is a table at the location. A Paimon table without a
// snapshot passes, since a create that crashed leaves one.
func (t *Table) CheckAbsent(ctx context.Context) error {
	if t.branch != nil {
		return fault.Input("%s is the place of a branch of %s; make that with graft branch create, or choose another path", t.store.Path(""), t.branch.main.store.Path(""))
	}
	versions, err := t.Log().Versions(ctx)
	if err != nil {
		return err
	}
	isLance, err := layout.Lance.IsAt(ctx, t.store)
	if isLance || len(versions) > 0 {
		return t.errExists()
	}
	return err
}

// NewBlank returns version 0 of a table that does not exist yet. A commit on it
// creates the table.
func (t *Table) NewBlank(ctx context.Context, columns []arrow.Field, keys schema.Keys, options map[string]string) (*Snapshot, error) {
	s, err := t.blank(columns, keys, options, nil)
	if err != nil {
		return nil, err
	}
	return s, s.reuseStoredSchema(ctx)
}

// blank touches no storage. The defaults are a catalog's, which outrank graft's own.
func (t *Table) blank(columns []arrow.Field, keys schema.Keys, given, defaults map[string]string) (_ *Snapshot, err error) {
	options := map[string]string{}
	maps.Copy(options, defaults)
	maps.Copy(options, given)
	keys, err = spellKeys(columns, keys)
	if err != nil {
		return nil, err
	}
	all := map[string]string{optionTracking: "true", optionEvolution: "true", optionVectors: "true"}
	// An append table gets row ids only if they are asked for. Buckets rule out both.
	buckets, hasBuckets := options["bucket"]
	if strings.EqualFold(options[optionEvolution], "false") || hasBuckets && buckets != "-1" {
		all = map[string]string{optionVectors: "true"}
	}
	if len(keys.Primary) > 0 {
		clear(all)
	}
	maps.Copy(all, options)
	s := &Snapshot{Table: t, state: &state{}, schemaPending: true, creating: true}
	s.schema, err = schema.New(columns, keys, all)
	if err != nil {
		return nil, err
	}
	return s, cmp.Or(s.checkKind(), s.schema.CheckOptions(defaults))
}

var _ table.Creatable = (*Table)(nil)

// EncodeBlank implements table.Creatable.
func (*Table) EncodeBlank(blank table.Snapshot) ([]byte, error) {
	return blank.(*Snapshot).schema.Text, nil
}

// DecodeBlank implements table.Creatable.
func (t *Table) DecodeBlank(data []byte) (table.Snapshot, error) {
	parsed, err := schema.Parse(data)
	if err != nil {
		return nil, err
	}
	return &Snapshot{Table: t, state: &state{}, schema: parsed}, nil
}

// spellKeys returns the keys of a new table as its columns spell them.
func spellKeys(columns []arrow.Field, given schema.Keys) (keys schema.Keys, err error) {
	keys.Partition, err = spellColumns(columns, given.Partition, "to partition by", "as a partition key")
	if err != nil {
		return keys, err
	}
	keys.Primary, err = spellColumns(columns, given.Primary, "for the primary key", "in the primary key")
	if err != nil || len(keys.Primary) == 0 {
		return keys, err
	}
	for _, name := range keys.Partition {
		if !slices.Contains(keys.Primary, name) {
			return keys, fault.Input("the partition key %q must be part of the primary key; add it to --primary-key", name)
		}
	}
	if len(keys.Primary) == len(keys.Partition) {
		return keys, fault.Input("the primary key has only partition keys, so each partition could hold one row; add a column to --primary-key")
	}
	return keys, nil
}

func spellColumns(columns []arrow.Field, given []string, purpose, role string) (spelled []string, _ error) {
	for _, name := range given {
		c, err := names.Find(names.Of(columns), name)
		switch {
		case err != nil:
			return nil, err
		case c < 0:
			return nil, fault.Input("the source has no column %q %s%s", name, purpose, names.Hint(names.Of(columns), name))
		case slices.Contains(spelled, columns[c].Name):
			return nil, fault.Input("column %q is named twice %s", name, role)
		}
		spelled = append(spelled, columns[c].Name)
	}
	return spelled, nil
}

// reuseStoredSchema lets a create finish an earlier one that stored the same schema, and
// got no further. Any other schema is another table's.
func (s *Snapshot) reuseStoredSchema(ctx context.Context) error {
	id, err := s.newestSchemaID(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	stored, err := s.readSchema(ctx, s.head, id)
	if err != nil {
		return err
	}
	if !stored.Equals(s.schema) {
		return s.errExists()
	}
	s.schema = stored
	s.schemaPending = false
	return nil
}

// putSchema stores the schema of a new table, which then exists without rows. Two creates
// with the same schema can both get past it. The first snapshot decides between them.
func (s *Snapshot) putSchema(ctx context.Context) error {
	if s.schemaPending {
		if err := s.putSchemaFile(ctx); err != nil {
			return err
		}
		s.schemaPending = false
	}
	return s.checkNoLance(ctx)
}

// checkNoLance fails, and removes the schema again, if a Lance table is being made in the
// same folder. Each create stores a file of its own before it looks for the other's, so at
// most one of them commits.
func (s *Snapshot) checkNoLance(ctx context.Context) error {
	begun, err := layout.LanceCommit.IsAt(ctx, s.store)
	if err != nil || !begun {
		return err
	}
	// A create with the same schema may have committed before the Lance create began.
	if err := (fileLog{s.store, s.guess}.Check(ctx, s.Head())); err != nil {
		return err
	}
	if err := s.store.Delete(ctx, numberedName(schemaPrefix, s.schema.ID)); err != nil {
		return err
	}
	s.schemaPending = true
	return fault.Conflict("a Lance table is being made at %s; choose another path", s.store.Path(""))
}

// explainCreate says what the failure of a commit means for a create.
func (s *Snapshot) explainCreate(err error) error {
	switch {
	case errors.Is(err, table.ErrLostRace):
		return s.errExists()
	case s.schemaPending || s.catalog != nil: // there any step can leave the table empty
		return err
	}
	return ExplainEmpty(err)
}

// ExplainEmpty adds to the failure of a create that the table is there, unless it may have rows.
func ExplainEmpty(err error) error {
	mayHaveRows := slices.ContainsFunc([]error{errTaken, fault.ErrConflict, fault.ErrUnknown, fault.ErrIncomplete}, func(class error) bool { return errors.Is(err, class) })
	if mayHaveRows {
		return err
	}
	return fmt.Errorf("%w; the table now exists without these rows, so run this again, or add them with graft append", err)
}
