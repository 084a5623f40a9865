package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A compaction has three steps, whatever the kind of table:
//
//  1. The kind's planner looks at the metadata, and returns tasks with disjoint inputs.
//  2. The tasks write their files, side by side, here or on a cluster (compactjob.go).
//  3. One COMPACT snapshot removes the inputs of all tasks, and adds their outputs.
//
// After a lost race the tasks that still hold keep their files, and the rest is planned again.

// CompactOptions say what a compaction rewrites.
type CompactOptions struct {
	// TargetRows is the most rows that are joined. A fragment is small with up to half as many.
	TargetRows int64
	// DeletedShare is the share of deleted rows from which any fragment is rewritten. It is
	// 0 if the user gave none, and negative if one row is enough.
	DeletedShare float64
	// Purge also rewrites all that holds a deleted or superseded value.
	Purge bool
	// OnlyDue leaves out all that is not worth its cost yet (see maintain.go).
	OnlyDue bool
}

// CompactCounts are what a compaction, or one of its tasks, does.
type CompactCounts struct {
	FragmentsRemoved, FragmentsAdded int
	FilesRemoved, FilesAdded         int
	// Rewritten counts live rows, and Purged the deleted ones that were left behind.
	Rewritten, Purged int64
	// Renumbered counts the live rows that got another row id.
	Renumbered int64
}

func (c *CompactCounts) add(more CompactCounts) {
	c.FragmentsRemoved += more.FragmentsRemoved
	c.FragmentsAdded += more.FragmentsAdded
	c.FilesRemoved += more.FilesRemoved
	c.FilesAdded += more.FilesAdded
	c.Rewritten += more.Rewritten
	c.Purged += more.Purged
	c.Renumbered += more.Renumbered
}

// CompactOutcome is the result of a compaction.
type CompactOutcome struct {
	commit.Outcome
	CompactCounts
	Warnings []string
}

// compactPlan is what a planner returns.
type compactPlan struct {
	tasks []*compactTask
	// warnings say what the tasks leave undone.
	warnings []string
}

// compactTask replaces some data files by others.
type compactTask struct {
	// inputs are live entries of the snapshot that was planned on. The commit removes them,
	// and their deletion vectors unless an output has the same name.
	inputs []*meta.Entry
	// counts need not have the files, which the frame counts, nor what write finds out.
	counts CompactCounts
	// rows is the sum of what write will pass to advance.
	rows int64
	// write may run in another process, and more than once. So it changes nothing in the task.
	write func(ctx context.Context, work compactWork) (compactOutput, error)
	// holds says whether the outputs are right for a newer snapshot, of which the frame has
	// checked that it has the same schema and all the inputs.
	holds func(ctx context.Context, newer *Snapshot) (bool, error)
	// complete, if set, runs for each draft, before copies of the outputs' entries join it.
	// It may change those copies, and set their deletion vectors.
	complete func(ctx context.Context, d *compactDraft, outputs []*meta.Entry) error

	// outputs start with any files that the table has already, which have no Path. The frame adds
	// those of write.
	outputs   []stagedFile
	changelog []stagedFile
}

// compactOutput is what a task has written.
type compactOutput struct {
	Files, Changelog []stagedFile
	// Counts are those that the planner could not know.
	Counts CompactCounts
}

// compactWork is what a task has to write with.
type compactWork struct {
	limits table.Limits
	// written must be told of each file as soon as it is begun, so that a failure removes it.
	written *table.Pending
	advance func(rows int64)
}

// planCompaction calls the planner of the table's kind. No planner reads a file.
func (s *Snapshot) planCompaction(o CompactOptions) (compactPlan, error) {
	switch s.schema.Kind() {
	case schema.DataEvolution:
		return s.planRanges(o)
	case schema.Append:
		return s.planFiles(o)
	default:
		return s.planTrees(o)
	}
}

