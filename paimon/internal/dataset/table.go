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
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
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

// Table is the location of a table.
type Table string

// Location implements table.Located.
func (t Table) Location() string { return string(t) }

// folder reads a table's metadata, and keeps what never changes.
type folder struct {
	store            store.Store
	remote           bool
	schemas, decoded sync.Map
}

func (t Table) open(ctx context.Context) (*folder, error) {
	s, err := store.At(ctx, string(t))
	if err != nil {
		return nil, err
	}
	f := &folder{store: s, remote: strings.HasPrefix(string(t), "s3://")}
	return f, f.checkNoBranch(ctx)
}

type absent struct{ error }

func (e absent) Unwrap() []error { return []error{e.error, fs.ErrNotExist} }

// Absent returns an input error that is also fs.ErrNotExist.
func Absent(format string, args ...any) error { return absent{fault.Input(format, args...)} }

// Check fails with fs.ErrNotExist unless the location has a schema.
func (t Table) Check(ctx context.Context) error {
	f, err := t.open(ctx)
	if err == nil {
		_, err = f.newestSchemaID(ctx)
	}
	return err
}

// numbered lists the numbers of the files with a prefix, ascending.
func (f *folder) numbered(ctx context.Context, prefix string) (numbers []uint64, err error) {
	dir, prefix, _ := strings.Cut(prefix, "/")
	entries, err := f.store.List(ctx, dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, e := range entries {
		digits, has := strings.CutPrefix(e.Name, prefix)
		if n, bad := strconv.ParseUint(digits, 10, 63); has && bad == nil && !e.Dir {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func numberedName[N int64 | uint64](prefix string, n N) string {
	return prefix + strconv.FormatUint(uint64(n), 10)
}

func (f *folder) newestSchemaID(ctx context.Context) (int64, error) {
	ids, err := f.numbered(ctx, schemaPrefix)
	if err != nil {
		return 0, err
	}
	if len(ids) == 0 {
		return 0, Absent("there is no Paimon table at %s", f.store.Path(""))
	}
	return int64(ids[len(ids)-1]), nil
}

func (f *folder) schema(ctx context.Context, id int64) (*schema.Schema, error) {
	if s, ok := f.schemas.Load(id); ok {
		return s.(*schema.Schema), nil
	}
	name := numberedName(schemaPrefix, id)
	text, err := store.ReadAll(ctx, f.store, name)
	if err != nil {
		return nil, f.missing(name, err)
	}
	s, err := schema.Parse(text)
	if err == nil && s.ID != id {
		err = errors.New("it has the id of another schema")
	}
	if err != nil {
		return nil, f.damaged(name, err)
	}
	f.schemas.Store(id, s)
	return s, nil
}

func (f *folder) damaged(name string, cause error) error {
	return fault.Damaged("%s is damaged: %v", f.store.Path(name), cause)
}

// missing makes damage of the absence of a file that the table needs.
func (f *folder) missing(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Damaged("%s is missing; if its snapshot has just expired, run this again", f.store.Path(name))
	}
	return err
}

// head is a snapshot file. That of a table without any has the id 0.
type head struct {
	meta.Snapshot
	text []byte
}

// readHead fails with fs.ErrNotExist if there is no such file.
func (f *folder) readHead(ctx context.Context, name string) (h head, err error) {
	h.text, err = store.ReadAll(ctx, f.store, name)
	if err != nil {
		return h, err
	}
	h.Snapshot, err = meta.ParseSnapshot(h.text)
	if err != nil {
		return h, f.damaged(name, err)
	}
	return h, nil
}

func (f *folder) version(ctx context.Context, version uint64) (head, error) {
	name := numberedName(snapshotPrefix, version)
	h, err := f.readHead(ctx, name)
	if err == nil && h.ID != version {
		err = f.damaged(name, errors.New("it has the id of another snapshot"))
	}
	return h, err
}

// newest trusts the hint only if the snapshot after it is absent while its own is
// still there, since snapshots expire from the oldest on.
func (f *folder) newest(ctx context.Context) (head, error) {
	hint, err := store.ReadAll(ctx, f.store, latestHint)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return head{}, err
	}
	if version, bad := strconv.ParseUint(strings.TrimSpace(string(hint)), 10, 63); bad == nil {
		if _, err := f.version(ctx, version+1); errors.Is(err, fs.ErrNotExist) {
			if h, err := f.version(ctx, version); !errors.Is(err, fs.ErrNotExist) {
				return h, err
			}
		}
	}
	versions, err := f.numbered(ctx, snapshotPrefix)
	if err != nil || len(versions) == 0 {
		return head{}, err
	}
	h, err := f.version(ctx, versions[len(versions)-1])
	return h, f.missing(numberedName(snapshotPrefix, versions[len(versions)-1]), err)
}

// existing is version for one that a user has named.
func (f *folder) existing(ctx context.Context, version uint64) (head, error) {
	h, err := f.version(ctx, version)
	if errors.Is(err, fs.ErrNotExist) {
		return h, fault.Input("%s has no version %d; graft history lists them", f.store.Path(""), version)
	}
	return h, err
}

// current loads a snapshot with the newest schema, which no snapshot need name yet.
func (f *folder) current(ctx context.Context, h head) (*Snapshot, error) {
	id, err := f.newestSchemaID(ctx)
	if err != nil {
		return nil, err
	}
	s, err := f.load(ctx, h, id)
	if err != nil {
		return nil, err
	}
	if err := s.checkNoFallback(); err != nil {
		return nil, err
	}
	return s, nil
}

// At returns a version with the schema of its time or, for 0, the table as it is.
func (t Table) At(ctx context.Context, version uint64) (*Snapshot, error) {
	f, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	if version == 0 {
		return f.latest(ctx)
	}
	h, err := f.existing(ctx, version)
	if err != nil {
		return nil, err
	}
	return f.load(ctx, h, h.SchemaID)
}

func (f *folder) latest(ctx context.Context) (*Snapshot, error) {
	h, err := f.newest(ctx)
	if err != nil {
		return nil, err
	}
	return f.current(ctx, h)
}

// Latest implements table.Table.
func (t Table) Latest(ctx context.Context) (table.Snapshot, error) {
	s, err := t.At(ctx, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Snapshot implements table.Located. It gives the version the newest schema, as
// Latest did. If that has changed since, no commit will succeed.
func (t Table) Snapshot(ctx context.Context, version uint64) (_ table.Snapshot, err error) {
	var h head
	f, err := t.open(ctx)
	if err == nil && version > 0 {
		h, err = f.existing(ctx, version)
	}
	if err != nil {
		return nil, err
	}
	s, err := f.current(ctx, h)
	if err != nil {
		return nil, err
	}
	return s, nil
}
