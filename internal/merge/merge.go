// Package merge coordinates a merge. It handles metadata only, and leaves all work on
// rows to the tasks of package task. It knows no table format and no file format.
//
// A merge has six steps. Each runs a few rounds of tasks, one round after another.
//
//	bind    bind.go              plan for the table's columns; no tasks
//	read    read.go coalesce.go  ReadTask, the tasks that fill absent fields, PartitionTask
//	match   match.go lookup.go   DedupTask, PruneTask, LookupTask, ScanTask, JoinTask, CollectTask
//	decide  decide.go mode.go    DecideTask, DecideSourceTask
//	write   write.go             RowsTask, ColumnsTask, DeleteTask
//	commit  commit.go rebase.go  RecheckTask, and those of match, after a lost race
//
// The source is read once. Match, decide and write make up an attempt (attempt.go), which
// is repeated on a newer snapshot if another writer has changed rows that it depends on.
package merge

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Outcome is what a merge did.
type Outcome struct {
	task.Counts
	ReadVersion, Version uint64
	// Replayed says that Version, an earlier one, has the same commit id.
	Committed, Replayed bool
	Warnings            []string
	Attempts            int
	// IndexVersion is the version that optimized the indexes, or 0.
	IndexVersion uint64
	// AddedColumns were committed before the rows if SchemaFirst is set.
	AddedColumns []string
	SchemaFirst  bool
	// Explanation gives the plan and the reason for each choice.
	Explanation string
}

// coordinator runs one merge. It handles metadata only.
type coordinator struct {
	Options
	table   table.Table
	request *plan.Request
	// read is the snapshot of the attempt, without the columns that it adds.
	read table.Snapshot
	// scope is nil unless the plan has one.
	job, scope *task.Job
	// fanOut is that of the next scan tasks.
	fanOut int64
	// readsItself says that the source has rows of the table.
	readsItself bool
	// adding names the columns that the merge adds.
	adding []string

	warnings []string
}

// Merge runs a merge on the newest version of t.
func Merge(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options) (Outcome, error) {
	optimizer, ok := t.(table.Optimizer)
	if !ok && options.OptimizeIndexes != LeaveIndexes {
		return Outcome{}, fault.Unsupported("graft maintains no indexes on a table of this format; leave out --optimize-indexes")
	}
	out, err := mergeRows(ctx, t, open, request, options)
	if err == nil && options.OptimizeIndexes != LeaveIndexes && !options.DryRun {
		err = optimize(ctx, optimizer, options, &out)
	}
	return out, err
}

func mergeRows(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options) (out Outcome, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return out, err
	}
	race := &table.Racer{Table: t, Retries: options.Retries}
	var adding []string
	for {
		c := &coordinator{Options: options.withDefaults(snapshot.Traits()), table: t, request: request, fanOut: leastFanOut, adding: adding}
		out, snapshot, err = c.mergeSource(ctx, open, snapshot, race)
		if err != nil || snapshot == nil {
			return out, err
		}
		adding = c.adding
	}
}

// mergeSource reads the source and merges it. If the source is the table itself, and
// another writer has changed that meanwhile, it returns the snapshot to start again from.
func (c *coordinator) mergeSource(ctx context.Context, open feed.Opener, snapshot table.Snapshot, race *table.Racer) (out Outcome, restart table.Snapshot, err error) {
	defer c.Exchange.Close()
	out, err = c.replay(ctx, snapshot)
	if err != nil || out.Replayed {
		return out, nil, err
	}
	source, err := open(ctx, c.request.Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return out, nil, err
	}
	defer source.Close()
	c.job = task.NewJob()
	c.job.Feed, c.job.Exchange = source, c.Exchange
	snapshot, err = c.alignWithSource(ctx, snapshot)
	if err != nil {
		return out, nil, err
	}
	if c.readsItself { // the snapshot may be another now
		out, err = c.replay(ctx, snapshot)
		if err != nil || out.Replayed {
			return out, nil, err
		}
	}
	if err := c.bind(snapshot); err != nil {
		return out, nil, err
	}
	if err := c.readSource(ctx); err != nil {
		return out, nil, err
	}
	out, restart, err = c.commitLoop(ctx, race)
	out.Warnings = c.warnings
	return out, restart, c.locate(ctx, err)
}

// alignWithSource returns the snapshot to merge into. If the source reads the table
// too, both must see one version.
func (c *coordinator) alignWithSource(ctx context.Context, snapshot table.Snapshot) (table.Snapshot, error) {
	located, ok := c.table.(table.Located)
	if !ok {
		return snapshot, nil
	}
	version, found := c.job.Feed.Provenance().VersionOf(ctx, located.Location())
	c.readsItself = found
	if !found || version == snapshot.Version() {
		return snapshot, nil
	}
	return located.Snapshot(ctx, version)
}

// run runs one round of tasks. The label names it for Progress.
func (c *coordinator) run(ctx context.Context, job *task.Job, label string, tasks []task.Task) ([]task.Result, error) {
	if len(tasks) == 0 {
		return nil, ctx.Err()
	}
	done := 0
	c.Progress(label, done, len(tasks))
	given := make([]work.Task, len(tasks))
	for i, t := range tasks {
		given[i] = t
	}
	returned, err := c.Runner.Run(ctx, job, given, func() {
		done++
		c.Progress(label, done, len(tasks))
	})
	results := make([]task.Result, len(tasks))
	for i, r := range returned {
		results[i], _ = r.(task.Result) // the zero one if the task did not finish
	}
	return results, err
}
