package store

import (
	"container/list"
	"context"
	"slices"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
)

const (
	// cacheBytes bounds what a process holds of remote objects.
	cacheBytes = 48 << 20
	// leastCost is what a small block counts as, which bounds their number.
	leastCost = 8 << 10
)

// block is a range of an object that is in memory or on its way there.
type block struct {
	Range
	object *object
	ready  chan struct{} // closed once data or err is set
	data   []byte
	err    error

	holders int
	idle    *list.Element // its place among the blocks that nobody holds
}

func (p *block) cost() int64 { return max(p.End-p.Start, leastCost) }

// rangeCache keeps the blocks that readers hold, and in the room that is left
// those most recently used. When held blocks fill it, readers get no more.
type rangeCache struct {
	sync.Mutex
	held, all int64
	idle      list.List // oldest first
}

var cache rangeCache

// hold returns a block that has all of need, and keeps it until release. If none
// is there it starts to fetch want, or returns nil for lack of room.
func (c *rangeCache) hold(ctx context.Context, o *object, need, want Range) *block {
	c.Lock()
	defer c.Unlock()
	for _, p := range o.blocks {
		if p.Start <= need.Start && need.End <= p.End {
			p.holders++
			if p.holders == 1 {
				c.idle.Remove(p.idle)
				c.held += p.cost()
			}
			return p
		}
	}
	p := c.add(o, want)
	if p != nil {
		p.holders++ // by the fetch
		go c.fetch(ctx, p)
	}
	return p
}

// add makes room for a block, which it returns held.
func (c *rangeCache) add(o *object, r Range) *block {
	p := &block{Range: r, object: o, ready: make(chan struct{}), holders: 1}
	if r.End <= r.Start || c.held+p.cost() > cacheBytes {
		return nil
	}
	c.held, c.all, o.blocks = c.held+p.cost(), c.all+p.cost(), append(o.blocks, p)
	for c.all > cacheBytes {
		oldest := c.idle.Remove(c.idle.Front()).(*block)
		c.all -= oldest.cost()
		oldest.hide()
	}
	return p
}

func (p *block) hide() {
	p.object.blocks = slices.DeleteFunc(p.object.blocks, func(q *block) bool { return q == p })
}

func (c *rangeCache) fetch(ctx context.Context, p *block) {
	defer func() {
		if p.err != nil {
			c.Lock()
			p.hide()
			c.Unlock()
		}
		c.release(p)
		close(p.ready)
	}()
	defer fault.Recover(&p.err)
	p.data = make([]byte, p.End-p.Start)
	p.err = p.object.fetch(ctx, p.data, p.Start)
}

// keep adds bytes that have been read already, if there is room.
func (c *rangeCache) keep(o *object, offset int64, data []byte) {
	c.Lock()
	p := c.add(o, Range{offset, offset + int64(len(data))})
	c.Unlock()
	if p != nil {
		p.data = data
		close(p.ready)
		c.release(p)
	}
}

func (c *rangeCache) release(blocks ...*block) {
	c.Lock()
	defer c.Unlock()
	for _, p := range blocks {
		p.holders--
		if p.holders == 0 {
			c.held -= p.cost()
			p.idle = c.idle.PushBack(p)
		}
	}
}
