// Package paimon opens, creates and reads Apache Paimon append tables that have
// row tracking and data evolution. Pass a Table to graft.Merge to change it.
//
// A version is a snapshot's id. Errors belong to the classes that package graft
// declares.
package paimon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/layout"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

type (
	asTable  = table.Handle
	asSource = feed.Handle
)

// Table is a Paimon table. It is not tied to a version: each operation starts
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
	return &Table{table.NewHandle(location), feed.NewHandle(scan.Opener(dataset.Source{Table: location}), &feed.Recipe{Paths: []string{path}}), location}
}

// Open returns the table at a path, such as "warehouse/sales.db/orders". If there
// is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string) (*Table, error) {
	t := newTable(path)
	err := t.location.Check(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w%s", err, layout.Hint(ctx, path))
	}
	if err != nil {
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
	// PartitionBy names the partition keys.
	PartitionBy []string
	// Options are Paimon's table options. Row tracking, data evolution and deletion
	// vectors are on without them. One that graft cannot check is refused.
	Options map[string]string
	// MaxRowsPerFile limits the rows of a data file. The default is 1,048,576.
	MaxRowsPerFile int
	// Progress, if set, is called as the work advances.
	Progress func(stage string, done, total int)
}

// Create makes a table with the columns and rows of a source, and returns it with
// the number of its rows. The schema is stored just before the first snapshot, so a
// failure between the two leaves a table without rows, which the same Create then
// fills.
func Create(ctx context.Context, path string, source Source, options CreateOptions) (_ *Table, _ int64, err error) {
	defer fault.Recover(&err)
	t := newTable(path)
	if err := t.location.CheckAbsent(ctx); err != nil {
		return nil, 0, err
	}
	rows, err := load.Create(ctx, feed.OpenerOf(source), load.Options{MaxRowsPerFile: options.MaxRowsPerFile, Progress: options.Progress},
		func(columns *arrow.Schema) (table.Table, error) {
			return t.location.NewBlank(ctx, columns.Fields(), options.PartitionBy, options.Options)
		})
	if err != nil {
		return nil, 0, err
	}
	return t, rows, nil
}

// ScanOptions say what Scan returns. The zero value is the whole newest version.
type ScanOptions struct {
	// Columns may also name _ROW_ID.
	Columns []string
	// Where is an SQL condition.
	Where string
	// Limit, if above zero, is the most rows to return.
	Limit int64
	// Version, if above zero, is the version to read, with the schema of its time.
	Version uint64
}

// Scan reads rows in the order of their ids. The caller must release the reader.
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
	if err := snapshot.CheckRead(s.Columns); err != nil {
		return nil, err
	}
	return s.Reader(ctx, snapshot.Declared(), options.Limit), nil
}
