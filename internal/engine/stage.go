package engine

import (
	"context"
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
	"github.com/lakegraft/graft/internal/plan"
)

// StageTask reads one split of the source into blocks.
type StageTask struct{ Split int }

// Run implements Task.
func (t *StageTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	columns := slices.Concat(j.Plan.Tested, j.Plan.Carried)
	ctx = feed.WithRoom(ctx, feed.Room{Bytes: j.TaskBytes / 4, TempDir: j.TempDir})
	err = plan.ReadSplit(ctx, j.Feed, t.Split, columns, j.BatchRows/8, func(rows *plan.SourceRows) error {
		block, err := j.putBlock(ctx, rows)
		block.Split = t.Split
		if r.Blocks = append(r.Blocks, block); err != nil || j.Plan.Scope == nil {
			return err
		}
		scope, err := j.putScopeBlock(ctx, rows)
		r.ScopeBlocks = append(r.ScopeBlocks, scope...)
		return err
	})
	return r, err
}

func (j *Job) putBlock(ctx context.Context, rows *plan.SourceRows) (b Block, err error) {
	b.FirstRow, b.Rows = rows.First, rows.Len()
	encoded, err := j.encodeSourceKeys(rows)
	if err != nil {
		return b, err
	}
	for _, a := range encoded[1:] {
		if a.DataType().ID() != arrow.NULL {
			b.KeyBytes += column.Size(a)
		}
	}
	for _, a := range rows.Arrays {
		b.RowBytes += column.Size(a)
	}
	b.RowBytes /= int64(b.Rows)
	tested := len(j.Plan.Tested)
	for ref, arrays := range map[*exchange.Ref][]arrow.Array{&b.Keys: encoded, &b.Tested: rows.Arrays[:tested], &b.Carried: rows.Arrays[tested:]} {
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
func sourceKeyColumns(parts []plan.Key, rows expr.Rows) ([]arrow.Array, error) {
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

// encodeSourceKeys returns hashes, keys and ranks.
func (j *Job) encodeSourceKeys(rows expr.Rows) ([]arrow.Array, error) {
	columns, err := sourceKeyColumns(j.Plan.Keys, rows)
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
