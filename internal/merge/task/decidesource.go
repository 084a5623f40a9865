package task

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// DecideSourceTask lists, in source order, the rows of one group of blocks that go
// to new fragments: those that are not Excluded and meet an INSERT clause, and any
// Updates.
type DecideSourceTask struct {
	Group    int
	Excluded []exchange.Ref
	// Updates are pairs whose new row needs nothing of the row that it replaces.
	Updates []exchange.Ref
}

// Run implements Task.
func (t *DecideSourceTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	first := j.Groups[t.Group]
	blocks := make([]blockStates, j.Groups[t.Group+1]-first)
	for b := range blocks {
		blocks[b].rows = make([]rowState, j.Blocks[first+b].Rows)
	}
	err = j.eachSegment(ctx, t.Excluded, func(pairs []pair) {
		for _, p := range pairs {
			blocks[int(p.source.Chunk)-first].rows[p.source.Row] = rowExcluded
		}
	})
	if err != nil {
		return r, err
	}
	err = j.eachSegment(ctx, t.Updates, func(pairs []pair) {
		for _, p := range pairs {
			blocks[int(p.source.Chunk)-first].write(p)
		}
	})
	a := sourceDecider{job: j, result: &r}
	for b := 0; b < len(blocks) && err == nil; b++ {
		err = a.decideBlock(ctx, first+b, &blocks[b])
	}
	return r, err
}

type sourceDecider struct {
	job    *Job
	result *Result
	// These are reused from block to block.
	candidates, inserts []pair
}

// decideBlock adds the list of a block to the result.
func (a *sourceDecider) decideBlock(ctx context.Context, block int, states *blockStates) error {
	if err := a.chooseInserts(ctx, block, states.rows); err != nil {
		return err
	}
	lists, err := a.job.putBlockList(ctx, block, states)
	a.result.Rows = append(a.result.Rows, lists...)
	return err
}

func (a *sourceDecider) chooseInserts(ctx context.Context, block int, states []rowState) error {
	clauses := a.job.Plan.Clauses
	first := slices.IndexFunc(clauses, func(c plan.Clause) bool { return c.Kind == sql.NotMatched })
	if first < 0 {
		return nil
	}
	if clauses[first].Condition == nil && clauses[first].Action == sql.Insert && !a.job.Screen.Unsure() {
		inserted := 0
		for row, f := range states {
			states[row] = f + rowState(oneIf(f == rowUnmatched))*(rowWritten+rowState(first))
			inserted += oneIf(f == rowUnmatched)
		}
		a.result.Counts.Inserted += int64(inserted)
		return nil
	}
	if len(a.candidates) < len(states) {
		a.candidates = make([]pair, len(states))
	}
	n := 0
	for row, f := range states {
		a.candidates[n] = pair{source: column.Pick{Chunk: uint32(block), Row: uint32(row)}}
		n += oneIf(f == rowUnmatched)
	}
	if n == 0 {
		return nil
	}
	columns := a.job.Plan.Tested
	if a.job.Screen.Unsure() {
		columns = slices.Concat(columns, a.job.Plan.Carried)
	}
	source, err := a.job.loadBlocks(ctx, block, block+1, columns)
	if err != nil {
		return err
	}
	a.inserts = a.inserts[:0]
	err = a.job.newBatcher(source).each(a.candidates[:n], func(f *frame) error {
		chosen, err := a.job.choose(ctx, sql.NotMatched, f, a.inserts)
		if err != nil {
			return err
		}
		a.inserts = chosen
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, p := range a.inserts {
		states[p.source.Row] = rowWritten + rowState(p.clause)
	}
	a.result.Counts.Inserted += int64(len(a.inserts))
	return nil
}

// oneIf compiles to no branch, which random outcomes would mispredict.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