// compaction is the state of one call of Compact.
type compaction struct {
	CompactOptions
	table.Resources
	// schema is that with which tasks were planned. All of them are written.
	schema   *schema.Schema
	tasks    []*compactTask
	warnings []string
}

// Compact rewrites data files without changing a row.
func (t *Table) Compact(ctx context.Context, o CompactOptions, r table.Resources) (out CompactOutcome, err error) {
	// fixedMemory is what the program and its readers take, whatever the work.
	const fixedMemory = 32 << 20
	if r.Memory < 0 {
		return out, fault.Input("the limit on memory cannot be negative")
	}
	if r.Cluster != nil {
		return cluster.Submit[CompactOutcome](ctx, t, compactOperation{o}, r)
	}
	cores := runtime.GOMAXPROCS(0)
	if table.RemoteOf(r) != nil {
		cores = 1
	}
	r.Memory = max(cmp.Or(r.Memory, size.DefaultMemory()), size.LeastMemory) - fixedMemory
	limits := store.LimitsFor(r.Memory, cores)
	defer limits.Grant()()
	if store.IsRemote(t.store) {
		r.Memory -= limits.Bytes()
	}
	newest, err := t.At(ctx, 0)
	if err != nil {
		return out, err
	}
	c := &compaction{CompactOptions: o, Resources: r}
	op := commit.Operation[*Snapshot]{Table: t, Retries: r.Retries, Prepare: c.prepare, Holds: c.holds, Draft: c.draft, Resumes: true}
	out.Outcome, err = op.Run(ctx, newest)
	if err != nil {
		return CompactOutcome{}, err
	}
	out.Warnings = c.warnings
	for _, task := range c.tasks {
		task.counts.FilesRemoved = len(task.inputs)
		task.counts.FilesAdded = len(task.outputs)
		out.add(task.counts)
	}
	return out, nil
}

func (c *compaction) prepare(ctx context.Context, base *Snapshot, written *table.Pending) (_ bool, err error) {
	c.tasks, err = c.holding(ctx, base)
	if err != nil {
		return false, err
	}
	plan, err := base.planCompaction(c.CompactOptions)
	if err != nil {
		return false, err
	}
	c.schema = base.schema
	c.warnings = plan.warnings
	taken := map[identity]bool{}
	for _, task := range c.tasks {
		for _, e := range task.inputs {
			taken[identify(e)] = true
		}
	}
	fresh := slices.DeleteFunc(plan.tasks, func(task *compactTask) bool {
		return slices.ContainsFunc(task.inputs, func(e *meta.Entry) bool { return taken[identify(e)] })
	})
	hasWork := len(c.tasks)+len(fresh) > 0
	if !hasWork && c.Purge {
		hasWork, err = base.hasBoundsOfRemovedFiles(ctx)
	}
	if !hasWork || err != nil {
		return false, err
	}
	if err := base.checkCompactable(); err != nil {
		return false, err
	}
	if err := c.write(ctx, base, fresh, written); err != nil {
		return false, err
	}
	c.tasks = append(c.tasks, fresh...)
	return true, nil
}

func (s *Snapshot) checkCompactable() error {
	// The entry that removes a file repeats the one that added it.
	if s.entries.unknown != "" {
		return errUnknownField(s.entries.unknown)
	}
	return s.CheckWrite(nil)
}

