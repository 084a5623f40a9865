// Package merge coordinates a merge. It handles metadata only, and leaves all work on
// rows to the tasks of package task. It knows no table format and no file format.
//
// A merge has six steps. Each runs a few rounds of tasks, one round after another.
//
//	bind    bind.go              plan for the table's columns; no tasks
//	read    read.go coalesce.go  ReadTask, the tasks that fill absent fields, PartitionTask
//	match   match.go lookup.go   DedupTask, PruneTask, LookupTask, ScanTask, JoinTask, CollectTask
//	decide  decide.go mode.go    DecideTask, DecideSourceTask
//	write   write.go finish.go   RowsTask, ColumnsTask, DeleteTask, FinishTask
//	commit  commit.go rebase.go  RecheckTask and ReuseTask, after a lost race
//
// Each column of the source is read once: by the read step or, if it can wait, by the write
// step. A plain upsert starts to write before it has matched (early.go).
//
// Match, decide and write make up an attempt (attempt.go). After a lost race they are
// repeated for the rows that other writers have changed (rebase.go).
package merge

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/work"
)

// Outcome is what a merge did.
type Outcome struct {
	commit.Outcome
	task.Counts
	Rejected int64
	Warnings []string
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
	table table.Table
	open  feed.Opener
	// source is what open gave, before its splits are joined and screened.
	source  feed.Feed
	request *plan.Request
	blobs   *blob.Access
	// syncs has the small files that were written through table, and are not yet durable.
	syncs *store.SyncBatch
	// read is the snapshot of the attempt, without the columns that it adds.
	read table.Snapshot
	// scope is nil unless the plan has one.
	job, scope *task.Job
	// fanOut is that of the next scan tasks.
	fanOut int64
	// readsItself says that the source has rows of the table.
	readsItself bool
	// last is the latest attempt, and explanation describes it.
	last        *attempt
	explanation string
	// head is the snapshot on which that attempt is to be committed, with the new columns.
	head table.Snapshot
	// written lists the files of that attempt, and notice is the one that announces it.
	written *table.Pending
	notice  *table.Notice
	// awaitFooters, if set, waits for prefetchFooters.
	awaitFooters func()
	// adding names the columns that the merge adds, and schemaFirst says that they have
	// been committed on their own.
	adding      []string
	schemaFirst bool

	returned returned
	warnings []string
}

// Merge runs a merge on the newest version of t.
func Merge(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options) (out Outcome, err error) {
	defer out.Guard(&err, commit.LaterStepFailed)
	optimizer, ok := t.(table.Optimizer)
	if !ok && options.OptimizeIndexes != LeaveIndexes {
		return out, fault.Unsupported("graft maintains no indexes on a table of this format; leave out --optimize-indexes")
	}
	err = mergeRows(ctx, t, open, request, options, &out)
	if err == nil && options.OptimizeIndexes != LeaveIndexes && !options.DryRun {
		err = optimize(ctx, optimizer, options, &out)
	}
	return out, err
}

func mergeRows(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options, out *Outcome) error {
	syncs := &store.SyncBatch{}
	defer func() { _ = syncs.Sync() }() // after a panic, files may still be open
	t = t.With(syncs.Wrap)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return err
	}
	c := &coordinator{Options: options.withDefaults(snapshot.Traits()), table: t, syncs: syncs, open: open, request: request}
	c.blobs = blob.NewAccess(blob.NewSettings(request.Blobs, cmp.Or(options.Memory, size.DefaultMemory())))
	defer c.closeSource()
	defer c.storeLimits.Grant()()
	out.Outcome, err = c.withReturning(commit.Operation[table.Snapshot]{
		Table: t, Retries: options.Retries, CommitID: options.CommitID,
		Begin: c.begin, Prepare: c.prepare, Holds: c.holds, Draft: c.draft,
	}).Run(ctx, snapshot)
	if c.last == nil {
		return err
	}
	out.Attempts = max(1, out.Attempts)
	out.Warnings = c.warnings
	out.SchemaFirst = c.schemaFirst
	if c.schemaFirst || out.Committed || c.DryRun {
		out.AddedColumns = c.adding
	}
	if err != nil {
		out.ReadVersion = 0
	} else if !out.Replayed {
		out.Counts = c.last.counts
		out.Explanation = c.explanation + explainRevisions(c.last)
		out.ReadVersion = max(out.ReadVersion, c.last.readVersion)
		if c.Rejects != nil {
			out.Rejected = c.Rejects.Count()
		}
		err = c.deliverReturned(ctx)
	}
	return c.locate(ctx, err)
}

// run runs one round of tasks. The label names it for Progress.
func (c *coordinator) run(ctx context.Context, job *task.Job, label string, tasks []task.Task) ([]task.Result, error) {
	if len(tasks) == 0 {
		return nil, ctx.Err()
	}
	if err := c.regroupInputs(ctx, job, tasks); err != nil {
		return make([]task.Result, len(tasks)), err
	}
	done := 0
	c.Progress(label, done, len(tasks))
	given := make([]work.Task, len(tasks))
	for i, t := range tasks {
		given[i] = t
	}
	if !c.Distributed {
		var stop func()
		job, stop = job.Prefetching(ctx, tasks, c.Workers)
		defer stop()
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
