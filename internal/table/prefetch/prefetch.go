// Package prefetch fetches what a step will read of a table on an object store, before
// the step asks for it.
//
// A reader asks for one thing after another: a footer, the deletions, and then each column.
// Each would cost a round trip, in every fragment. A Prefetcher is told the reads of the
// whole step. It opens their files side by side, and then fetches their columns side by
// side, as far ahead as the cache of ranges has room. The readers stay as they are, and
// find their bytes in that cache. So prefetching changes no result, and reports no error.
package prefetch

import (
	"context"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Read is what one reader will read of a fragment, beside its deletions.
type Read struct {
	Fragment uint64
	Columns  []int
	// Likely are columns that a later step may read. They are fetched too if that adds little.
	Likely []int
	Rows   store.Selection
}

// place identifies a Read within a step.
type place struct {
	fragment uint64
	start    int64
}

// Prefetcher serves one step. A nil one fetches nothing.
type Prefetcher struct {
	// ctx ends with Stop. Requests have the caller's context instead, since a later step
	// may still use their answers.
	ctx, requests context.Context
	cancel        func()
	snapshot      table.Snapshot
	readers       int64
	running       sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	fetches map[place]*fetch
	// opened is the size of the footers that wait for their readers, and reserved that of
	// those and the columns.
	opened, reserved int64
}

// fetch is the progress of one Read. All but previous is guarded by the Prefetcher.
type fetch struct {
	// previous is the Read that must get its room first.
	previous *fetch
	// opening says that its files are being opened, and asked that its first ranges are on their way.
	opening, asked bool
	// wanted says that its reader has come, and closed that it has gone.
	wanted, closed bool
	// The reader is at the rows from start up to end. Those before nextStep have been asked for,
	// and so has one step more.
	start, end, nextStep int64
	// opened and reserved are its parts of the Prefetcher's.
	opened, reserved int64
}

// active counts the Prefetchers of the process, which share one cache.
var active atomic.Int64

// Start begins to fetch reads, in their order, for so many readers at a time. It returns
// nil for a local table. The caller must Stop it.
func Start(ctx context.Context, snapshot table.Snapshot, readers int, reads iter.Seq[Read]) *Prefetcher {
	if !snapshot.Traits().Remote {
		return nil
	}
	p := &Prefetcher{requests: ctx, snapshot: snapshot, readers: int64(max(readers, 1)), fetches: map[place]*fetch{}}
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.changed = sync.NewCond(&p.mu)
	context.AfterFunc(p.ctx, func() { p.update(func() {}) })
	active.Add(1)
	p.spawn(func() { p.runAhead(reads) })
	return p
}

// Stop ends all fetching, and waits for that.
func (p *Prefetcher) Stop() {
	if p != nil {
		p.cancel()
		p.running.Wait()
		active.Add(-1)
	}
}

// spawn runs work in the background. A reader will meet whatever makes it panic, and report that.
func (p *Prefetcher) spawn(work func()) {
	p.running.Go(func() {
		var ignored error
		defer fault.Recover(&ignored)
		work()
	})
}

// update changes the guarded state, and wakes those who wait for it.
func (p *Prefetcher) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// await waits until ready is true of the guarded state, and then makes a change to it. It
// returns false instead once there is no more use in fetching for f.
func (p *Prefetcher) await(f *fetch, ready func() bool, change func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !f.closed && p.ctx.Err() == nil {
		if ready() {
			if change != nil {
				change()
				p.changed.Broadcast()
			}
			return true
		}
		p.changed.Wait()
	}
	return false
}

// window is the most bytes that may wait for their readers. The cache keeps its last
// quarter for what has been read.
func window() int64 { return store.CurrentLimits().ReadBytes * 3 / 4 / max(active.Load(), 1) }

// runAhead starts each read once there is room for the footers of the one before it.
func (p *Prefetcher) runAhead(reads iter.Seq[Read]) {
	previous := &fetch{asked: true}
	for read := range reads {
		f, at := &fetch{previous: previous}, place{read.Fragment, read.Rows.Start}
		var known bool
		p.update(func() {
			known = p.fetches[at] != nil
			if !known {
				p.fetches[at] = f
			}
		})
		if !known {
			p.spawn(func() { p.run(f, read) })
			p.await(f, func() bool { return f.opening }, nil)
			previous = f
		}
		if p.ctx.Err() != nil {
			return
		}
	}
}

// run fetches one Read. It waits for room only as long as no reader waits for it.
func (p *Prefetcher) run(f *fetch, read Read) {
	reserve := func(bytes int64) {
		p.reserved += bytes
		f.reserved += bytes
	}
	defer p.update(func() {
		f.opening = true
		f.asked = true
		f.nextStep = math.MaxInt64
	})
	reader, err := p.snapshot.Open(p.requests, read.Fragment)
	if err != nil {
		return
	}
	defer reader.Close()

	openings := reader.Openings(slices.Concat(read.Columns, read.Likely))
	// A read that opens nothing still counts, which bounds their number.
	size := max(store.TotalBytes(openings), leastOpening)
	hasRoom := func() bool { return f.wanted || p.opened+size <= window()/3 }
	if !p.await(f, hasRoom, func() {
		f.opening = true
		f.opened = size
		p.opened += size
		reserve(size)
	}) {
		return
	}
	store.Prefetch(p.ctx, openings)()

	needs := needsOf(reader, read)
	total := store.TotalBytes(needs)
	fits := func() bool { return p.reserved+total <= window() }
	step := total
	if !p.await(f, func() bool { return f.wanted || f.previous.asked && fits() }, func() {
		if !fits() {
			step = min(total, window()/p.readers/liveSteps)
		}
		reserve(min(total, liveSteps*step))
	}) {
		return
	}
	p.fetchInSteps(f, needs, step)
}

// fetchInSteps fetches so many bytes at a time, each step while the one before is read.
func (p *Prefetcher) fetchInSteps(f *fetch, needs []store.Need, step int64) {
	// A piece of a narrow column serves many steps of a wide one, and must not leave the cache
	// with them. So it is not joined to them, and each step asks for it again.
	var lasting []store.Need
	var row int64 // of the reader
	for len(needs) > 0 {
		var next, passing []store.Need
		next, needs = store.Earliest(needs, step)
		lasting = slices.DeleteFunc(lasting, func(need store.Need) bool { return need.End <= row })
		for _, need := range next {
			if len(needs) > 0 && need.End > needs[0].Row {
				lasting = append(lasting, need)
			} else {
				passing = append(passing, need)
			}
		}
		store.Prefetch(p.ctx, lasting)()
		if store.TotalBytes(lasting) > step { // they would push each other out
			lasting = nil
		}
		wait := store.Prefetch(p.ctx, passing)
		p.update(func() {
			f.asked = true
			f.nextStep = next[0].Row
			if len(needs) == 0 {
				f.nextStep = math.MaxInt64
			}
		})
		wait()
		if len(needs) > 0 && !p.await(f, func() bool { return f.end > f.nextStep }, func() { row = f.start }) {
			return
		}
	}
}

// liveSteps is how many steps of a Read the cache must hold: the two that a batch of rows
// may straddle, and the next.
const liveSteps = 3

const leastOpening = 64 << 10

// needsOf lists the needs of a Read whose files are open.
func needsOf(reader table.Reader, read Read) (needs []store.Need) {
	for _, c := range read.Columns {
		needs = append(needs, reader.Needs(c, read.Rows)...)
	}
	var likely []store.Need
	for _, c := range read.Likely {
		likely = append(likely, reader.Needs(c, read.Rows)...)
	}
	if store.TotalBytes(likely) <= 2*store.TotalBytes(needs)+store.RequestBytes {
		return append(needs, likely...)
	}
	return needs
}
