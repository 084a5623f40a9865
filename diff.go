package graft

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/diff"
)

// DiffOptions are the settings of Diff. The zero value works for a table with
// stable row ids.
type DiffOptions struct {
	// On names the columns by which rows are paired. The default is the stable
	// row id or, where that cannot pair them, the table's primary key.
	On []string
	// Columns, if any, are the only ones beside the key to be compared and returned.
	Columns []string
	// To, if set, is the branch of the table on which the version to is.
	To Table
	// Memory and TempDir are as in Options.
	Memory  int64
	TempDir string
}

// Diff returns the changes that turn version from of t into version to, which may
// be the earlier one. Each row has "_change", which is "insert", "update" or
// "delete"; the table's columns, as in version to or as they were deleted; and,
// for each column x but the key, "_old_x", as in version from. Rows come in no
// particular order. The caller must release the reader.
func Diff(ctx context.Context, t Table, from, to uint64, options DiffOptions) (_ array.RecordReader, err error) {
	defer fault.Recover(&err)
	tables := [2]table.Table{table.Of(t), table.Of(t)}
	if options.To != nil {
		tables[1] = table.Of(options.To)
	}
	return diff.Between(ctx, tables, [2]uint64{from, to}, diff.Options{On: options.On, Columns: options.Columns, Memory: options.Memory, TempDir: options.TempDir})
}
