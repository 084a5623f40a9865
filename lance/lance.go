// Package lance opens, creates and reads Lance tables. Pass a Table to
// graft.Merge to change it.
//
// Errors belong to the classes that package graft declares.
package lance

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/upkeep"
)

type (
	asTable  = table.Handle
	asSource = feed.Handle
)

// Table is an open Lance table. It is not tied to a version: each operation starts from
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

// openDataset opens a table that uses its indexes. It touches no storage.
func openDataset(ctx context.Context, path string, settings tablebase.Settings) (*dataset.Table, error) {
	return dataset.Open(ctx, path, settings, dataset.Indexer{Find: index.Find, Optimize: upkeep.Optimize, Maintainer: upkeep.NewMaintainer})
}

// newTable touches no storage.
func newTable(ctx context.Context, path string, settings tablebase.Settings) (*Table, error) {
	d, err := openDataset(ctx, path, settings)
	if err != nil {
		return nil, err
	}
	return publicTable(d), nil
}

func publicTable(d *dataset.Table) *Table { return &Table{table.NewHandle(d), scan.Source(d), d} }

// reopened returns the table without what it has kept, for an operation that must see
// every file as it is now, or that would push out all that is kept.
func (t *Table) reopened(ctx context.Context) (*dataset.Table, error) {
	return t.dataset.Reopened(ctx)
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

// Open returns the table at a path. If there is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string) (*Table, error) {
	return OpenWith(ctx, path, OpenOptions{})
}

// OpenWith is Open with options, such as the credentials of an object store.
func OpenWith(ctx context.Context, path string, options OpenOptions) (*Table, error) {
	return open(ctx, path, tablebase.Settings{Options: options})
}

// Path is where the table is. A branch has a folder of its own, which also opens it.
func (t *Table) Path() string { return t.dataset.Location() }

// Source is a value of package source, or a table.
type Source interface{ feed.Holder }

// CreateOptions are the settings of Create. The zero value works.
type CreateOptions struct {
	// StorageVersion is the format of the data files: "2.0", "2.1" or, by
	// default, "2.2".
	StorageVersion string
	// NoStableRowIDs makes a row's id its address, which changes when it moves.
	NoStableRowIDs bool
	// Select and SourceWhere choose the source's columns and rows, as in graft.Spec. A
	// CAST in Select gives a column its type.
	Select, SourceWhere string
	// IngestBlobs and AllowExternalBlobs are those of graft.Spec.
	IngestBlobs        string
	AllowExternalBlobs bool
	// MaxRowsPerFile limits the rows of a fragment. The default is 1,048,576.
	MaxRowsPerFile int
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

// Create makes a table with the columns and rows of a source, and returns it
// with the number of its rows.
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
	return fill(ctx, source, options, func() (*Table, error) { return t, nil })
}

// fill commits the first version of a table. It asks for the table once the source is open and
// Lance can store its columns, and may ask again.
func fill(ctx context.Context, source Source, options CreateOptions, place func() (*Table, error)) (t *Table, _ int64, _ error) {
	format, err := file.ParseVersion(cmp.Or(options.StorageVersion, "2.2"))
	if err != nil {
		return nil, 0, err
	}
	loading := load.Options{IngestBlobs: options.IngestBlobs, AllowExternalBlobs: options.AllowExternalBlobs, MaxRowsPerFile: options.MaxRowsPerFile, Progress: options.Progress}
	rows, err := load.CreateLazily(ctx, feed.OpenerOf(source, nil), feed.Projection{Select: options.Select, Where: options.SourceWhere}, loading,
		func(columns *arrow.Schema) (_ table.Table, _ table.Snapshot, err error) {
			if err := dataset.CheckColumns(columns, format); err != nil {
				return nil, nil, err
			}
			t, err = place()
			if err != nil {
				return nil, nil, err
			}
			blank, err := t.dataset.NewBlank(columns, format, !options.NoStableRowIDs)
			return t.dataset, blank, err
		})
	if err != nil {
		return nil, 0, err
	}
	return t, rows, nil
}

// Scan reads rows in table order. The caller must release the reader.
func (t *Table) Scan(ctx context.Context, options ScanOptions) (_ array.RecordReader, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.dataset.At(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	s, err := scan.New(snapshot, options.Columns, options.Where)
	if err != nil {
		return nil, err
	}
	s.UseIndex, err = table.ParseIndexUse(options.UseIndex)
	if err != nil {
		return nil, err
	}
	s.Warn = options.Warn
	return s.Reader(ctx, snapshot.Declared(), options.Limit), nil
}
