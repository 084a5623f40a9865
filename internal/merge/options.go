package merge

import (
	"cmp"
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// WriteMode says how updates are written.
type WriteMode uint8

// The write modes.
const (
	AutoMode    WriteMode = iota
	RowMode               // move updated rows to new fragments
	ColumnsMode           // replace the changed columns of their fragments
)

// IndexUpkeep says what happens to the indexes after a merge.
type IndexUpkeep uint8

// The choices of IndexUpkeep.
const (
	LeaveIndexes IndexUpkeep = iota
	FoldIndexes
	AppendToIndexes
)

// Options are the settings of a run. The zero value works.
type Options struct {
	AllowEmptySource bool
	MaxDeleted       DeleteLimit
	DryRun           bool
	WriteMode        WriteMode
	UseIndex         table.IndexUse
	OptimizeIndexes  IndexUpkeep
	CommitID         string
	Workers          int
	Retries          int // as in commit.Operation
	MaxRowsPerFile   int
	Memory           int64
	TempDir          string
	// Rejects, if set, is the list through which the source is opened.
	Rejects RejectList
	// Return takes the rows of the request's RETURNING, after the commit.
	Return func(rows array.RecordReader) error
	// CheckReturn, if set, may refuse their schema before any work.
	CheckReturn func(schema *arrow.Schema) error
	// Progress is called as the tasks of a round finish, never concurrently.
	Progress func(label string, done, total int)

	// These three are for a backfill. Fragments, if not nil, are the only ones in which
	// keys are looked for. PreferColumns has AutoMode move rows only where it must.
	// ChecksRows says that the clauses test whether a row id still names the right row, so
	// that it is no conflict if another writer moves the rows.
	Fragments                 []uint64
	PreferColumns, ChecksRows bool

	// These two are for a followed source. Ledgers are committed with the rows, and even if no row
	// changes. Admit may refuse a version as the base of that commit, and is asked for every try.
	Ledgers table.Ledgers
	Admit   func(ctx context.Context, base table.Snapshot) error

	// Distributed says that each task runs in a process that has Memory to itself.
	Distributed bool
	// Repeatable says that any of those processes can read any split again, and gets the same rows.
	Repeatable bool
	// Upkeep, if set, is the cluster that optimizes the indexes.
	Upkeep *work.Remote
	// The rest override what the engine would choose. The engine closes Exchange.
	Exchange   exchange.Exchange
	Runner     work.Runner
	Partitions int
	BatchRows  int
	// RegroupAbove is the number of reads that a round on a cluster may make without regrouping.
	RegroupAbove int
	// AlwaysDefer reads the source twice wherever that is possible, whatever it costs.
	AlwaysDefer bool

	// storeLimits is the share of Memory and Workers that goes to object stores.
	storeLimits store.Limits
}

const defaultBatchRows = 32 << 10

// remoteWorkers keeps requests in flight where tasks mostly wait for them.
const remoteWorkers = 8

// workerBytes is the least memory with which another worker is worth starting.
const workerBytes = 64 << 20

func (o Options) withDefaults(traits table.Traits) Options {
	if o.Memory == 0 {
		o.Memory = size.DefaultMemory()
	}
	o.storeLimits = store.LimitsFor(o.Memory, cmp.Or(o.Workers, runtime.GOMAXPROCS(0)))
	if traits.Remote {
		o.Memory -= o.storeLimits.Bytes()
		o.Workers = cmp.Or(o.Workers, max(runtime.GOMAXPROCS(0), remoteWorkers))
	}
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	if !o.Distributed {
		o.Workers = int(max(1, min(int64(o.Workers), o.Memory/workerBytes)))
	}
	if o.Exchange == nil {
		o.Exchange = exchange.NewLocal(o.Memory/4, o.TempDir)
	}
	o.MaxRowsPerFile = cmp.Or(o.MaxRowsPerFile, table.DefaultFragmentRows)
	o.BatchRows = cmp.Or(o.BatchRows, defaultBatchRows)
	o.RegroupAbove = cmp.Or(o.RegroupAbove, defaultRegroupAbove)
	if o.Runner == nil {
		o.Runner = work.Goroutines(o.Workers)
	}
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	return o
}

// The shares of Options.Memory, beside the exchange's quarter. What is left covers
// decoding and garbage.

func (o *Options) keyTableBytes() int64 { return o.Memory / 6 }
func (o *Options) taskBytes() int64     { return min(o.Memory/4/int64(o.tasksPerProcess()), 1<<30) }

// tasksPerProcess is the number of tasks that share Memory.
func (o *Options) tasksPerProcess() int {
	if o.Distributed {
		return 1
	}
	return o.Workers
}

// writerLimits shares the workers and a part of the memory among writers.
func (o *Options) writerLimits(writers int) table.Limits {
	writers = max(1, min(writers, o.tasksPerProcess()))
	return table.Limits{Workers: (o.tasksPerProcess() + writers - 1) / writers, Bytes: min(o.Memory/8/int64(writers), task.AmpleWriterBytes)}
}
