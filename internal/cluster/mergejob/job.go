package mergejob

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

func init() {
	cluster.Register(&Submission{}, Report{}, &description{}, &enclosure{}, &sourceTask{})
	cluster.Register(task.Messages()...)
}

// runner implements work.Runner for the jobs of one merge.
type runner struct {
	work.Runner
	submission *Submission
	// source is the feed of the files, before the projection, or else that of the tree.
	source feed.Feed
}

// sourceTask is a task that reads the source, with how to open its splits.
type sourceTask struct {
	Task        task.Task
	Descriptors map[int]files.SplitDescriptor
}

// bare returns a task without what has travelled with it.
func bare(t work.Task) task.Task {
	if with, ok := t.(*sourceTask); ok {
		return with.Task
	}
	return t.(task.Task)
}

func (r *runner) Run(ctx context.Context, job work.Job, tasks []work.Task, finished func()) ([]work.Result, error) {
	if r.submission.Tree != nil {
		r.source = job.(*task.Job).Feed
		if _, reads := tasks[0].(*task.ReadTask); reads {
			return readHere(ctx, job.(*task.Job), tasks, finished)
		}
	}
	tasks = slices.Clone(tasks)
	for i, t := range tasks {
		if reader, ok := t.(task.SourceReader); ok {
			descriptors := map[int]files.SplitDescriptor{}
			for _, split := range reader.Splits(job.(*task.Job)) {
				descriptors[split] = files.DescribeSplit(r.source, split)
			}
			tasks[i] = &sourceTask{t.(task.Task), descriptors}
		}
	}
	return r.Runner.Run(ctx, described{job, r.describe(job.(*task.Job)), newEncloser(job.(*task.Job))}, tasks, finished)
}

// described is a job that can go to a cluster.
type described struct {
	work.Job
	*description
	encloser
}

// description is a task.Job as plain data. It is both a cluster.Job and its Description.
type description struct {
	Request       portableRequest
	Reading       files.Options
	Projection    feed.Projection
	SourceColumns portable.Columns // before Projection
	// Layout has its blocks as an Outline, once it is described.
	Layout  task.Layout
	Outline []byte
	Blobs   blob.Settings
	DryRun  bool

	source feed.Feed
}

// describe leaves the source's fields to Describe, which most rounds do not need.
func (r *runner) describe(job *task.Job) *description {
	return &description{
		Request: r.submission.Request, Reading: r.submission.Reading, Projection: r.submission.Projection, source: r.source,
		Layout: job.Layout, Blobs: job.Blobs.Settings, DryRun: job.DryRun,
	}
}

// Revision has the seed because each reading of the source draws another.
func (d *description) Revision() string {
	return fmt.Sprintf("merge %x %d %t", d.Layout.Seed, d.Layout.Revision, d.Layout.OfScope)
}

func (d *description) Describe() (_ cluster.Description, err error) {
	d.Outline, err = outlineOf(d.Layout.Blocks)
	if err != nil {
		return nil, err
	}
	d.Layout.Blocks = nil
	d.SourceColumns, err = portable.ColumnsOf(d.source)
	return d, err
}

func (d *description) Rebuild(ctx context.Context, p cluster.Process) (cluster.Rebuilt, error) {
	enclosed := p.Enclosure.(*enclosure)
	planned, newer, err := enclosed.snapshots(ctx, p.Table)
	if err != nil {
		return nil, err
	}
	blocks, err := enclosed.blocks(d.Outline)
	if err != nil {
		return nil, err
	}
	request := d.Request.Unpack()
	job := task.NewJob()
	job.Layout = d.Layout
	job.Blocks = blocks
	job.Blobs = blob.NewAccess(d.Blobs)
	job.DryRun = d.DryRun
	job.Exchange = p.Exchange
	if last, ok := p.Previous.(rebuilt); ok {
		job.TakeKeys(last.Job, bare(p.Tasks[0]))
	}
	job.Feed, err = d.openSource(ctx, p, request.Now)
	if err != nil {
		return nil, err
	}
	err = job.Bind(request, planned, newer)
	if err != nil {
		_ = job.Feed.Close()
	}
	return rebuilt{job}, err
}

// openSource opens only the splits that the tasks of a process read.
func (d *description) openSource(ctx context.Context, p cluster.Process, now time.Time) (feed.Feed, error) {
	splits := map[int]files.SplitDescriptor{}
	for _, t := range p.Tasks {
		if t, ok := t.(*sourceTask); ok {
			maps.Copy(splits, t.Descriptors)
		}
	}
	q, err := project.Parse(d.Projection, now)
	if err != nil {
		return nil, err
	}
	source, err := portable.OpenSplits(ctx, p, d.Reading, d.SourceColumns, splits)
	if err != nil {
		return nil, err
	}
	return q.Over(source)
}

// rebuilt implements cluster.Rebuilt.
type rebuilt struct{ *task.Job }

func (j rebuilt) Run(ctx context.Context, t work.Task, idle func()) (work.Result, error) {
	return j.Job.Run(ctx, bare(t), idle)
}

func (j rebuilt) StagedFiles(staged []table.Staged) []string { return j.Snapshot.StagedFiles(staged) }

func (j rebuilt) Close() error { return j.Feed.Close() }
