// Package cluster runs the tasks of an operation in other processes. It knows no kind of
// operation, and no scheduler: a relay, which speaks the protocol of relay.go, takes the
// tasks to wherever the graft binary can be run.
//
// A client submits an Operation (submit.go). A coordinator carries it out (coordinate.go), and
// hands its tasks to workers in bundles (dispatch.go). A worker lasts for the operation
// (worker.go), and rebuilds the job of each bundle from its Description (process.go).
//
// Rows never pass through the coordinator or the relay. Tasks exchange them in a folder
// under the table, ExchangeDir/<id>, which the coordinator removes.
package cluster

import (
	"cmp"
	"context"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/work"
)

// Job is a job as its coordinator holds it.
type Job interface {
	// Revision changes whenever the Description does, and differs between kinds of job.
	Revision() string
	Describe() (Description, error)
}

// Encloser is a Job that sends something with each bundle, which only its tasks need.
type Encloser interface {
	// Enclose returns Process.Enclosure, of a registered type. It is called from several goroutines.
	Enclose(tasks []work.Task) (any, error)
}

// dispatcher runs the tasks of one operation on a cluster.
type dispatcher struct {
	relay      *Relay
	submission *Submission
	folder     store.Store
	// workers run at once, each with so much memory.
	workers int
	memory  int64

	mu      sync.Mutex
	traffic Traffic
	// revision is that of the last job, and jobFile has its Description.
	revision, jobFile string
}

// bundle is the tasks that a worker is given at once.
type bundle struct {
	Table Target
	ID    string
	// JobFile and ResultFile are in the folder.
	JobFile, ResultFile string
	Memory              int64
	Tasks               []work.Task
	Enclosure           any
	Caller              fault.Caller
}

// output is what a worker returns for a bundle.
type output struct {
	Results []work.Result
	Failure *Failure
	Traffic Traffic
}

// bundleTasks is the most tasks in one bundle, all of which run again if it dies.
const bundleTasks = 32

// Run implements work.Runner, for a job that is also a Job. It makes as few bundles as keep
// the workers busy, since each costs a trip through the scheduler and an object in the exchange.
func (d *dispatcher) Run(ctx context.Context, job work.Job, tasks []work.Task, finished func()) ([]work.Result, error) {
	results := make([]work.Result, len(tasks))
	jobFile, err := d.describe(ctx, job.(Job))
	if err != nil {
		return results, err
	}
	turns := (len(tasks) + bundleTasks*d.workers - 1) / (bundleTasks * d.workers) // of each worker
	bundles := min(len(tasks), turns*d.workers)
	spread := min(bundles, d.workers) >= slots(d.relay.nodes)
	return results, pool.Run(ctx, d.workers, bundles, func(ctx context.Context, _, first int) error {
		var own []work.Task
		for i := first; i < len(tasks); i += bundles {
			own = append(own, tasks[i])
		}
		out, err := d.runBundle(ctx, job, jobFile, own, spread)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.traffic.add(out.Traffic)
		for i, result := range out.Results {
			results[first+i*bundles] = result
			finished()
		}
		return cmp.Or(err, out.Failure.Err())
	})
}

func (d *dispatcher) tasksTraffic() Traffic {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.traffic
}

// describe stores the job's Description, unless it is as it was for the last round, and returns
// its file. It goes through the folder, so that a worker that cannot see the table fails at once.
// No name is used twice, since workers keep what they have read.
func (d *dispatcher) describe(ctx context.Context, job Job) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	revision := job.Revision()
	if d.jobFile != "" && revision == d.revision {
		return d.jobFile, nil
	}
	description, err := job.Describe()
	if err != nil {
		return "", err
	}
	data, err := Encode(&description) // as an interface, with the name of its type
	if err != nil {
		return "", err
	}
	name := "job-" + NewID()
	if err := d.folder.Replace(ctx, name, data); err != nil {
		return "", err
	}
	d.revision = revision
	d.jobFile = name
	return name, nil
}

func (d *dispatcher) runBundle(ctx context.Context, job work.Job, jobFile string, tasks []work.Task, spread bool) (out output, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	s := d.submission
	b := bundle{Table: s.Table, ID: s.ID, JobFile: jobFile, ResultFile: "results-" + NewID(), Memory: d.memory, Tasks: tasks, Caller: s.Caller}
	if encloser, ok := job.(Encloser); ok {
		b.Enclosure, err = encloser.Enclose(tasks)
		if err != nil {
			return out, err
		}
	}
	data, err := Encode(b)
	if err != nil {
		return out, err
	}
	data, err = d.relay.run(ctx, instruction{Spec: data, Memory: d.memory, Spread: spread})
	if err != nil {
		return b.savedResults(ctx, d.folder), err
	}
	err = Decode(data, &out)
	return out, err
}
