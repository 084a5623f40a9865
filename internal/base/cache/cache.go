// Package cache keeps values that never change, up to a number of bytes, and drops
// the least recently used first.
package cache

import (
	"container/list"
	"sync"
)

// leastCost is about what an entry itself takes, which bounds their number.
const leastCost = 256

// Cache is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	mu          sync.Mutex
	limit, used int64
	entries     map[any]*list.Element
	byAge       list.List // of entry, oldest first
}

type entry struct {
	key, value any
	cost       int64
}

// typedKey lets values of different types have equal keys.
type typedKey[K comparable, V any] struct{ key K }

// New returns a cache of at most so many bytes.
func New(limit int64) *Cache { return &Cache{limit: limit, entries: map[any]*list.Element{}} }

// Get returns the value that is kept for a key, or else what load returns, with its
// size in bytes. Nobody may change the value. Errors are not kept, and two callers
// that miss at once both load.
func Get[K comparable, V any](c *Cache, key K, load func() (V, int64, error)) (V, error) {
	if value, ok := Find[K, V](c, key); ok {
		return value, nil
	}
	value, size, err := load()
	if err == nil {
		Put(c, key, value, size)
	}
	return value, err
}

// Find returns the value that is kept for a key, if there is one.
func Find[K comparable, V any](c *Cache, key K) (V, bool) {
	kept, ok := c.find(typedKey[K, V]{key})
	value, _ := kept.(V)
	return value, ok
}

// Put keeps a value of so many bytes, unless the key has one.
func Put[K comparable, V any](c *Cache, key K, value V, size int64) {
	c.add(entry{typedKey[K, V]{key}, value, size + leastCost})
}

// Limit is the most bytes that the cache keeps.
func (c *Cache) Limit() int64 { return c.limit }

// Clear drops all values.
func (c *Cache) Clear() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
	c.byAge.Init()
	c.used = 0
}

func (c *Cache) find(key any) (any, bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		return nil, false
	}
	c.byAge.MoveToBack(e)
	return e.Value.(entry).value, true
}

func (c *Cache) add(e entry) {
	if c == nil || e.cost > c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.key] != nil {
		return
	}
	c.entries[e.key] = c.byAge.PushBack(e)
	c.used += e.cost
	for c.used > c.limit {
		oldest := c.byAge.Remove(c.byAge.Front()).(entry)
		delete(c.entries, oldest.key)
		c.used -= oldest.cost
	}
}
