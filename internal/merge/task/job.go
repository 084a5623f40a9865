package task

import (
	"sync"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/prefetch"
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
	// Screen is Feed, if the source is read with --rejects, and otherwise nil.
	Screen *plan.Screen
	// Blobs is set before Bind.
	Blobs *blob.Access
	// DryRun has tasks compute all they would write, and write none of it.
	DryRun bool

	// Widening is set by Bind.
	Widening Widening
	// PartitionKeys holds, for each partition, its source keys in source order. Only
	// the coordinator knows them.
	PartitionKeys [][]exchange.Ref
	// trial is set in the job of a Trial.
	trial *Trial
	// prefetcher, if set, knows the reads of the running tasks.
	prefetcher *prefetch.Prefetcher
	// isAlone says that no prefetcher was started for the whole round.
	isAlone bool
	// idle gives up the worker of the running task, as in pool.RunIdling.
	idle func()
	*jobCache
}

// NewJob returns an empty job.
func NewJob() *Job { return &Job{jobCache: &jobCache{}} }

// jobCache holds what is built from the exchange, by the first task that needs it.
type jobCache struct {
	sourceKeys once[*keys.Table]
	resident   once[*payload]
	// rejected has the source rows that deciding has rejected.
	rejected rowSet
}

// ForgetKeys frees the hash table of the source's keys.
func (j *Job) ForgetKeys() { j.sourceKeys.forget() }

// TakeKeys takes over that table from the same job's last round in this process, if the next
// task is of the match step. Any other may need its memory.
func (j *Job) TakeKeys(last *Job, next Task) {
	switch next.(type) {
	case *DedupTask, *PruneTask, *LookupTask, *ScanTask:
	default:
		return
	}
	if last.Seed == j.Seed && last.Revision == j.Revision && last.OfScope == j.OfScope {
		j.sourceKeys.done = last.sourceKeys.done
		j.sourceKeys.value = last.sourceKeys.value
	}
}

// ForgetBlocks frees the loaded blocks. It must follow any change of Blocks.
func (j *Job) ForgetBlocks() { j.resident.forget() }

// Layout says how the source is stored in the exchange, and what a task may use.
type Layout struct {
	// OfScope says that the job is the one that finds the rows of a scope.
	OfScope bool
	// Revision counts the changes, so that a copy can be told to be out of date.
	Revision int
	Seed     uint64
	// Presence has an entry for each of the plan's gaps, once the source is read.
	Presence []plan.Presence
	Deferral Deferral
	Blocks   []Block
	// Groups holds the first block of each run of blocks that one task can hold
	// in memory, and last the number of blocks.
	Groups []int
	// Resident says that all blocks are in this process's memory, so that any task can
	// read any source row directly.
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

// Block is a batch of source rows in the exchange. A source position is a
// column.Pick of a block and a row in it.
type Block struct {
	Split    int
	FirstRow int64 // within the split
	Rows     int
	Group    int
	// RowBytes is the mean size of a row, and KeyBytes the size of all keys and
	// ranks that are byte strings.
	RowBytes, KeyBytes int64
	// Keys holds hashes, keys and ranks. Tested holds the columns that conditions
	// read (Plan.Tested), and Carried the rest (Plan.Carried).
	Keys, Tested, Carried exchange.Ref
	// Deferred holds the columns of Plan.Deferred, or is zero if they wait in the source.
	Deferred exchange.Ref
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

// KeyTableBytes estimates the memory that the block's keys take in a hash table.
func (b *Block) KeyTableBytes() int64 { return int64(b.Rows)*keys.BytesPerKey + b.KeyBytes }

// Bytes is the size of the block's stored columns.
func (b *Block) Bytes() int64 { return int64(b.Rows) * b.RowBytes }

// SumBlocks adds up a measure of the blocks.
func (l *Layout) SumBlocks(measure func(*Block) int64) (sum int64) {
	for i := range l.Blocks {
		sum += measure(&l.Blocks[i])
	}
	return sum
}

// SourceRows is the number of rows in all blocks.
func (l *Layout) SourceRows() int64 {
	return l.SumBlocks(func(b *Block) int64 { return int64(b.Rows) })
}
