package encode

import (
	"cmp"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/file"
)

// job is a run of rows of one top-level field, and then the pages made of them.
type job struct {
	root     *node
	spans    []span
	firstRow int64
	weight   int64
	earlier  *trainedCodes // of an earlier job of the field, or nil

	// These may be read once trained.done is closed.
	trained *trainedCodes
	pages   []page
	pooled  pooledBuffers
	err     error
}

// trainedCodes are the FSST codes that a job passes on to later jobs of its field.
type trainedCodes struct {
	done  chan struct{}
	codes map[*node]stringCode
}

type page struct {
	column   *node
	rows     int
	firstRow int64
	encoding proto.Message
	buffers  []buffer
	// entries is the dictionary of a field that is declared as one.
	entries []string
}

// buffer is the parts of one page buffer. They may be the caller's own memory.
type buffer [][]byte

// pipeline encodes jobs in parallel and writes their pages in the order submitted.
type pipeline struct {
	out     *file.Writer
	plan    *plan
	todo    chan *job
	ordered chan *job
	running sync.WaitGroup
	written atomic.Int64
	// unwritten counts the jobs whose pages are not yet in the file.
	unwritten sync.WaitGroup

	mu      sync.Mutex
	room    sync.Cond
	weight  int64 // of the jobs submitted and not yet written
	limit   int64
	err     error
	workers int // that may yet be started

	// Per column, for the goroutine that writes.
	rows    []int64
	entries map[*node]map[string]struct{}
}

func startPipeline(out *file.Writer, p *plan, workers int, limit int64) *pipeline {
	queue := 16 + 4*workers
	pipe := &pipeline{
		out: out, plan: p, todo: make(chan *job, queue), ordered: make(chan *job, queue), limit: limit, workers: workers,
		rows: make([]int64, len(p.columns)), entries: map[*node]map[string]struct{}{},
	}
	pipe.room.L = &pipe.mu
	pipe.running.Go(pipe.writeJobs)
	return pipe
}

func (p *pipeline) submit(j *job) {
	p.mu.Lock()
	for p.weight > p.limit {
		p.room.Wait()
	}
	p.weight += j.weight
	p.mu.Unlock()
	if p.workers > 0 {
		p.workers--
		p.running.Go(p.encodeJobs)
	}
	p.unwritten.Add(1)
	p.todo <- j
	p.ordered <- j
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (p *pipeline) encodeJobs() {
	e := encoders.Get().(*encoder)
	for j := range p.todo {
		j.err = p.failure()
		if j.err == nil {
			j.err = e.run(j, p.plan.version)
		}
		if j.err != nil {
			e = new(encoder) // the old one may have stopped anywhere
		}
		close(j.trained.done)
	}
	encoders.Put(e)
}

func (p *pipeline) writeJobs() {
	for j := range p.ordered {
		<-j.trained.done
		if j.err == nil && p.failure() == nil {
			j.err = p.write(j.pages)
		}
		p.fail(j.err)
		j.pooled.release()
		p.mu.Lock()
		p.weight -= j.weight
		p.mu.Unlock()
		p.room.Signal()
		p.unwritten.Done()
	}
}

func (p *pipeline) write(pages []page) (err error) {
	defer fault.Recover(&err)
	for _, page := range pages {
		if err := p.countEntries(page); err != nil {
			return err
		}
		p.rows[page.column.column] += int64(page.rows)
		if page.encoding == nil {
			continue
		}
		spans := make([]file.Span, len(page.buffers))
		for i, parts := range page.buffers {
			spans[i], err = p.out.WriteBuffer(parts...)
			if err != nil {
				return err
			}
		}
		if err := p.out.AddPage(page.column.column, int64(page.rows), page.firstRow, page.encoding, spans); err != nil {
			return err
		}
		p.written.Store(p.out.Size())
	}
	return nil
}

// countEntries refuses a file with more distinct values than a declared index
// type can number. Lance joins the dictionaries of the pages that a read
// touches, and could not read such a file.
func (p *pipeline) countEntries(page page) error {
	if len(page.entries) == 0 {
		return nil
	}
	seen := p.entries[page.column]
	if seen == nil {
		seen = map[string]struct{}{}
		p.entries[page.column] = seen
	}
	for _, entry := range page.entries {
		seen[entry] = struct{}{}
	}
	if len(seen) > page.column.maxEntries {
		return page.column.errTooManyEntries()
	}
	return nil
}

func (p *pipeline) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = cmp.Or(p.err, err)
}

func (p *pipeline) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *pipeline) stop() {
	close(p.todo)
	close(p.ordered)
	p.running.Wait()
}

// finish waits until every page is written.
func (p *pipeline) finish() error {
	p.stop()
	if p.err != nil || p.plan.version > file.V2_0 {
		return p.err
	}
	return p.write(closingPages(p.plan, p.rows))
}
