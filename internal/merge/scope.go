package merge

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// The rows of a scope are found as the matched rows are, and by the same tasks:
// they are the matches of a second job, whose source is the scope's values.

// scopeJob returns that job, as yet without blocks.
func (j *Job) scopeJob() *Job {
	scope := NewJob()
	scope.Plan, scope.Snapshot, scope.Feed, scope.Exchange = j.Plan.Scope.Plan, j.Snapshot, j.Feed, j.Exchange
	scope.Layout = Layout{OfScope: true, Seed: j.Seed, TaskBytes: j.TaskBytes, TempDir: j.TempDir, BatchRows: j.BatchRows}
	return scope
}

// putScopeBlock stages the distinct scope values of some source rows, if they have any.
func (j *Job) putScopeBlock(ctx context.Context, rows expr.Rows) ([]Block, error) {
	values, err := sourceKeyColumns(j.Plan.Scope.Keys, rows)
	if err != nil {
		return nil, err
	}
	distinct, err := distinctRows(ctx, values, j.Plan.Scope.Plan.KeyParts(), j.Seed)
	if err != nil || len(distinct) == 0 {
		return nil, err
	}
	for i := range values {
		values[i], err = column.Take(values[i], distinct)
		if err != nil {
			return nil, err
		}
	}
	block, err := j.scopeJob().putBlock(ctx, j.Plan.Scope.Rows(values))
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

// matchScope finds the rows of the scope. It returns them if they are the only
// rows whose keys need be read.
func (c *coordinator) matchScope(ctx context.Context, a *attempt) (within *matching, err error) {
	if c.scope == nil {
		return nil, nil
	}
	c.scope.Plan, c.scope.Snapshot = c.job.Plan.Scope.Plan, c.job.Snapshot
	a.scope, err = c.match(ctx, c.scope, c.scope.Snapshot.Fragments(), nil)
	c.scope.sourceKeys.forget()
	a.scratch = refsOf(append([]PairList{{Segments: a.scope.dropped}}, a.scope.matches...))
	if c.job.Plan.Scope.InKey {
		within = &a.scope
	}
	return within, err
}

// scanTasksWithin returns a task for each zone that has rows of a scope.
func scanTasksWithin(scope *matching) (tasks []Task) {
	for i, lists := range scope.byZone() {
		rows, zoneRows := int64(0), int64(0)
		for _, list := range lists {
			rows += int64(list.Rows)
		}
		for _, span := range scope.zones[i] {
			zoneRows += span.End - span.Start
		}
		task := &ScanTask{Number: i, Zone: scope.zones[i]}
		const worthPicking = 16 // with more than one row in so many, a scan is quicker
		if rows*worthPicking < zoneRows {
			task.Within = refsOf(lists)
		}
		if rows > 0 {
			tasks = append(tasks, task)
		}
	}
	return tasks
}
