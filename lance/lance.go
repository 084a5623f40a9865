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
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/file"
)

type (
	asTable  = table.Handle
	asSource = feed.Handle
)

// Table is a Lance table. It is not tied to a version: each operation starts
// from the newest. It holds no resources, and is safe for concurrent use.
//
// A Table can also be the source of a merge.
type Table struct {
	asTable
	asSource
	location dataset.Table
}

func newTable(path string) *Table {
	location := dataset.Table(path)
	return &Table{table.NewHandle(location), feed.NewHandle(scan.Opener(location), &feed.Recipe{Paths: []string{path}}), location}
}

// Open returns the table at a path. If there is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string) (*Table, error) {
	t := newTable(path)
	if err := t.location.Check(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Path is where the table is.
func (t *Table) Path() string { return string(t.location) }

// Source is a value of package source, or a table.
type Source interface{ feed.Holder }

// CreateOptions are the settings of Create. The zero value works.
type CreateOptions struct {
	// StorageVersion is the format of the data files: "2.0", "2.1" or, by
	// default, "2.2".
	StorageVersion string
	// NoStableRowIDs makes a row's id its address, which changes when it moves.
	NoStableRowIDs bool
	// MaxRowsPerFile limits the rows of a fragment. The default is 1,048,576.
	MaxRowsPerFile int
	// Progress, if set, is called as the work advances.
	Progress func(stage string, done, total int)
}

// Create makes a table with the columns and rows of a source, and returns it
// with the number of its rows.
func Create(ctx context.Context, path string, source Source, options CreateOptions) (_ *Table, _ int64, err error) {
	defer fault.Recover(&err)
	t := newTable(path)
	format, err := file.ParseVersion(cmp.Or(options.StorageVersion, "2.2"))
	if err != nil {
		return nil, 0, err
	}
	if err := t.location.CheckAbsent(ctx); err != nil {
		return nil, 0, err
	}
	rows, err := load.Create(ctx, feed.OpenerOf(source), load.Options{MaxRowsPerFile: options.MaxRowsPerFile, Progress: options.Progress},
		func(columns *arrow.Schema) (table.Table, error) {
			return t.location.NewBlank(ctx, columns, format, !options.NoStableRowIDs)
		})
	if err != nil {
		return nil, 0, err
	}
	return t, rows, nil
}

// ScanOptions say what Scan returns. The zero value is the whole newest version.
type ScanOptions struct {
	// Columns may also name _rowid and _rowaddr and, with stable row ids,
	// _row_created_at_version and _row_last_updated_at_version.
	Columns []string
	// Where is an SQL condition.
	Where string
	// Limit, if above zero, is the most rows to return.
	Limit int64
	// Version, if above zero, is the version to read.
	Version uint64
	// UseIndex says when BTREE and bitmap indexes find the rows for Where:
	// "auto", the default, "always" or "never". The rows are the same.
	UseIndex string
	// Warn, if set, is told when an index cannot be read and the scan does without.
	Warn func(message string)
}

// Scan reads rows in table order. The caller must release the reader.
func (t *Table) Scan(ctx context.Context, options ScanOptions) (_ array.RecordReader, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.location.At(ctx, options.Version)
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
