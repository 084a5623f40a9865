package store

import (
	"container/heap"
	"context"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
)

// leastCost is what a small block counts as, which bounds their number.
const leastCost = 8 << 10

// block is a range of an object that is in memory or on its way there. The blocks of an
// object do not overlap.
type block struct {
	Range
	object *object
	ready  chan struct{} // closed once data or err is set
	data   []byte
	err    error

	// The rest is guarded by the cache.
	holders int
	// awaited says that the block was prefetched, and that no read has reached its end.
	awaited bool
	// rank says when it is dropped, among the blocks of its queue: the lowest go first.
	rank  int64
	queue *blockQueue // nil while it is held
	place int         // in the queue
}

func (b *block) cost() int64 { return max(b.End-b.Start, leastCost) }

// blockQueue is a heap of blocks that nobody holds.
type blockQueue struct {
	blocks []*block
	bytes  int64
}

func (q *blockQueue) Len() int           { return len(q.blocks) }
func (q *blockQueue) Less(i, j int) bool { return q.blocks[i].rank < q.blocks[j].rank }

func (q *blockQueue) Swap(i, j int) {
	q.blocks[i], q.blocks[j] = q.blocks[j], q.blocks[i]
	q.blocks[i].place = i
	q.blocks[j].place = j
}

func (q *blockQueue) Push(item any) {
	b := item.(*block)
	b.queue = q
	b.place = len(q.blocks)
	q.blocks = append(q.blocks, b)
	q.bytes += b.cost()
}

func (q *blockQueue) Pop() any {
	last := len(q.blocks) - 1
	b := q.blocks[last]
	q.blocks = slices.Delete(q.blocks, last, last+1)
	q.bytes -= b.cost()
	b.queue = nil
	return b
}

// evict drops blocks until at most so many bytes are left.
func (q *blockQueue) evict(keep int64) {
	for q.bytes > max(keep, 0) {
		heap.Pop(q).(*block).unlist()
	}
}

// rangeCache keeps, within Limits.ReadBytes, the blocks that readers hold, those that were
// last read, and those that were prefetched. When held blocks fill it, readers get no more.
type rangeCache struct {
	sync.Mutex
	held          int64
	awaited, used blockQueue
	clock         int64 // counts events, for ranks
}

var cache rangeCache

// firstEndingAfter returns the position, among the blocks of o, of the one that has an
// offset, or else of the next.
func (o *object) firstEndingAfter(offset int64) int {
	return sort.Search(len(o.blocks), func(i int) bool { return o.blocks[i].End > offset })
}

// blockAt returns the block that has an offset, or nil.
func (o *object) blockAt(offset int64) *block {
	i := o.firstEndingAfter(offset)
	if i == len(o.blocks) || o.blocks[i].Start > offset {
		return nil
	}
	return o.blocks[i]
}

// gapAt returns the start of r, up to the next block. It drops the small blocks within r
// that have been read, since fetching them again costs less than a request for each gap.
func (c *rangeCache) gapAt(o *object, r Range) Range {
	for i := o.firstEndingAfter(r.Start); i < len(o.blocks); {
		next := o.blocks[i]
		if next.queue != &c.used || next.End > r.End || next.End-next.Start >= leastBytes {
			return Range{r.Start, min(r.End, next.Start)}
		}
		heap.Remove(&c.used, next.place)
		o.blocks = slices.Delete(o.blocks, i, i+1)
	}
	return r
}

// hold returns the block that has the first byte of want, and keeps it until release. If
// there is none, it starts to fetch as much of want as no other block has. It returns nil
// for lack of room, or if want is empty and there is no such block.
func (c *rangeCache) hold(ctx context.Context, o *object, want Range) *block {
	c.Lock()
	defer c.Unlock()
	b := o.blockAt(want.Start)
	if b == nil {
		b = c.add(o, c.gapAt(o, want))
		if b != nil {
			b.holders++ // by the fetch
			go c.fetch(ctx, b)
		}
		return b
	}
	if b.holders == 0 {
		heap.Remove(b.queue, b.place)
		c.held += b.cost()
	}
	b.holders++
	return b
}

// holdAll is hold for all of r. It returns false, with the blocks so far, for lack of room.
func (c *rangeCache) holdAll(ctx context.Context, o *object, r Range) (held []*block, all bool) {
	for r.Start < r.End {
		b := c.hold(ctx, o, r)
		if b == nil {
			return held, false
		}
		held = append(held, b)
		r.Start = b.End
	}
	return held, true
}

// has says whether all of r is in memory or on its way.
func (c *rangeCache) has(o *object, r Range) bool {
	c.Lock()
	defer c.Unlock()
	for r.Start < r.End {
		b := o.blockAt(r.Start)
		if b == nil {
			return false
		}
		r.Start = b.End
	}
	return true
}

// add makes room for a block, which it returns held.
func (c *rangeCache) add(o *object, r Range) *block {
	b := &block{Range: r, object: o, ready: make(chan struct{}), holders: 1}
	if r.End <= r.Start || c.held+b.cost() > CurrentLimits().ReadBytes {
		return nil
	}
	c.held += b.cost()
	c.trim()
	o.blocks = slices.Insert(o.blocks, o.firstEndingAfter(r.Start), b)
	return b
}

// trim brings the cache within its limit. Blocks that have been read get up to a quarter of
// it: few are read again, but those that are, such as footers, would each cost a request.
// They give way to blocks that are awaited, down to a sixteenth.
func (c *rangeCache) trim() {
	limit := CurrentLimits().ReadBytes
	room := limit - c.held
	c.used.evict(min(limit/4, room, max(room-c.awaited.bytes, limit/16)))
	c.awaited.evict(room - c.used.bytes)
}

func (b *block) unlist() {
	b.object.blocks = slices.DeleteFunc(b.object.blocks, func(other *block) bool { return other == b })
}

func (c *rangeCache) fetch(ctx context.Context, b *block) {
	defer func() {
		if b.err != nil {
			c.Lock()
			b.unlist()
			c.Unlock()
		}
		c.release(b)
		close(b.ready)
	}()
	defer fault.Recover(&b.err)
	b.data = make([]byte, b.End-b.Start)
	b.err = b.object.fetch(ctx, b.data, b.Start)
}

// keep adds the first block of an object, which has been read already, if there is room.
func (c *rangeCache) keep(o *object, offset int64, data []byte) {
	c.Lock()
	b := c.add(o, Range{offset, offset + int64(len(data))})
	c.Unlock()
	if b != nil {
		b.data = data
		close(b.ready)
		c.release(b)
	}
}

// mark says whether some held blocks still wait for their reader.
func (c *rangeCache) mark(awaited bool, blocks ...*block) {
	c.Lock()
	defer c.Unlock()
	for _, b := range blocks {
		c.clock++
		b.awaited = awaited
		b.rank = c.clock
	}
}

func (c *rangeCache) release(blocks ...*block) {
	c.Lock()
	defer c.Unlock()
	for _, b := range blocks {
		b.holders--
		if b.holders > 0 {
			continue
		}
		c.held -= b.cost()
		if b.awaited && b.err == nil {
			// It keeps its rank. A read need not reach its end, and must not make it outlast
			// the blocks whose readers have yet to come.
			heap.Push(&c.awaited, b)
			continue
		}
		c.clock++
		b.rank = c.clock
		if b.cost() > smallBytes { // a scan must not push out the footers of the next files
			b.rank += math.MinInt64
		}
		heap.Push(&c.used, b)
	}
}
