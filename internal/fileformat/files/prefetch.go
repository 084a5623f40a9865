package files

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/store"
)

// prefetcher fetches the splits of remote files ahead of their readers. There are only as
// many readers as cores, and each would otherwise wait a round trip for every split.
type prefetcher struct {
	union *union
	// ctx outlives the reader that starts a fetch, which is mostly for another.
	ctx     context.Context
	cancel  context.CancelFunc
	opening sync.WaitGroup

	mu      sync.Mutex
	begun   []bool
	reading map[int]bool
	// asked has the cost of each split that was asked for and is not yet read, and ahead their sum.
	asked map[int]int64
	ahead int64
}

// newPrefetcher returns nil if the union has no remote file.
func newPrefetcher(ctx context.Context, u *union) *prefetcher {
	if !slices.ContainsFunc(u.members, func(m member) bool { return m.pin.isRemote() }) {
		return nil
	}
	p := &prefetcher{union: u, begun: make([]bool, len(u.splits)), reading: map[int]bool{}, asked: map[int]int64{}}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

// keepTo leaves all other splits to other processes. p may be nil.
func (p *prefetcher) keepTo(splits map[int]SplitDescriptor) {
	if p == nil {
		return
	}
	for split := range p.begun {
		_, isOwn := splits[split]
		p.begun[split] = !isOwn
	}
}

// stop ends all fetches. p may be nil.
func (p *prefetcher) stop() {
	if p != nil {
		p.cancel()
		p.opening.Wait()
	}
}

// around returns the batches of a split, whose reading has the next splits fetched. p may be nil.
func (p *prefetcher) around(split int, columns []int, read batches) batches {
	if p == nil {
		return read
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		p.begin(split, columns)
		defer p.end(split)
		read(yield)
	}
}

func (p *prefetcher) begin(split int, columns []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.begun[split] {
		return
	}
	p.begun[split] = true
	p.reading[split] = true

	// The other half of the cache is for blocks that are being read, and for the table.
	limits := store.CurrentLimits()
	budget := limits.ReadBytes / 2
	leastCost := budget / int64(2*limits.Requests)
	room := budget / int64(max(1, p.fronts()))
	for next := split; next < len(p.begun) && (next == split || !p.begun[next]); next++ {
		cost, asked := p.asked[next]
		var ranges []store.Range
		if !asked {
			ranges = p.union.rangesOf(next, columns)
			cost = max(sizeOf(ranges), leastCost)
		}
		room -= cost
		if room < 0 || (!asked && p.ahead+cost > budget) { // a split that never fits is fetched by its reader
			return
		}
		if !asked {
			p.asked[next] = cost
			p.ahead += cost
			p.fetch(next, ranges)
		}
	}
}

// fronts counts the readers that have unread splits right before them. There are several
// where each reader goes through a long run of splits, and they share the budget.
func (p *prefetcher) fronts() (count int) {
	for split := range p.reading {
		if split+1 < len(p.begun) && !p.begun[split+1] {
			count++
		}
	}
	return count
}

func (p *prefetcher) end(split int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ahead -= p.asked[split]
	delete(p.asked, split)
	delete(p.reading, split)
}

// fetch reports no error, since the split's reader will meet the same one.
func (p *prefetcher) fetch(split int, ranges []store.Range) {
	if len(ranges) == 0 {
		return
	}
	pin := p.union.members[p.union.splits[split][0]].pin
	p.opening.Go(func() { // a store that has forgotten the file must ask for it again
		var ignored error
		defer fault.Recover(&ignored)
		f, err := pin.open(p.ctx)
		if err != nil {
			return
		}
		defer f.Close()
		f.(store.Remote).Prefetch(ranges...)
	})
}

func sizeOf(ranges []store.Range) (size int64) {
	for _, r := range ranges {
		size += r.End - r.Start
	}
	return size
}

// rangesOf returns what a read of some columns of a split needs from a remote file.
func (u *union) rangesOf(split int, columns []int) []store.Range {
	m, own := &u.members[u.splits[split][0]], u.splits[split][1]
	if !m.pin.isRemote() {
		return nil
	}
	switch opened := m.feed.(type) {
	case *parquetFeed:
		var wanted []int
		for _, c := range columns {
			if c < len(m.sources) && m.sources[c] >= 0 && m.sources[c] < opened.Schema().NumFields() {
				wanted = append(wanted, m.sources[c])
			}
		}
		return opened.file.Ranges(opened.splits[own], wanted)
	case *arrowFeed:
		return []store.Range{opened.file.Extent(own)}
	}
	extent := textfile.Extent(m.feed, own)
	extent.End = min(extent.End, m.pin.stamp.Size)
	return []store.Range{extent}
}
