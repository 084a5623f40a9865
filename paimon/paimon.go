// Package paimon opens, creates and reads Apache Paimon tables: append tables, with or
// without data evolution, and those with a primary key. Pass a Table to graft.Merge to change it.
//
// A version is a snapshot's id. Errors belong to the classes that package graft
// declares.
package paimon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/paimon/internal/dataset"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

type (
	asTable  = table.Handle
	asSource = feed.Handle
)

// Table is an open Paimon table. It is not tied to a version: each operation starts from
// the newest. Between operations it keeps, in bounded memory, the metadata that it has
// read, so keep it for as long as you use the table. It needs no closing, and is safe for
// concurrent use.
//
// A Table can also be the source of a merge.
type Table struct {
	asTable
	asSource
	dataset *dataset.Table
}

// newTable touches no storage.
func newTable(ctx context.Context, path string, settings tablebase.Settings) (*Table, error) {
	d, err := dataset.Open(ctx, path, settings)
	if err != nil {
		return nil, err
	}
	return publicTable(d), nil
}

func publicTable(d *dataset.Table) *Table {
	return &Table{table.NewHandle(d), scan.Source(d.AsSource()), d}
}

// everyManifest is the cache for an operation that loads one version after another. Each
// has most manifests of the one before.
const everyManifest = math.MaxInt64

// noManifests is the cache for an operation that reads each manifest once.
const noManifests = -1

// reopened returns the table without what it has kept, for an operation that must see
// every file as it is now, or that would push out all that is kept.
func (t *Table) reopened(ctx context.Context, cacheBytes int64) (*dataset.Table, error) {
	settings := t.dataset.Settings()
	settings.CacheBytes = cmp.Or(cacheBytes, settings.CacheBytes)
	return dataset.Open(ctx, t.Path(), settings)
}

func open(ctx context.Context, path string, settings tablebase.Settings) (_ *Table, err error) {
	defer fault.Recover(&err)
	t, err := newTable(ctx, path, settings)
	if err == nil {
		err = t.dataset.Check(ctx)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Open returns the table at a path, such as "warehouse/sales.db/orders". If there
// is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string) (*Table, error) {
	return OpenWith(ctx, path, OpenOptions{})
}

// OpenWith is Open with options, such as the credentials of an object store.
func OpenWith(ctx context.Context, path string, options OpenOptions) (_ *Table, err error) {
	defer fault.Recover(&err)
	settings := tablebase.Settings{Options: options}
	t, err := open(ctx, path, settings)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w%s", err, layout.Hint(ctx, settings.Resolver(), path))
	}
	return t, err
}

// Path is where the table is.
func (t *Table) Path() string { return t.dataset.Location() }

// Source is a value of package source, or a table.
type Source interface{ feed.Holder }

// CreateOptions are the settings of Create. The zero value works.
type CreateOptions struct {
	// PartitionBy names the partition keys.
	PartitionBy []string
	// PrimaryKey, if set, makes a primary-key table, which has only the options that are
	// given. It must include the partition keys, and no two rows may have the same.
	PrimaryKey []string
	// Options are Paimon's table options. Row tracking, data evolution and deletion
	// vectors are on without them. One that graft cannot check is refused.
	Options map[string]string
	// Select and SourceWhere choose the source's columns and rows, as in graft.Spec. A
	// CAST in Select gives a column its type.
	Select, SourceWhere string
	// IngestBlobs is that of graft.Spec.
	IngestBlobs string
	// MaxRowsPerFile limits the rows of a data file. The default is 1,048,576.
	MaxRowsPerFile int
	// TempDir takes the rows of a primary-key table that do not fit in memory while they
	// are sorted. The default is the system's.
	TempDir string
	// Progress, if set, is called as the work advances.
	Progress func(stage string, done, total int)
	// Cluster, if set, is the *ray.Cluster that does the work. Workers is then the most tasks
	// that run at once, and Memory the bytes of each, as in Resources.
	Cluster work.Cluster
	Workers int
	Memory  int64
	// OpenOptions are those of the new table. A catalog uses its own instead.
	OpenOptions
}

func (o CreateOptions) projection() feed.Projection {
	return feed.Projection{Select: o.Select, Where: o.SourceWhere}
}

func (o CreateOptions) load() load.Options {
	return load.Options{IngestBlobs: o.IngestBlobs, MaxRowsPerFile: o.MaxRowsPerFile, TempDir: o.TempDir, Progress: o.Progress}
}

func (o CreateOptions) keys() schema.Keys {
	return schema.Keys{Partition: o.PartitionBy, Primary: o.PrimaryKey}
}

// Create makes a table with the columns and rows of a source, and returns it with
// the number of its rows. The schema is stored just before the first snapshot, so a
// failure between the two leaves a table without rows, which the same Create then
// fills.
func Create(ctx context.Context, path string, source Source, options CreateOptions) (*Table, int64, error) {
	return create(ctx, path, source, options, tablebase.Settings{Options: options.OpenOptions})
}

func create(ctx context.Context, path string, source Source, options CreateOptions, settings tablebase.Settings) (_ *Table, _ int64, err error) {
	defer fault.Recover(&err)
	t, err := newTable(ctx, path, settings)
	if err != nil {
		return nil, 0, err
	}
	if loadjob.IsAskedFor(options.resources()) {
		rows, err := createOnCluster(ctx, registry.Place{Settings: settings}, path, source, options)
		if err != nil {
			return nil, 0, err
		}
		return t, rows, nil
	}
	if err := t.dataset.CheckAbsent(ctx); err != nil {
		return nil, 0, err
	}
	rows, err := load.Create(ctx, t.dataset, feed.OpenerOf(source, nil), options.projection(), options.load(),
		func(columns *arrow.Schema) (table.Snapshot, error) {
			return t.dataset.NewBlank(ctx, columns.Fields(), options.keys(), options.Options)
		})
	if err != nil {
		return nil, 0, err
	}
	return t, rows, nil
}

// Scan reads rows in the order of their ids, and uses no index. The caller must release the reader.
func (t *Table) Scan(ctx context.Context, options ScanOptions) (_ array.RecordReader, err error) {
	defer fault.Recover(&err)
	if _, err := table.ParseIndexUse(options.UseIndex); err != nil {
		return nil, err
	}
	snapshot, err := t.dataset.At(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	s, err := scan.New(snapshot, options.Columns, options.Where)
	if err != nil {
		return nil, err
	}
	if err := snapshot.CheckRead(s.Columns); err != nil {
		return nil, err
	}
	return s.Reader(ctx, snapshot.Declared(), options.Limit), nil
}
