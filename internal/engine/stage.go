package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/cast"
	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/exchange"
	"github.com/lakegraft/graft/internal/expr"
	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/keys"
)

// stageTask reads one split of the source into blocks.
type stageTask struct{ Split int }

func (t *stageTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	columns := slices.Concat(j.Plan.Tested, j.Plan.Carried)
	err = readSplit(ctx, j.Feed, t.Split, columns, j.BatchRows, func(rows *sourceRows) error {
		block, err := j.putBlock(ctx, rows)
		block.Split = t.Split
		r.Blocks = append(r.Blocks, block)
		return err
	})
	return r, err
}

// sourceRows is a batch of a split as expr.Rows.
type sourceRows struct {
	first   int64
	columns []int
	arrays  []arrow.Array
}

func (s *sourceRows) Len() int { return s.arrays[0].Len() }

func (s *sourceRows) Column(ref expr.Ref) (arrow.Array, error) {
	return s.arrays[slices.Index(s.columns, ref.Index)], nil
}

// readSplit passes a split to visit in batches, joining very small ones, and
// says where the row of a *expr.RowError is.
func readSplit(ctx context.Context, source feed.Feed, split int, columns []int, batchRows int, visit func(*sourceRows) error) error {
	var pending []arrow.RecordBatch
	var first, rows, size int64
	flush := func() error {
		if rows == 0 {
			return nil
		}
		joined := &sourceRows{first: first, columns: columns, arrays: make([]arrow.Array, len(columns))}
		parts := make([]arrow.Array, len(pending))
		for c := range columns {
			for i, batch := range pending {
				parts[i] = batch.Column(c)
			}
			var err error
			if joined.arrays[c], err = column.Concat(parts); err != nil {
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
	for batch, err := range source.Read(ctx, split, columns) {
		if err != nil {
			return err
		}
		if batch.NumRows() == 0 {
			continue
		}
		pending, rows, size = append(pending, batch), rows+batch.NumRows(), size+column.BatchSize(batch)
		if rows >= int64(batchRows/8) || size >= batchBytes/2 {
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

func (j *Job) putBlock(ctx context.Context, rows *sourceRows) (b Block, err error) {
	b.FirstRow, b.Rows = rows.first, rows.Len()
	encoded, err := j.encodeSourceKeys(rows)
	if err != nil {
		return b, err
	}
	for _, a := range encoded[1:] {
		if a.DataType().ID() != arrow.NULL {
			b.KeyBytes += column.Size(a)
		}
	}
	for _, a := range rows.arrays {
		b.RowBytes += column.Size(a)
	}
	b.RowBytes /= int64(b.Rows)
	tested := len(j.Plan.Tested)
	for ref, arrays := range map[*exchange.Ref][]arrow.Array{&b.Keys: encoded, &b.Tested: rows.arrays[:tested], &b.Carried: rows.arrays[tested:]} {
		if *ref = (exchange.Ref{Resident: true}); len(arrays) == 0 {
			continue
		}
		if *ref, err = j.Exchange.Put(ctx, arrays); err != nil {
			return b, err
		}
	}
	return b, nil
}

// sourceKeyColumns returns the keys of rows in the table's types.
func (j *Job) sourceKeyColumns(rows expr.Rows) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(j.Plan.Keys))
	for i, key := range j.Plan.Keys {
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

// encodeSourceKeys returns hashes, keys and ranks.
func (j *Job) encodeSourceKeys(rows expr.Rows) ([]arrow.Array, error) {
	columns, err := j.sourceKeyColumns(rows)
	if err != nil {
		return nil, err
	}
	batch, err := keys.NewEncoder(j.Plan.KeyParts(), j.Seed).Encode(columns)
	if err != nil {
		return nil, err
	}
	var ranks arrow.Array = array.NewNull(rows.Len())
	if j.Plan.Duplicates == keys.Highest {
		if ranks, err = j.Plan.Rank.Eval(rows); err != nil {
			return nil, err
		}
		if ranks, err = keys.Ranks(ranks); err != nil {
			return nil, err
		}
	}
	hashes, bytes := batch.Arrays()
	return []arrow.Array{hashes, bytes, ranks}, nil
}
