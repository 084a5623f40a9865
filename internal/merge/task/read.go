package task

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// ReadTask reads one split of the source into blocks.
type ReadTask struct{ Split int }

// Run implements Task.
func (t *ReadTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	r.Presence = make([]plan.Presence, len(j.Plan.Gaps))
	var deferredBytes int64 // of the split so far
	err = j.Plan.Read(ctx, j.Feed, t.Split, j.BatchRows/8, j.readLimit(), func(rows *plan.SourceRows) error {
		j.Plan.Observe(rows, r.Presence)
		block, err := j.putBlock(ctx, rows)
		if err == nil {
			err = j.putDeferred(ctx, &block, rows, &deferredBytes)
		}
		var scope []Block
		if err == nil && j.Plan.Scope != nil {
			scope, err = j.putScopeBlock(ctx, rows)
		}
		if err != nil {
			return err
		}
		block.Split = t.Split
		r.Blocks = append(r.Blocks, block)
		r.ScopeBlocks = append(r.ScopeBlocks, scope...)
		return nil
	})
	if err != nil {
		return r, &ReadError{Split: t.Split, Err: err}
	}
	r.Read = true
	return r, nil
}

func (j *Job) readLimit() feed.ReadLimit {
	return j.Plan.ReadLimit(feed.ReadLimit{Bytes: 2 * j.TaskBytes, TempDir: j.TempDir})
}

func (j *Job) putBlock(ctx context.Context, rows *plan.SourceRows) (Block, error) {
	encoded, err := j.encodeSourceKeys(rows)
	if err != nil {
		return Block{}, err
	}
	b, err := j.storeBlock(ctx, encoded, rows.Arrays[:len(j.Plan.Tested)+len(j.Plan.Carried)])
	b.FirstRow = rows.First
	return b, err
}

// storeBlock puts encoded keys, and the columns of Plan.Tested and Plan.Carried, in
// the exchange.
func (j *Job) storeBlock(ctx context.Context, encoded, columns []arrow.Array) (b Block, err error) {
	b.Rows = encoded[0].Len()
	for _, a := range encoded[1:] {
		if a.DataType().ID() != arrow.NULL {
			b.KeyBytes += column.Size(a)
		}
	}
	for _, a := range columns {
		b.RowBytes += column.Size(a)
	}
	b.RowBytes /= int64(b.Rows)
	tested := len(j.Plan.Tested)
	parts := [][]arrow.Array{encoded, columns[:tested], columns[tested:]}
	for i, ref := range []*exchange.Ref{&b.Keys, &b.Tested, &b.Carried} { // in the order in which they are read
		arrays := parts[i]
		*ref = (exchange.Ref{Resident: true})
		if len(arrays) == 0 {
			continue
		}
		*ref, err = j.Exchange.Put(ctx, arrays)
		if err != nil {
			return b, err
		}
	}
	return b, nil
}

// encodeSourceKeys returns hashes, keys and ranks.
func (j *Job) encodeSourceKeys(rows expr.Rows) ([]arrow.Array, error) {
	columns, err := plan.SourceKeys(j.Plan.Keys, rows)
	if err != nil {
		return nil, err
	}
	batch, err := keys.NewEncoder(j.Plan.KeyParts(), j.Seed).Encode(columns)
	if err != nil {
		return nil, err
	}
	var ranks arrow.Array = array.NewNull(rows.Len())
	if j.Plan.Duplicates == keys.Highest {
		ranks, err = j.Plan.RanksOf(rows)
		if err != nil {
			return nil, err
		}
	}
	hashes, bytes := batch.Arrays()
	return []arrow.Array{hashes, bytes, ranks}, nil
}

// Origin returns the split and the row number of a source position.
func (j *Job) Origin(position column.Pick) plan.Origin {
	b := j.Blocks[position.Chunk]
	return plan.Origin{Split: b.Split, Row: b.FirstRow + int64(position.Row)}
}

// KeyText shows the key of a source row, or as much as can be read of it.
func (j *Job) KeyText(ctx context.Context, position column.Pick) string {
	block := int(position.Chunk)
	source, err := j.loadBlocks(ctx, block, block+1, slices.Concat(j.Plan.Tested, j.Plan.Carried))
	var parts []string
	for _, key := range j.Plan.Keys {
		text := "?"
		if err == nil {
			if a, err := key.Source.Eval(&frame{pairs: []pair{{source: position}}, source: source}); err == nil {
				text = cast.Text(a, 0)
			}
		}
		parts = append(parts, key.Source.Name()+" = "+text)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
