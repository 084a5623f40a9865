// Package merge executes merges. It knows no table format and no file format.
//
// The coordinator (merge.go) runs the stages below one after another. A stage is
// a list of tasks, which a Runner runs. Tasks and their results are small, plain
// data; rows travel between them through an exchange.
//
//	stage    read a source split into blocks, and encode their keys
//	borrow   give the winner among duplicate keys the fields that it lacks (several steps: borrow.go)
//	scatter  cut the source's keys into partitions, if one table cannot hold them
//	sift     settle duplicate source keys
//	prune    ask the table's statistics which fragments have none of the source's keys
//	lookup   ask an index which rows may have the source's keys
//	scan     read the keys of a zone of the table, or of its candidates; probe them, or partition them
//	join     match one partition of both sides' keys, and settle its duplicates
//	collect  bring together the matches that the partitions have for a zone
//	route    copy source columns to the pairs that need them, if blocks are not resident
//	decide   choose a clause for each row of a zone
//	admit    choose a clause for each source row that matched nothing, and list the rows to write
//	write    stage a new fragment, a fragment's new columns, or its deletions
//
// A task may run twice. It writes only under fresh names, and only the results
// that the runner returns are used.
package merge

import (
	"context"
	"sync"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Job is what the tasks of one merge share within a process.
type Job struct {
	Plan     *plan.Plan
	Snapshot table.Snapshot
	// Older is the snapshot that Snapshot is compared with, after a lost race.
	Older    table.Snapshot
	Feed     feed.Feed
	Exchange exchange.Exchange
	Layout
	// DryRun has tasks compute all they would write, and write none of it.
	DryRun bool

	widening widening
	// partitionKeys holds, for each partition, its source keys in source order. Only
	// the coordinator knows them.
	partitionKeys [][]exchange.Ref
	*jobCache
}

// NewJob returns an empty job.
func NewJob() *Job { return &Job{jobCache: &jobCache{}} }

// jobCache holds what the first task that wants it makes from the exchange.
type jobCache struct {
	sourceKeys once[*keys.Table]
	resident   once[*payload]
}

// Layout says how the source was staged and what a task may use.
type Layout struct {
	// OfScope says that the job is the one that finds the rows of a scope.
	OfScope bool
	// Revision counts the changes, so that a copy can be told to be out of date.
	Revision int
	Seed     uint64
	// Presence has an entry for each of the plan's gaps, once the source is read.
	Presence []plan.Presence
	Blocks   []Block
	// Groups holds the first block of each run of blocks that one task can hold
	// in memory, and last the number of blocks.
	Groups []int
	// Resident says that any task can gather from any block at no cost.
	Resident   bool
	Partitions int
	// Workers is how many cores a task may use when it runs alone.
	Workers int
	// TaskBytes is the memory that one task may fill.
	TaskBytes int64
	TempDir   string
	// BatchRows bounds the rows that are evaluated together.
	BatchRows int
}

// Block is a batch of staged source rows. A source position is a column.Pick of
// a block and a row in it.
type Block struct {
	Split    int
	FirstRow int64 // within the split
	Rows     int
	Group    int
	// RowBytes is the mean size of a row, and KeyBytes the size of all keys and
	// ranks that are byte strings.
	RowBytes, KeyBytes int64
	// Keys holds hashes, keys and ranks. The others hold the plan's columns of
	// those names.
	Keys, Tested, Carried exchange.Ref
}

// Task is one piece of a stage.
type Task interface {
	// Run returns what it has staged even with an error.
	Run(ctx context.Context, job *Job) (Result, error)
}

// TaskKinds returns a task of each type.
func TaskKinds() []Task {
	return []Task{
		&ReadTask{}, &PartitionTask{}, &DedupTask{}, &PruneTask{}, &LookupTask{}, &ScanTask{}, &JoinTask{}, &CollectTask{}, &RouteTask{},
		&DecideTask{}, &DecideSourceTask{}, &RowsTask{}, &ColumnsTask{}, &DeleteTask{}, &RecheckTask{},
		&PresenceTask{}, &FallbacksTask{}, &CollectFillsTask{}, &FillTask{},
	}
}

// Result is what a task hands back. Each kind of task fills a few fields.
type Result struct {
	Blocks, ScopeBlocks []Block
	Presence            []plan.Presence
	Fills               []PairList
	Replaced            []Replacement
	// SourceKeys has an entry for each partition.
	SourceKeys []exchange.Ref
	// TableKeys has such a list for each round of a scan task.
	TableKeys [][]exchange.Ref
	// Partial says that Matches has only some of the matches.
	Partial bool
	// Candidates has a serialised bitmap of offsets for each fragment.
	Candidates map[uint64]exchange.Ref
	// Pruned lists fragments that hold none of the keys.
	Pruned []uint64
	// Routed replaces, in order, the pieces that a route task was given.
	Routed []exchange.Ref
	// Matches, Updates and Deletes are lists of pairs in a zone.
	Matches, Updates, Deletes []PairList
	// Rows are lists of source rows to write, each from one block.
	Rows []PairList
	// Updated and Masked are the spans in which rows are updated, and deleted.
	Updated, Deleted []Span
	// Excluded holds the source rows that must not be inserted.
	Excluded []Segment
	// Duplicate is the first source key that occurs twice where none may.
	Duplicate *DuplicateKey
	Counts    Counts
	Staged    []table.Staged
}

// Counts are the rows that a merge met, by outcome.
type Counts struct {
	Matched, Updated, Deleted, Inserted, Unchanged, Duplicates int64
}

func (c *Counts) add(d Counts) {
	c.Matched += d.Matched
	c.Updated += d.Updated
	c.Deleted += d.Deleted
	c.Inserted += d.Inserted
	c.Unchanged += d.Unchanged
	c.Duplicates += d.Duplicates
}

// once holds a value that is computed on first use.
type once[T any] struct {
	mu    sync.Mutex
	done  bool
	value T
}

func (o *once[T]) get(compute func() (T, error)) (value T, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.done {
		o.value, err = compute()
		if err != nil {
			return value, err
		}
		o.done = true
	}
	return o.value, nil
}

func (o *once[T]) forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.done, o.value = false, *new(T)
}
