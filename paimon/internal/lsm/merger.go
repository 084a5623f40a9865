package lsm

import "slices"

// Input is a sorted run that has each key once.
type Input struct {
	// Next returns the next batch of keys, or none at the end.
	Next func() (Keys, error)
	// Range, if not empty, has the lowest and the highest key. The run is then not read until
	// the merge reaches it.
	Range Keys
	// Optional says that its records matter only where another input has their keys.
	Optional bool
}

// Span is the records of an input's current batch from From up to To.
type Span struct {
	Input    int
	From, To int
	// Joined says that the next span has the same key. Both are then one record long.
	Joined bool
}

// OrderError means that an input does not ascend, or leaves its Range.
type OrderError struct{ Input int }

func (*OrderError) Error() string {
	return "its keys are out of order, repeat, or lie outside the range that its manifest states"
}

// Merger gives the records of several inputs in the order of their keys.
type Merger struct {
	// heap has the cursors that have a key, the lowest first, and spent those that need a batch.
	heap, spent []*cursor
	// required counts the inputs that are not optional, and have not ended.
	required int
	spans    []Span
}

type cursor struct {
	Input
	index int
	// keys is the current batch or, while waiting is set, the input's Range.
	keys    Keys
	at      int
	waiting bool
}

// NewMerger reads nothing yet.
func NewMerger(inputs []Input) *Merger {
	m := &Merger{}
	for i, input := range inputs {
		c := &cursor{Input: input, index: i}
		if !c.Optional {
			m.required++
		}
		if c.Range.Len() == 0 {
			m.spent = append(m.spent, c)
			continue
		}
		c.keys = c.Range
		c.waiting = true
		m.push(c)
	}
	return m
}

// Next returns the next spans, or none at the end. They hold all records of each of their
// keys. No input has gone on to another batch since its first span among them.
func (m *Merger) Next() ([]Span, error) {
	m.spans = m.spans[:0]
	for len(m.spans) == 0 {
		for _, c := range m.spent {
			if err := m.load(c); err != nil {
				return nil, err
			}
		}
		m.spent = m.spent[:0]
		if m.required == 0 {
			return nil, nil
		}
		const mostSpans = 8 << 10
		for len(m.spent) == 0 && len(m.spans) < mostSpans && m.required > 0 {
			if err := m.step(); err != nil {
				return nil, err
			}
		}
	}
	return m.spans, nil
}

// step handles the cursor that has the lowest key.
func (m *Merger) step() error {
	top := m.heap[0]
	if top.waiting {
		m.pop()
		if top.Optional && m.endsEarly(top) {
			return nil
		}
		return m.load(top)
	}
	end := top.keys.Len()
	if second := m.second(); second != nil {
		end = top.reach(second)
	}
	if end > top.at {
		m.emit(top, end)
		return nil
	}
	// A cursor that waits comes first among equals, so all that have this key are loaded.
	for keys, at := &top.keys, top.at; ; {
		m.emit(m.heap[0], m.heap[0].at+1)
		if len(m.heap) == 0 || Compare(&m.heap[0].keys, m.heap[0].at, keys, at) != 0 {
			return nil
		}
		m.spans[len(m.spans)-1].Joined = true
	}
}

// endsEarly says whether all keys of a cursor that waits lie below those of the required ones.
func (m *Merger) endsEarly(c *cursor) bool {
	return !slices.ContainsFunc(m.heap, func(other *cursor) bool {
		return !other.Optional && Compare(&other.keys, other.at, &c.Range, 1) <= 0
	})
}

// reach returns the place of the cursor's first key that is not below that of another.
func (c *cursor) reach(other *cursor) int {
	end, prefixes, limit := c.at, c.keys.prefixes, other.keys.prefixes[other.at]
	for end < len(prefixes) && prefixes[end] < limit {
		end++
	}
	for c.keys.offsets != nil && end < len(prefixes) && Compare(&c.keys, end, &other.keys, other.at) < 0 {
		end++
	}
	return end
}

// emit adds a span of the heap's first cursor.
func (m *Merger) emit(top *cursor, end int) {
	m.spans = append(m.spans, Span{Input: top.index, From: top.at, To: end})
	top.at = end
	if end < top.keys.Len() {
		m.down()
		return
	}
	m.pop()
	m.spent = append(m.spent, top)
}

// load gives a cursor its next batch, and returns it to the heap.
func (m *Merger) load(c *cursor) error {
	keys, err := c.Next()
	if err != nil {
		return err
	}
	if keys.Len() == 0 {
		if !c.Optional {
			m.required--
		}
		return nil
	}
	follows := c.waiting || c.keys.Len() == 0 || Compare(&c.keys, c.keys.Len()-1, &keys, 0) < 0
	within := c.Range.Len() == 0 || Compare(&c.Range, 0, &keys, 0) <= 0 && Compare(&keys, keys.Len()-1, &c.Range, 1) <= 0
	if !follows || !within || !keys.ascend() {
		return &OrderError{c.index}
	}
	c.keys = keys
	c.at = 0
	c.waiting = false
	m.push(c)
	return nil
}

func (k *Keys) ascend() bool {
	for i := 1; i < len(k.prefixes); i++ {
		if k.prefixes[i-1] >= k.prefixes[i] && Compare(k, i-1, k, i) >= 0 {
			return false
		}
	}
	return true
}

// The heap is written out, since container/heap would take several interface calls for each span.

func (c *cursor) before(other *cursor) bool {
	order := Compare(&c.keys, c.at, &other.keys, other.at)
	return order < 0 || order == 0 && c.waiting && !other.waiting
}

// second returns the cursor that comes after the first, or nil.
func (m *Merger) second() *cursor {
	switch {
	case len(m.heap) < 2:
		return nil
	case len(m.heap) > 2 && m.heap[2].before(m.heap[1]):
		return m.heap[2]
	}
	return m.heap[1]
}

func (m *Merger) push(c *cursor) {
	m.heap = append(m.heap, c)
	for i := len(m.heap) - 1; i > 0 && c.before(m.heap[(i-1)/2]); i = (i - 1) / 2 {
		m.heap[i], m.heap[(i-1)/2] = m.heap[(i-1)/2], c
	}
}

func (m *Merger) pop() {
	last := len(m.heap) - 1
	m.heap[0] = m.heap[last]
	m.heap = m.heap[:last]
	m.down()
}

// down moves the first cursor to its place.
func (m *Merger) down() {
	heap := m.heap
	for i, child := 0, 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
