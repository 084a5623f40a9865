package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// SourceRows is a batch of a split as expr.Rows.
type SourceRows struct {
	First   int64 // the number of its first row in the split
	rows    int
	columns []int
	Arrays  []arrow.Array
	// divisible is set by inParts.
	divisible bool
}

// inParts is expr.InParts, for a visit that needs the arrays.
func (s *SourceRows) inParts(visit func(*SourceRows) error) error {
	return expr.InParts(s, func(p expr.Part) error {
		part := &SourceRows{First: s.First + int64(p.From), rows: p.Len(), columns: s.columns, Arrays: s.Arrays, divisible: true}
		if p.Len() < s.rows {
			part.Arrays = column.SliceAll(s.Arrays, p.From, p.To)
		}
		return visit(part)
	})
}

// IsDivisible implements expr.Divisible.
func (s *SourceRows) IsDivisible() bool { return s.divisible }

// Len implements expr.Rows.
func (s *SourceRows) Len() int { return s.rows }

// Column implements expr.Rows.
func (s *SourceRows) Column(ref expr.Ref) (arrow.Array, error) {
	return s.Array(ref.Index), nil
}

// Array returns one of the columns that were read.
func (s *SourceRows) Array(column int) arrow.Array { return s.Arrays[slices.Index(s.columns, column)] }

// ReadSplit passes a split to visit in batches, joining very small ones, and
// says where the row of a *expr.RowError is.
func ReadSplit(ctx context.Context, source feed.Feed, split int, columns []int, fewestRows int, limit feed.ReadLimit, visit func(*SourceRows) error) error {
	var pending []arrow.RecordBatch
	var first, rows, size int64
	flush := func() error {
		if rows == 0 {
			return nil
		}
		joined := &SourceRows{First: first, rows: int(rows), columns: columns, Arrays: make([]arrow.Array, len(columns))}
		parts := make([]arrow.Array, len(pending))
		for c := range columns {
			for i, batch := range pending {
				parts[i] = batch.Column(c)
			}
			var err error
			joined.Arrays[c], err = column.Concat(parts)
			if err != nil {
				return err
			}
		}
		err := visit(joined)
		if failure, ok := errors.AsType[*expr.RowError](err); ok {
			return fmt.Errorf("%s, %w", source.Locate(split, first+int64(failure.Row)), failure.Err)
		}
		pending, first, rows, size = nil, first+rows, 0, 0
		return err
	}
	for batch, err := range source.Read(ctx, split, columns, limit) {
		if err != nil {
			return err
		}
		if batch.NumRows() == 0 {
			continue
		}
		pending = append(pending, batch)
		rows += batch.NumRows()
		size += column.BatchSize(batch)
		if rows >= int64(fewestRows) || size >= 1<<20 {
			if err := flush(); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return flush()
}

// SourceKeys returns the keys of rows in the table's types.
func SourceKeys(parts []Key, rows expr.Rows) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(parts))
	for i, key := range parts {
		a, err := key.Source.Eval(rows)
		if err != nil {
			return nil, err
		}
		if row := keys.FirstNonFinite(a); row >= 0 {
			err := fault.Input("column %q: %s cannot be a key; remove or correct the row", key.Source.Name(), cast.Text(a, row))
			return nil, &expr.RowError{Row: row, Err: err}
		}
		columns[i] = a
	}
	return columns, nil
}

// RecordedID returns the commit id to record, or else a warning. Zero bytes are what a
// producer leaves that has died, and its retry must not be taken for a replay.
func (p *Plan) RecordedID(id string, allowEmptySource bool) (recorded, warning string) {
	if id == "" || allowEmptySource || len(p.Source) > 0 {
		return id, ""
	}
	return "", fault.Spell("the source has not even a header, so the commit id is not recorded; if the batch is meant to be empty, add --allow-empty-source")
}

// InsertAll returns the request that inserts every source row, and matches none.
func InsertAll() *Request {
	return &Request{Clauses: []sql.Clause{{Kind: sql.NotMatched, Action: sql.Insert, All: true}}}
}

// ReadInserts is ReadSplit for the plan of InsertAll. It passes visit the rows in the table's
// columns and types, in memory that it may keep.
func (p *Plan) ReadInserts(ctx context.Context, source feed.Feed, split int, limit feed.ReadLimit, visit func([]arrow.Array) error) error {
	const fewestRows = 4096
	return ReadSplit(ctx, source, split, p.Carried, fewestRows, p.ReadLimit(limit), func(rows *SourceRows) (err error) {
		arrays := make([]arrow.Array, len(p.Target))
		for c, value := range p.Clauses[0].Values {
			arrays[c], err = value.Eval(rows)
			if err != nil {
				return err
			}
		}
		return visit(arrays)
	})
}
