package loadjob

import (
	"context"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// runner sends the tasks of a load.Job to the cluster.
type runner struct {
	work.Runner
	source remoteSource
}

// writeTask brings along how to open its splits.
type writeTask struct {
	load.WriteTask
	Descriptors map[int]files.SplitDescriptor
}

func (r runner) Run(ctx context.Context, job work.Job, tasks []work.Task, finished func()) ([]work.Result, error) {
	tasks = slices.Clone(tasks)
	for i, t := range tasks {
		if t, ok := t.(load.WriteTask); ok {
			descriptors := map[int]files.SplitDescriptor{}
			for split := t.From; split < t.To; split++ {
				descriptors[split] = files.DescribeSplit(r.source.files, split)
			}
			tasks[i] = writeTask{t, descriptors}
		}
	}
	return r.Runner.Run(ctx, described{job.(*load.Job), r.source}, tasks, finished)
}

// described implements cluster.Job.
type described struct {
	*load.Job
	source remoteSource
}

// Revision is new for each round, of which a load has few.
func (described) Revision() string { return cluster.NewID() }

func (j described) Describe() (_ cluster.Description, err error) {
	o := j.source.opener
	d := &description{Settings: j.Settings, Version: cluster.VersionOf(j.Snapshot), Reading: o.sent.Reading, Projection: o.projection, Now: j.source.now}
	if o.format != "" && j.Snapshot.Version() == 0 {
		d.Blank, err = o.coordinator.Table.(table.Creatable).EncodeBlank(j.Snapshot)
		if err != nil {
			return nil, err
		}
	}
	d.Columns, err = portable.ColumnsOf(j.source.files)
	return d, err
}

// description is a load.Job as plain data.
type description struct {
	Settings load.Settings
	// Blank, if set, takes the place of Version.
	Version cluster.Version
	Blank   []byte

	Reading    files.Options
	Columns    portable.Columns // before Projection
	Projection feed.Projection
	Now        time.Time
}

func (d *description) Rebuild(ctx context.Context, p cluster.Process) (_ cluster.Rebuilt, err error) {
	j := &rebuilt{description: d, process: p}
	j.process.Previous = nil // or each job would keep all earlier ones in memory
	if d.Blank != nil {
		j.snapshot, err = p.Table.(table.Creatable).DecodeBlank(d.Blank)
	} else {
		j.snapshot, err = p.Snapshot(ctx, d.Version)
	}
	return j, err
}

// rebuilt implements cluster.Rebuilt. It holds the source of only one task at a time.
type rebuilt struct {
	*description
	process  cluster.Process
	snapshot table.Snapshot
}

func (j *rebuilt) Run(ctx context.Context, task work.Task, idle func()) (work.Result, error) {
	job := &load.Job{Settings: j.Settings, Snapshot: j.snapshot, Scratch: j.process.Exchange}
	write, ok := task.(writeTask)
	if !ok {
		return job.Run(ctx, task, idle)
	}
	query, err := project.Parse(j.Projection, j.Now)
	if err != nil {
		return nil, err
	}
	splits, err := portable.OpenSplits(ctx, j.process, j.Reading, j.Columns, write.Descriptors)
	if err != nil {
		return nil, err
	}
	source, err := query.Over(splits)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	if err := job.Bind(source); err != nil {
		return nil, err
	}
	return job.Run(ctx, write.WriteTask, idle)
}

func (j *rebuilt) StagedFiles(staged []table.Staged) []string { return j.snapshot.StagedFiles(staged) }

func (j *rebuilt) Close() error { return nil }
