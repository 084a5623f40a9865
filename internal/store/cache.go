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
	// leastCost is what a small piece counts as, which bounds their number.
	leastCost = 8 << 10
)

// piece is a range of an object that is in memory or on its way there.
type piece struct {
	Range
	object *s3Object
	ready  chan struct{} // closed once data or err is set
	data   []byte
	err    error

	holders int
	idle    *list.Element // its place among the pieces that nobody holds
}

func (p *piece) cost() int64 { return max(p.End-p.Start, leastCost) }

// pieceCache keeps the pieces that readers hold, and in the room that is left
// those most recently used. When held pieces fill it, readers get no more.
type pieceCache struct {
	sync.Mutex
	held, all int64
	idle      list.List // oldest first
}

var cache pieceCache

// hold returns a piece that has all of need, and keeps it until release. If none
// is there it starts to fetch want, or returns nil for lack of room.
func (c *pieceCache) hold(ctx context.Context, o *s3Object, need, want Range) *piece {
	c.Lock()
	defer c.Unlock()
	for _, p := range o.pieces {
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

// add makes room for a piece, which it returns held.
func (c *pieceCache) add(o *s3Object, r Range) *piece {
	p := &piece{Range: r, object: o, ready: make(chan struct{}), holders: 1}
	if r.End <= r.Start || c.held+p.cost() > cacheBytes {
		return nil
	}
	c.held, c.all, o.pieces = c.held+p.cost(), c.all+p.cost(), append(o.pieces, p)
	for c.all > cacheBytes {
		oldest := c.idle.Remove(c.idle.Front()).(*piece)
		c.all -= oldest.cost()
		oldest.hide()
	}
	return p
}

func (p *piece) hide() {
	p.object.pieces = slices.DeleteFunc(p.object.pieces, func(q *piece) bool { return q == p })
}

func (c *pieceCache) fetch(ctx context.Context, p *piece) {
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
	p.err = p.object.get(ctx, p.data, p.Start)
}

// keep adds bytes that have been read already, if there is room.
func (c *pieceCache) keep(o *s3Object, offset int64, data []byte) {
	c.Lock()
	p := c.add(o, Range{offset, offset + int64(len(data))})
	c.Unlock()
	if p != nil {
		p.data = data
		close(p.ready)
		c.release(p)
	}
}

func (c *pieceCache) release(pieces ...*piece) {
	c.Lock()
	defer c.Unlock()
	for _, p := range pieces {
		p.holders--
		if p.holders == 0 {
			c.held -= p.cost()
			p.idle = c.idle.PushBack(p)
		}
	}
}
