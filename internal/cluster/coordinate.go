package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/zeebo/xxh3"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Formats opens tables for a package that knows none.
type Formats struct {
	Target func(ctx context.Context, location string) (table.Located, error)
	Source files.TableHook
}

// defaultTaskMemory is the memory of one task where the order names none.
const defaultTaskMemory = 2 << 30

// Coordinate carries out an order, with this process as the coordinator.
func Coordinate(ctx context.Context, submission *Submission, relay *Relay, formats Formats) (report Report, err error) {
	defer fault.Recover(&err)
	target, err := formats.Target(ctx, submission.Table)
	if err != nil {
		return report, err
	}
	folder, err := Folder(ctx, submission.Table, submission.ID)
	if err != nil {
		return report, err
	}
	defer Remove(ctx, submission.Table, submission.ID)
	options, reading := submission.Options, submission.Reading
	options.Workers, options.Memory = cmp.Or(options.Workers, relay.cpus), cmp.Or(options.Memory, defaultTaskMemory)
	r := &dispatcher{submission: submission, relay: relay, folder: folder, workers: options.Workers, memory: options.Memory}
	options.Runner, options.Exchange, options.Distributed, reading.Table = r, exchange.NewShared(folder), true, formats.Source
	open := func(ctx context.Context, hint feed.Hint) (_ feed.Feed, err error) {
		r.source, err = files.Open(ctx, submission.Sources, reading, hint)
		return r.source, err
	}
	request := submission.Request.Unpack()
	q, err := project.Parse(submission.Projection, request.Now)
	if err != nil {
		return report, err
	}
	openProjected := func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		source, err := q.Opener(open)(ctx, hint)
		return unread{source, ctx}, err
	}
	report.Outcome, err = merge.Merge(ctx, target, openProjected, request, options)
	report.BytesRead, report.BytesWritten = r.read, r.written
	return report, err
}

// unread is a source that this process has not read. A text file knows the line
// of a row only once it has been read that far, and so does a filtered source.
type unread struct {
	feed.Feed
	ctx context.Context
}

func (u unread) Locate(split int, row int64) string {
	seen := int64(0)
	for batch, err := range u.Read(u.ctx, split, nil) {
		if err != nil {
			break
		}
		seen += batch.NumRows()
		if seen > row {
			break
		}
	}
	return u.Feed.Locate(split, row)
}

// description is what the tasks of a stage have in common. It is stored in the
// folder, so that a worker that cannot see the table's storage fails at once.
type description struct {
	Request        portableRequest
	Reading        files.Options
	Projection     feed.Projection
	SourceSchema   []byte // before Shape
	SourceGaps     []feed.Gap
	Version, Older uint64
	Columns        uint64 // see digest
	Layout         task.Layout
	DryRun         bool
}

// bundle is the tasks that one process runs.
type bundle struct {
	Table, ID, Description, ResultFile string
	Memory                             int64
	Tasks                              []task.Task
	Splits                             map[int]files.SplitDescriptor
	Caller                             fault.Caller
}

// output is what a process returns for a bundle.
type output struct {
	Results       []task.Result
	Failure       *Failure
	Read, Written int64
}

// dispatcher implements merge.Runner.
type dispatcher struct {
	submission *Submission
	relay      *Relay
	folder     store.Store
	source     feed.Feed
	workers    int
	memory     int64

	description   string
	read, written int64
}

// bundleTasks is the most tasks in one bundle, all of which a death repeats.
const bundleTasks = 16

// Run deals the tasks into as few bundles as keep the workers busy. A process
// pays once for its start, the manifest and any table of the source's keys.
func (r *dispatcher) Run(ctx context.Context, job *task.Job, tasks []task.Task, finished func()) ([]task.Result, error) {
	results := make([]task.Result, len(tasks))
	if err := r.describe(ctx, job); err != nil {
		return results, err
	}
	bundles := max(min(len(tasks), r.workers), (len(tasks)+bundleTasks-1)/bundleTasks)
	var mu sync.Mutex
	return results, pool.Run(ctx, r.workers, bundles, func(ctx context.Context, _, first int) error {
		out, err := r.runBundle(ctx, tasks, first, bundles)
		mu.Lock()
		defer mu.Unlock()
		r.read, r.written = r.read+out.Read, r.written+out.Written
		for i, result := range out.Results {
			results[first+i*bundles] = result
			finished()
		}
		return cmp.Or(err, out.Failure.Err())
	})
}

// runBundle runs every step-th task from first on.
func (r *dispatcher) runBundle(ctx context.Context, tasks []task.Task, first, step int) (out output, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	b := bundle{Table: r.submission.Table, ID: r.submission.ID, Description: r.description, ResultFile: "receipt-" + NewID(), Memory: r.memory, Splits: map[int]files.SplitDescriptor{}, Caller: r.submission.Caller}
	for i := first; i < len(tasks); i += step {
		b.Tasks = append(b.Tasks, tasks[i])
		if read, ok := tasks[i].(*task.ReadTask); ok {
			b.Splits[read.Split] = files.DescribeSplit(r.source, read.Split)
		}
	}
	data, err := Encode(b)
	if err != nil {
		return out, err
	}
	data, err = r.relay.run(ctx, data)
	if err != nil {
		return b.savedResults(ctx, r.folder), err
	}
	err = Decode(data, &out)
	return out, err
}

// digest stands for a snapshot's columns. In some formats those can change while
// its version does not.
func digest(s table.Snapshot) uint64 {
	var text []byte
	for _, f := range s.Schema().Fields() {
		text = fmt.Appendf(text, "%q %v %t\n", f.Name, f.Type, f.Nullable)
	}
	return xxh3.Hash(text)
}

// describe stores the job, unless it is as it was for the last stage.
func (r *dispatcher) describe(ctx context.Context, job *task.Job) error {
	b := description{Request: r.submission.Request, Reading: r.submission.Reading, Projection: r.submission.Projection, Version: job.Snapshot.Version(), Layout: job.Layout, DryRun: job.DryRun}
	if job.Older != nil {
		b.Older = job.Older.Version()
	}
	b.Columns = digest(job.Snapshot)
	name := fmt.Sprintf("briefing-%d-%d-%x-%d-%t", b.Version, b.Older, b.Columns, b.Layout.Revision, b.Layout.OfScope)
	if name == r.description {
		return nil
	}
	var schema bytes.Buffer
	if err := ipc.NewWriter(&schema, ipc.WithSchema(r.source.Schema())).Close(); err != nil {
		return err
	}
	b.SourceSchema = schema.Bytes()
	b.SourceGaps = r.source.Gaps()
	data, err := Encode(b)
	if err != nil {
		return err
	}
	r.description = name
	return r.folder.Replace(ctx, name, data)
}
