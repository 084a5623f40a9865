package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A plan follows from a snapshot and the options alone. So a worker of a cluster makes the same
// plan as its coordinator, and is only told which of its tasks to write.

func init() {
	cluster.Register(compactOperation{}, CompactOutcome{}, compactDescription{}, compactTaskID{}, &compactResult{})
}

// compactOperation is Compact as a cluster.Operation.
type compactOperation struct{ Options CompactOptions }

func (o compactOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	return c.Table.(*Table).Compact(ctx, o.Options, c.Resources())
}

// compactTaskID is a work.Task. It is a digest of the inputs, and so names the same task in every process.
type compactTaskID [sha256.Size]byte

func (t *compactTask) id() compactTaskID {
	digest := sha256.New()
	for _, e := range t.inputs {
		_, _ = fmt.Fprintf(digest, "%q %d %q\n", e.Partition, e.Bucket, e.File.Name)
	}
	return compactTaskID(digest.Sum(nil))
}

// compactResult is the work.Result of a task.
type compactResult struct {
	// Output is a compactOutput as JSON. Gob would turn an entry's pointers to zero into nil.
	Output []byte
	// Paths are the files that the task has begun.
	Paths []work.Staged
}

func (r *compactResult) Files() []work.Staged { return r.Paths }

// compactJob writes the tasks of one plan.
type compactJob struct {
	compactDescription
	tasks   map[compactTaskID]*compactTask
	advance func(rows int64)
}

var (
	_ cluster.Job     = (*compactJob)(nil)
	_ cluster.Rebuilt = (*compactJob)(nil)
)

// compactDescription is what a plan is made from. It has the schema, since another writer can
// change that without a version.
type compactDescription struct {
	Head    table.Head
	Schema  []byte
	Options CompactOptions
	Limits  table.Limits
	// Plan tells the plans of a job apart.
	Plan string
}

func newCompactJob(d compactDescription, tasks []*compactTask) *compactJob {
	j := &compactJob{compactDescription: d, tasks: map[compactTaskID]*compactTask{}, advance: func(int64) {}}
	for _, task := range tasks {
		j.tasks[task.id()] = task
	}
	return j
}

func (j *compactJob) Run(ctx context.Context, id work.Task, _ func()) (_ work.Result, err error) {
	task := j.tasks[id.(compactTaskID)]
	if task == nil {
		return nil, fault.Conflict("a worker of the cluster sees other files in version %d than its coordinator; check that all nodes share the table, and run it again", j.Head.Version)
	}
	var written table.Pending
	result := &compactResult{}
	result.Output, err = writeTask(ctx, task, compactWork{limits: j.Limits, written: &written, advance: j.advance})
	for _, path := range written.Take(nil) {
		result.Paths = append(result.Paths, work.Staged(path))
	}
	return result, err
}

// writeTask recovers from a panic, so that its caller can still list the files.
func writeTask(ctx context.Context, task *compactTask, with compactWork) (_ []byte, err error) {
	defer fault.Recover(&err)
	output, err := task.write(ctx, with)
	if err != nil {
		return nil, err
	}
	return json.Marshal(output)
}

func (j *compactJob) StagedFiles(staged []table.Staged) (paths []string) {
	for _, path := range staged {
		paths = append(paths, string(path))
	}
	return paths
}

func (j *compactJob) Close() error { return nil }

func (j *compactJob) Revision() string { return j.Plan }

func (j *compactJob) Describe() (cluster.Description, error) {
	d := j.compactDescription
	whole, err := schema.Parse(d.Schema)
	if err != nil {
		return nil, err
	}
	d.Schema, err = portableSchema(whole)
	return d, err
}

func (d compactDescription) Rebuild(ctx context.Context, p cluster.Process) (cluster.Rebuilt, error) {
	if last, ok := p.Previous.(*compactJob); ok && last.Plan == d.Plan {
		return last, nil
	}
	t := p.Table.(*Table)
	h, err := t.parseHead(d.Head)
	if err != nil {
		return nil, err
	}
	s, err := t.loadWith(ctx, h, func(context.Context) (*schema.Schema, error) { return schema.Parse(d.Schema) })
	if err != nil {
		return nil, err
	}
	plan, err := s.planCompaction(d.Options)
	if err != nil {
		return nil, err
	}
	return newCompactJob(d, plan.tasks), nil
}
