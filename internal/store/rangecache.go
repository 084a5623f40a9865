package store

import (
	"container/list"
	"context"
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
	// awaited says that the block was prefetched, and that no reader has come yet.
	awaited bool
	queue   *blockQueue // nil while it is held
	place   *list.Element
}

func (b *block) cost() int64 { return max(b.End-b.Start, leastCost) }

// blockQueue has blocks that nobody holds, oldest first.
type blockQueue struct {
	blocks list.List
	bytes  int64
}

func (q *blockQueue) push(b *block) {
	b.queue = q
	b.place = q.blocks.PushBack(b)
	q.bytes += b.cost()
}

func (q *blockQueue) remove(b *block) {
	q.blocks.Remove(b.place)
	q.bytes -= b.cost()
	b.queue = nil
}

// evict drops the oldest blocks until at most so many bytes are left.
func (q *blockQueue) evict(keep int64) {
	for q.bytes > max(keep, 0) {
		oldest := q.blocks.Front().Value.(*block)
		q.remove(oldest)
		oldest.unlist()
	}
}

// rangeCache keeps, within Limits.ReadBytes, the blocks that readers hold, those that were
// last read, and those that were prefetched. When held blocks fill it, readers get no more.
type rangeCache struct {
	sync.Mutex
	held          int64
	awaited, used blockQueue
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
		c.used.remove(next)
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
		b.queue.remove(b)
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

// trim brings the cache within its limit. Blocks that have been read get a quarter of it:
// few are read again, but those that are, such as footers, would each cost a request.
func (c *rangeCache) trim() {
	limit := CurrentLimits().ReadBytes
	c.used.evict(min(limit/4, limit-c.held))
	c.awaited.evict(limit - c.held - c.used.bytes)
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
		b.awaited = awaited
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
			c.awaited.push(b)
		} else {
			c.used.push(b)
		}
	}
}