// write runs tasks that were planned on base, and gives them their outputs.
func (c *compaction) write(ctx context.Context, base *Snapshot, tasks []*compactTask, written *table.Pending) error {
	job := newCompactJob(compactDescription{Head: base.Head(), Schema: base.schema.Text, Options: c.CompactOptions, Plan: cluster.NewID()}, tasks)
	ids := make([]work.Task, len(tasks))
	var rows int64
	for i, task := range tasks {
		ids[i] = task.id()
		rows += task.rows
	}
	var runner work.Runner
	finished := func() {}
	if remote := table.RemoteOf(c.Resources); remote != nil {
		runner = remote
		job.Limits = table.Limits{Workers: 1, Bytes: c.Memory / 2}
		// A worker tells nothing before its task has ended.
		advance := c.progressTo(int64(len(tasks)))
		advance(0)
		finished = func() { advance(1) }
	} else {
		// leastTaskMemory is what a task needs for its batches and pages.
		const leastTaskMemory = 64 << 20
		cores := runtime.GOMAXPROCS(0)
		workers := max(1, min(cores, len(tasks), int(c.Memory/leastTaskMemory)))
		runner = work.Goroutines(workers)
		job.Limits = table.Limits{Workers: cores, Bytes: c.Memory / 2 / int64(workers)}
		job.advance = c.progressTo(rows)
	}
	results, err := runner.Run(ctx, job, ids, finished)
	written.Add(job.StagedFiles(work.FilesOf(results))...)
	if err != nil {
		return err
	}
	for i, task := range tasks {
		var output compactOutput
		if err := json.Unmarshal(results[i].(*compactResult).Output, &output); err != nil {
			return err
		}
		task.outputs = append(task.outputs, output.Files...)
		task.changelog = output.Changelog
		task.counts.add(output.Counts)
	}
	return nil
}

// progressTo returns a function that reports further steps toward a total. It is safe for concurrent use.
func (c *compaction) progressTo(total int64) func(steps int64) {
	var mu sync.Mutex
	var done int64
	return func(steps int64) {
		mu.Lock()
		defer mu.Unlock()
		done += steps
		if c.Progress != nil {
			c.Progress("compacting", int(min(done, total)), int(total))
		}
	}
}

// holding returns the tasks whose outputs are right for a snapshot.
func (c *compaction) holding(ctx context.Context, s *Snapshot) (tasks []*compactTask, _ error) {
	if len(c.tasks) == 0 || !c.schema.Equals(s.schema) {
		return nil, nil
	}
	// Paimon's reassign_row_id keeps a file's identity, and changes its row ids.
	firstIDs := make(map[identity]int64, len(s.entries.items))
	for _, e := range s.entries.items {
		firstIDs[identify(e)] = dataFile{Entry: e}.first()
	}
	changed := func(e *meta.Entry) bool {
		first, isLive := firstIDs[identify(e)]
		return !isLive || first != dataFile{Entry: e}.first()
	}
	for _, task := range c.tasks {
		if s.schema.Kind() == schema.Append {
			s.followLevels(task.inputs)
		}
		if slices.ContainsFunc(task.inputs, changed) {
			continue
		}
		holds, err := task.holds(ctx, s)
		if err != nil {
			return nil, err
		}
		if holds {
			tasks = append(tasks, task)
		}
	}
	return tasks, nil
}

func (c *compaction) holds(ctx context.Context, older, newer *Snapshot) (bool, error) {
	if err := older.checkSameTable(ctx); err != nil {
		return false, err
	}
	// A new file with deleted rows may be a copy that was made before they were deleted.
	isLate := func(g *group) bool { return older.byID[g.id] == nil && g.index != nil }
	if c.Purge && slices.ContainsFunc(newer.groups, isLate) {
		return false, nil
	}
	tasks, err := c.holding(ctx, newer)
	return len(tasks) == len(c.tasks), err
}

func (c *compaction) draft(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
	if err := head.checkCompactable(); err != nil {
		return table.Draft{}, err
	}
	d := head.newCompactDraft()
	if err := d.checkNoCompactingJob(ctx); err != nil {
		return table.Draft{}, err
	}
	for _, task := range c.tasks {
		if err := d.addTask(ctx, task); err != nil {
			return table.Draft{}, err
		}
	}
	if c.Purge {
		d.eraseBounds()
	}
	if err := d.rewriteVectors(ctx); err != nil {
		return table.Draft{}, err
	}
	if err := d.carryCommitIDs(ctx, ""); err != nil {
		return table.Draft{}, err
	}
	return d.finish(ctx, written)
}
