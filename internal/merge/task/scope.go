package task

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// The rows of a scope are found as the matched rows are, and by the same tasks:
// they are the matches of a second job, whose source is the scope's values.

// ScopeJob returns the job that finds the rows of the scope, as yet without blocks.
func (j *Job) ScopeJob() *Job {
	scope := NewJob()
	scope.Blobs = j.Blobs
	scope.Plan, scope.Snapshot, scope.Feed, scope.Exchange = j.Plan.Scope.Plan, j.Snapshot, j.Feed, j.Exchange
	scope.Layout = Layout{OfScope: true, Seed: j.Seed, TaskBytes: j.TaskBytes, TempDir: j.TempDir, BatchRows: j.BatchRows}
	return scope
}

// putScopeBlock stores the distinct scope values of some source rows, if they have any.
func (j *Job) putScopeBlock(ctx context.Context, rows expr.Rows) ([]Block, error) {
	values, err := plan.SourceKeys(j.Plan.Scope.Keys, rows)
	if err != nil {
		return nil, err
	}
	distinct, err := distinctRows(ctx, values, j.Plan.Scope.Plan.KeyParts(), j.Seed)
	if err != nil || len(distinct) == 0 {
		return nil, err
	}
	values, err = column.TakeAll(values, distinct)
	if err != nil {
		return nil, err
	}
	block, err := j.ScopeJob().putBlock(ctx, j.Plan.Scope.Rows(values))
	return []Block{block}, err
}

// distinctRows returns the first row of each key that can match.
func distinctRows(ctx context.Context, columns []arrow.Array, parts []keys.Part, seed uint64) (rows []uint32, err error) {
	batch, err := keys.NewEncoder(parts, seed).Encode(columns)
	if err != nil {
		return nil, err
	}
	seen, err := keys.Build(ctx, keys.First, []keys.Run{{Batch: batch}}, 1)
	if err != nil {
		return nil, err
	}
	repeated := make([]bool, len(batch.Hashes))
	for _, position := range seen.Dropped {
		repeated[position.Row] = true
	}
	for row := range uint32(len(batch.Hashes)) {
		if !repeated[row] && batch.CanMatch(int(row)) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}
