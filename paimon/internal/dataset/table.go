// Package dataset is a Paimon append table with row tracking and data evolution,
// behind the interfaces of package table.
//
// A row's id is its file's first row id plus its position. The files with one
// range of ids form a group, which is this format's fragment, and its id is the
// first row id. Each column of a group comes from the newest file that has it. So
// an update adds a file of some columns, and a row never moves.
package dataset

import (
	"context"
	"errors"
	"io/fs"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// The names in a table's folder. A prefix is followed by a number.
const (
	schemaPrefix   = "schema/schema-"
	snapshotPrefix = "snapshot/snapshot-"
	latestHint     = "snapshot/LATEST"
	manifestDir    = "manifest/"
	indexDir       = "index/"
)

// parallelCalls is how many metadata files are read or written at once.
const parallelCalls = 16

// Table is an open table.
type Table struct {
	tablebase.Table
	store store.Store // the table's
	// isSource is set by AsSource.
	isSource bool
}

var _ table.Table = (*Table)(nil)

// withBase returns a copy of t that has other stores or caches.
func (t *Table) withBase(base tablebase.Table) *Table { return &Table{base, base.Store(), t.isSource} }

// Open returns the table at a location. Check says whether there is one.
func Open(ctx context.Context, location string, settings tablebase.Settings) (*Table, error) {
	base, err := tablebase.Open(ctx, location, settings, func(root store.Store) table.Log { return fileLog{root} })
	if err != nil {
		return nil, err
	}
	t := &Table{Table: base, store: base.Store()}
	return t, t.checkNoBranch(ctx)
}

// With implements table.Table.
func (t *Table) With(wrap store.Wrapper) table.Table { return t.withBase(t.Wrapped(wrap)) }

// AsSource returns the table as the source of a merge or a create. The schemas of its
// snapshots lack the rules for writers, which a table that is made from it must not inherit.
func (t *Table) AsSource() *Table { return &Table{t.Table, t.store, true} }

// Check fails with fs.ErrNotExist unless the location has a schema.
func (t *Table) Check(ctx context.Context) error {
	_, err := t.newestSchemaID(ctx)
	return err
}

func (t *Table) newestSchemaID(ctx context.Context) (int64, error) {
	ids, err := numbered(ctx, t.store, schemaPrefix)
	if err != nil {
		return 0, err
	}
	if len(ids) == 0 {
		return 0, fault.Absent("there is no Paimon table at %s", t.store.Path(""))
	}
	return int64(ids[len(ids)-1]), nil
}

func (t *Table) readSchema(ctx context.Context, id int64) (*schema.Schema, error) {
	name := numberedName(schemaPrefix, id)
	return cache.Get(t.Metadata, name, func() (*schema.Schema, int64, error) {
		text, err := store.ReadAll(ctx, t.store, name)
		if err != nil {
			return nil, 0, missingIsDamage(t.store, name, err)
		}
		s, err := schema.Parse(text)
		if err == nil && s.ID != id {
			err = errors.New("it has the id of another schema")
		}
		if err != nil {
			return nil, 0, t.damaged(name, err)
		}
		return s, 8 * int64(len(text)), nil
	})
}

func (t *Table) damaged(name string, cause error) error {
	return fault.Damaged("%s is damaged: %v", t.store.Path(name), cause)
}

// missingIsDamage classifies the failure to read a file that the table needs.
func missingIsDamage(root store.Store, name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Damaged("%s is missing; if its snapshot has just expired, run this again", root.Path(name))
	}
	return err
}

// head is a snapshot file. That of a table without any has the id 0.
type head struct {
	meta.Snapshot
	file table.Head
}

func (t *Table) parseHead(file table.Head) (h head, err error) {
	h.file = file
	if file.Name == "" {
		return h, nil
	}
	h.Snapshot, err = meta.ParseSnapshot(file.Data)
	if err == nil && h.ID != file.Version && file.Version > 0 {
		err = errors.New("it has the id of another snapshot")
	}
	if err != nil {
		return h, t.damaged(file.Name, err)
	}
	return h, nil
}

// version fails with fs.ErrNotExist if there is no such snapshot.
func (t *Table) version(ctx context.Context, version uint64) (head, error) {
	file, err := t.Log().At(ctx, version)
	if err != nil {
		return head{}, err
	}
	return t.parseHead(file)
}

// existing reads a version that a user has named.
func (t *Table) existing(ctx context.Context, version uint64) (table.Head, error) {
	file, err := t.Log().At(ctx, version)
	if errors.Is(err, fs.ErrNotExist) {
		return file, fault.Input("%s has no version %d; graft history lists them", t.store.Path(""), version)
	}
	return file, err
}

// open loads a snapshot file with the schema of its time or, if current is set, with
// the newest schema, which no snapshot need name yet.
func (t *Table) open(ctx context.Context, file table.Head, current bool) (*Snapshot, error) {
	h, err := t.parseHead(file)
	if err != nil {
		return nil, err
	}
	base, err := t.ForVersion(ctx, file)
	if err != nil {
		return nil, err
	}
	t = t.withBase(base)
	if !current {
		return t.load(ctx, h, h.SchemaID)
	}
	id, err := t.newestSchemaID(ctx)
	if err != nil {
		return nil, err
	}
	if last, ok := t.Last.Load().(*Snapshot); ok && last.Head().Is(file) && last.schema.ID == id {
		return &Snapshot{Table: t, state: last.state, schema: last.schema}, nil
	}
	s, err := t.load(ctx, h, id)
	if err == nil {
		err = s.checkNoFallback()
	}
	if err != nil {
		return nil, err
	}
	t.Last.Store(s)
	return s, nil
}

// At returns a version with the schema of its time or, for 0, the table as it is.
func (t *Table) At(ctx context.Context, version uint64) (_ *Snapshot, err error) {
	var file table.Head
	if version == 0 {
		file, err = t.Log().Latest(ctx)
	} else {
		file, err = t.existing(ctx, version)
	}
	if err != nil {
		return nil, err
	}
	return t.open(ctx, file, version == 0)
}

// Latest implements table.Table.
func (t *Table) Latest(ctx context.Context) (table.Snapshot, error) {
	s, err := t.At(ctx, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Snapshot implements table.Table. It gives the version the newest schema, as
// Latest did. If that has changed since, no commit will succeed.
func (t *Table) Snapshot(ctx context.Context, version uint64) (_ table.Snapshot, err error) {
	var file table.Head
	if version > 0 {
		file, err = t.existing(ctx, version)
		if err != nil {
			return nil, err
		}
	}
	s, err := t.open(ctx, file, true)
	if err != nil {
		return nil, err
	}
	return s, nil
}
