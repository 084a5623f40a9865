// Package task is the part of a merge that touches rows. Tasks and their results are
// small, plain data, so that they can run in another process; rows travel between them
// through an exchange. Package merge decides which tasks run, and in what order.
//
// The kinds of task, by step. Those in brackets run only when they are needed.
//
//	bind    none: each process calls Job.Bind
//	read    ReadTask           stores a split of the source as blocks, and encodes their keys
//	        [PresenceTask, FallbacksTask, CollectFillsTask, FillTask]
//	                           fill a winning duplicate's absent fields (see fallbacks.go)
//	        [PartitionTask]    cuts the source's keys by hash, if one table cannot hold them
//	match   DedupTask          finds the source's duplicate keys
//	        [PruneTask]        asks statistics which fragments have none of the source's keys
//	        [LookupTask]       asks an index which rows may have the source's keys
//	        ScanTask           reads the keys of a zone of the table, and probes or partitions them
//	        [JoinTask]         matches one partition of both sides, in place of DedupTask and probing
//	        [CollectTask]      brings together the matches that the partitions have for a zone
//	decide  DecideTask         chooses a clause for each table row of a zone
//	        DecideSourceTask   chooses a clause for each source row that matched nothing
//	        [RunnersUpTask]    with --rejects, lists the duplicates that follow a rejected winner
//	write   RowsTask           stages a new fragment
//	        ColumnsTask        stages new columns for some fragments
//	        DeleteTask         stages the deletions of some fragments
//	        [RewriteTask]      in its place, stages those fragments without the rows
//	        [FinishTask]       writes a bucket of a table that is sorted by its primary key
//	        [ReturnTask]       evaluates RETURNING for the rows that change
//	commit  [RecheckTask]      after a lost race, withdraws the decisions about rows that have changed
//	        [ReuseTask]        then finds the written rows that are surplus, and those that are missing
//
// If the source's blocks are not in memory, a RouteTask first copies the source columns
// that a fill, decide or write task needs to the pairs that it is given. On a cluster, a
// RegroupTask can precede any round whose tasks would each read from very many others.
//
// A task may run twice. It writes only under fresh names, and only the results that the
// runner returns are used.
package task

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Task is one unit of work in a step.
type Task interface {
	// Run returns what it has staged even with an error.
	Run(ctx context.Context, job *Job) (Result, error)
}

// Run implements work.Job. Each task gets a copy of the job, which holds its idle.
func (j *Job) Run(ctx context.Context, t work.Task, idle func()) (work.Result, error) {
	own := *j
	own.idle = idle
	if own.prefetcher == nil { // the task has a process of its own
		own.isAlone = true
		announcing := own
		own.prefetcher = announcing.startPrefetcher(ctx, []Task{t.(Task)}, 1)
		defer own.prefetcher.Stop()
	}
	reading, stop := own.readingAhead(ctx, own.inputsOf(t.(Task)))
	defer stop()
	return t.(Task).Run(ctx, reading)
}

// Messages returns a value of each type that passes between coordinator and tasks.
func Messages() []any {
	return []any{
		Result{}, &SourceError{}, &CardinalityError{}, &ReadError{},
		&ReadTask{}, &PartitionTask{}, &DedupTask{}, &PruneTask{}, &LookupTask{}, &ScanTask{}, &JoinTask{}, &CollectTask{}, &RouteTask{}, &RegroupTask{},
		&DecideTask{}, &DecideSourceTask{}, &RowsTask{}, &ColumnsTask{}, &DeleteTask{}, &RewriteTask{}, &FinishTask{}, &RecheckTask{}, &ReuseTask{},
		&PresenceTask{}, &FallbacksTask{}, &CollectFillsTask{}, &FillTask{}, &ReturnTask{},
	}
}

// Result is what a task hands back. Each kind of task fills a few fields.
type Result struct {
	// Read says that a ReadTask has read all of its split.
	Read                bool
	Blocks, ScopeBlocks []Block
	Presence            []plan.Presence
	Fills               []PairList
	Replaced            []Replacement
	// RunnersUp has some rows of each of some keys, the best first.
	RunnersUp [][]plan.Origin
	// SourceKeys has an entry for each partition.
	SourceKeys []exchange.Ref
	// TableKeys has an entry for each partition, each time that a ScanTask's memory was full.
	TableKeys [][]exchange.Ref
	// Partial says that Matches has only some of the matches.
	Partial bool
	// Candidates has a serialised bitmap of offsets for each fragment.
	Candidates map[uint64]exchange.Ref
	// Pruned lists fragments that hold none of the keys.
	Pruned []uint64
	// Routed replaces, in order, the segments that a RouteTask or a RegroupTask was given.
	Routed []exchange.Ref
	// These are lists of pairs in a zone, as in Decisions.
	Matches, Updates, Deletes, Skipped []PairList
	// Returned has the batches of RETURNING.
	Returned []exchange.Ref
	// Rows are lists of source rows to write, each from one block.
	Rows []PairList
	// Updated and Deleted are the spans in which rows are updated, and deleted.
	Updated, Deleted []ChangedSpan
	// Excluded holds the source rows that must not be inserted, because they have a
	// match or lost to a duplicate.
	Excluded []Segment
	// Duplicate is the first source key that occurs twice where none may.
	Duplicate *DuplicateKey
	Rechecked *Rechecked
	// Surplus has the positions of the rows that are no longer wanted, for each part.
	Surplus map[int]*roaring.Bitmap
	Counts  Counts
	Staged  []table.Staged
}

// Files implements work.Result.
func (r Result) Files() []table.Staged { return r.Staged }

// Counts are the rows that a merge met, by outcome.
type Counts struct {
	Matched, Updated, Deleted, Inserted, Unchanged, Duplicates int64
}

// Subtract takes d from c.
func (c *Counts) Subtract(d Counts) {
	c.Add(Counts{Matched: -d.Matched, Updated: -d.Updated, Deleted: -d.Deleted, Inserted: -d.Inserted, Unchanged: -d.Unchanged, Duplicates: -d.Duplicates})
}

// Add adds d to c.
func (c *Counts) Add(d Counts) {
	c.Matched += d.Matched
	c.Updated += d.Updated
	c.Deleted += d.Deleted
	c.Inserted += d.Inserted
	c.Unchanged += d.Unchanged
	c.Duplicates += d.Duplicates
}
