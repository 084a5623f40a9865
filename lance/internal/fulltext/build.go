package fulltext

import (
	"context"
	"iter"
	"runtime"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Old is a segment whose documents join a new one, under the ids that Remap gives them.
type Old struct {
	*Segment
	Remap indexfile.Remap
}

// Build describes a new segment.
type Build struct {
	Spec
	Old []Old
	// Parts are segments that were written with the same spec for this one, and have only live documents.
	Parts []*Segment
	// Rows are new documents, or nil. Their type must be one that IsText accepts, and the spec must
	// then have settings that package analyzer accepts.
	Rows iter.Seq2[indexfile.Rows, error]
	// A quarter of Memory goes to each of making runs and writing a partition, and an eighth to holding runs.
	Memory  int64
	TempDir string
	// Progress is told of each number of documents that have been read.
	Progress func(documents int64)
}

const (
	// leastWorkerBytes is what a worker needs for the vocabulary of ordinary text.
	leastWorkerBytes = 16 << 20
	// mostJobBytes bounds the text or the stored lists of one job, whatever the memory, since
	// larger jobs are no faster.
	mostJobBytes = 8 << 20
	// mostPartitionBytes bounds the lists of a partition, which Lance holds in memory when it merges one.
	mostPartitionBytes = 1 << 30
	// documentBytes is the memory that a document takes while its partition is written.
	documentBytes = 32
)

// builder is a Build under way.
type builder struct {
	Build
	exchange exchange.Exchange
	workers  int
	// Two thirds of a worker's memory are for its vocabulary. A job takes about four times its text.
	workerBytes, jobBytes int64
}

// job makes runs.
type job func(ctx context.Context) ([]*run, error)

// Write writes the files of the segment. The old segments must stay open until it returns.
func (build Build) Write(ctx context.Context, folder *indexfile.Folder) error {
	for _, old := range build.Old {
		if !build.joins(old.Spec) {
			return fault.Unsupported("its segments differ in their settings")
		}
	}
	b := &builder{Build: build, workers: int(max(1, min(int64(runtime.GOMAXPROCS(0)), build.Memory/4/leastWorkerBytes)))}
	b.workerBytes = build.Memory / 4 / int64(b.workers)
	b.jobBytes = min(b.workerBytes/3/4, mostJobBytes)
	b.exchange = exchange.NewLocal(build.Memory/8, build.TempDir)
	defer func() { _ = b.exchange.Close() }() // it only holds what was spilled

	ordered := pool.Ordered[job, []*run]{
		Workers: b.workers,
		Work: func(ctx context.Context, j job, emit func([]*run) error) error {
			runs, err := j(ctx)
			if err != nil {
				return err
			}
			return emit(runs)
		},
	}
	out := &segmentWriter{builder: b, folder: folder}
	if err := out.takeParts(ctx); err != nil {
		return err
	}
	for runs, err := range ordered.Run(ctx, b.jobs(ctx)) {
		for i := 0; i < len(runs) && err == nil; i++ {
			err = out.add(ctx, runs[i])
		}
		if err != nil {
			return err
		}
	}
	return out.finish(ctx)
}

// jobs yields the jobs of the old segments, and then those of the rows.
func (b *builder) jobs(ctx context.Context) iter.Seq2[job, error] {
	return func(yield func(job, error) bool) {
		for _, old := range b.Old {
			for _, files := range old.partitions {
				p, err := old.load(ctx, files)
				if err != nil {
					yield(nil, err)
					return
				}
				for _, j := range b.copyJobs(p, old.Remap) {
					if !yield(j, nil) {
						return
					}
				}
			}
		}
		if b.Rows != nil {
			b.invertJobs(yield)
		}
	}
}

// copyJobs returns the jobs that turn the live documents of a partition into runs.
func (b *builder) copyJobs(p *partition, remap indexfile.Remap) (jobs []job) {
	numbers := p.dropDead(remap)
	if len(p.ids) == 0 {
		return nil
	}
	if len(p.ids) == len(numbers) {
		numbers = nil
	}
	// Each chunk walks all terms, so there should be few.
	for i, rows := range p.chunks(min(b.workerBytes/4, max(mostJobBytes, p.lists.Reader.Size()/16))) {
		jobs = append(jobs, func(ctx context.Context) ([]*run, error) {
			c := &copier{ctx: ctx, numbers: numbers, runWriter: runWriter{exchange: b.exchange}}
			if i == 0 {
				c.documents = new(p.documents)
			}
			if err := p.walk(ctx, rows, c); err != nil {
				return nil, err
			}
			r, err := c.finish(ctx)
			return []*run{r}, err
		})
	}
	return jobs
}

// copier is the listVisitor that makes a run.
type copier struct {
	runWriter
	ctx     context.Context
	numbers []uint32 // for block.renumber, or nil if no document is dropped
}

func (c *copier) add(_ []byte, postings *block) {
	if c.numbers != nil {
		postings.renumber(c.numbers)
	}
	c.fill(postings, 0, c.flushBlock)
}

func (c *copier) endList(term []byte) error { return c.finishList(c.ctx, term) }

// invertJobs yields the jobs that turn the new rows into runs.
func (b *builder) invertJobs(yield func(job, error) bool) {
	settings, err := analyzer.ParseSettings(b.Params)
	if err != nil {
		yield(nil, err)
		return
	}
	// Each inverter keeps its vocabulary for the next job.
	idle := make(chan *inverter, b.workers)
	for range b.workers {
		idle <- &inverter{
			vocabulary: analyzer.NewVocabulary(settings), out: runWriter{exchange: b.exchange},
			mostTokens: int(b.jobBytes / 4), mostVocabulary: b.workerBytes * 2 / 3,
		}
	}
	jobOf := func(batches []indexfile.Rows) job {
		return func(ctx context.Context) ([]*run, error) {
			v := <-idle
			defer func() { idle <- v }()
			return v.invert(ctx, batches)
		}
	}
	var batches []indexfile.Rows
	var size int64
	for batch, err := range b.Rows {
		if err != nil {
			yield(nil, err)
			return
		}
		batches = append(batches, batch)
		size += column.Size(batch.Values) + 8*int64(len(batch.IDs))
		if size < b.jobBytes {
			continue
		}
		if !yield(jobOf(batches), nil) {
			return
		}
		batches, size = nil, 0
	}
	yield(jobOf(batches), nil)
}
