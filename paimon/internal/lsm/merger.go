package lsm

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Input is a sorted run that has each key once.
type Input struct {
	// Next returns the next batch of keys, or none at the end.
	Next func() (Keys, error)
	// Range, if not empty, has the lowest and the highest key. The run is then not read until
	// the merge reaches it.
	Range Keys
	// AllWanted asks for all its keys. Otherwise Wanted, if set, lists the places in the batch
	// that Next has just returned of those that are asked for.
	AllWanted bool
	Wanted    func() []uint32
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

// Merger gives, in the order of their keys, all records of the keys that are wanted. It may
// also give all records of some other keys.
//
// It works in rounds. A round takes the keys up to the first end of any input's batch, passes
// over most of those that are not wanted by a filter of their hashes, and sorts the rest. That
// is several times faster than a heap, whose branches the CPU cannot predict.
type Merger struct {
	// wantsShared also asks for every key that two inputs have.
	wantsShared bool
	// open are the inputs that have a batch, and waiting those not yet read, the lowest last.
	open, waiting []*cursor
	// leading counts the inputs that can still want a key.
	leading int

	sorter sorter
	// wanted has a bit for the hash of each wanted key of a round, and seen for that of each key.
	wanted, seen []uint64
	spans        []Span
}

type cursor struct {
	Input
	index int
	keys  Keys
	// hashes has a number for each key, which is the same for equal ones.
	hashes []uint64
	// The keys of the current round are those from at up to end.
	at, end int
	// listed is the rest of what Wanted has returned.
	listed []uint32
}

// NewMerger reads nothing yet.
func NewMerger(inputs []Input, wantsShared bool) *Merger {
	m := &Merger{wantsShared: wantsShared, sorter: sorter{batches: make([]Keys, len(inputs))}}
	for i, input := range inputs {
		c := &cursor{Input: input, index: i}
		if m.leads(c) {
			m.leading++
		}
		if c.Range.Len() == 0 {
			m.open = append(m.open, c)
		} else {
			m.waiting = append(m.waiting, c)
		}
	}
	slices.SortFunc(m.waiting, func(a, b *cursor) int { return Compare(&b.Range, 0, &a.Range, 0) })
	return m
}

func (m *Merger) leads(c *cursor) bool { return m.wantsShared || c.AllWanted || c.Wanted != nil }

// Next returns the next spans, or none at the end. No input has gone on to another batch since
// its first span among them.
func (m *Merger) Next() ([]Span, error) {
	m.spans = m.spans[:0]
	for len(m.spans) == 0 {
		first, err := m.fill()
		if err != nil || first == nil {
			return nil, err
		}
		m.round(first)
	}
	return m.spans, nil
}

// fill gives a batch to each input that the next round needs. It returns the one whose batch
// ends first, or nil if no more keys are wanted.
func (m *Merger) fill() (first *cursor, _ error) {
	consider := func(c *cursor) {
		if c.keys.Len() > 0 && (first == nil || Compare(&c.keys, c.keys.Len()-1, &first.keys, first.keys.Len()-1) < 0) {
			first = c
		}
	}
	for _, c := range m.open {
		if c.at == c.keys.Len() {
			if err := m.load(c); err != nil {
				return nil, err
			}
		}
		consider(c)
	}
	for len(m.waiting) > 0 && m.leading > 0 {
		c := m.waiting[len(m.waiting)-1]
		if first != nil && Compare(&c.Range, 0, &first.keys, first.keys.Len()-1) > 0 {
			break
		}
		m.waiting = m.waiting[:len(m.waiting)-1]
		if !m.leads(c) && !m.mayMeetLeader(c) {
			continue
		}
		if err := m.load(c); err != nil {
			return nil, err
		}
		m.open = append(m.open, c)
		consider(c)
	}
	m.open = slices.DeleteFunc(m.open, func(c *cursor) bool { return c.keys.Len() == 0 })
	if m.leading == 0 {
		return nil, nil
	}
	return first, nil
}

// mayMeetLeader says whether an input that wants keys may have one in the range of another.
func (m *Merger) mayMeetLeader(c *cursor) bool {
	for _, other := range m.open {
		if !m.leads(other) || other.keys.Len() == 0 {
			continue
		}
		n := other.keys.Len()
		i := sort.Search(n, func(i int) bool { return Compare(&other.keys, i, &c.Range, 0) >= 0 })
		if i == n || Compare(&other.keys, i, &c.Range, 1) <= 0 {
			return true
		}
	}
	for _, other := range slices.Backward(m.waiting) {
		if m.leads(other) {
			return Compare(&other.Range, 0, &c.Range, 1) <= 0
		}
	}
	return false
}

// load gives a cursor its next batch, which is empty at the end.
func (m *Merger) load(c *cursor) error {
	keys, err := c.Next()
	if err != nil {
		return err
	}
	before := c.keys
	c.keys = keys
	c.at = 0
	m.sorter.batches[c.index] = keys
	if keys.Len() == 0 {
		if m.leads(c) {
			m.leading--
		}
		return nil
	}
	follows := before.Len() == 0 || Compare(&before, before.Len()-1, &keys, 0) < 0
	within := c.Range.Len() == 0 || Compare(&c.Range, 0, &keys, 0) <= 0 && Compare(&keys, keys.Len()-1, &c.Range, 1) <= 0
	if !follows || !within || !keys.ascend() {
		return &OrderError{c.index}
	}
	if c.Wanted != nil {
		c.listed = c.Wanted()
	}
	c.hashes = keys.prefixes
	if keys.offsets != nil {
		c.hashes = make([]uint64, keys.Len())
		for i := range c.hashes {
			c.hashes[i] = xxh3.Hash(keys.bytes(i))
		}
	}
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

// round makes the spans of the keys up to the end of a cursor's batch.
func (m *Merger) round(first *cursor) {
	last := first.keys.Len() - 1
	var keys int
	filters := false
	for _, c := range m.open {
		c.end = c.at
		if Compare(&c.keys, c.at, &first.keys, last) <= 0 {
			c.end = sort.Search(c.keys.Len(), func(i int) bool { return Compare(&c.keys, i, &first.keys, last) > 0 })
		}
		keys += c.end - c.at
		filters = filters || c.end > c.at && !c.AllWanted
	}
	switch {
	case keys == first.end-first.at && first.AllWanted:
		m.spans = append(m.spans, Span{Input: first.index, From: first.at, To: first.end})
	case filters:
		m.collect(m.fillFilter(keys))
	default:
		m.collect(0)
	}
	for _, c := range m.open {
		c.at = c.end
	}
}

// slot is the place of a hash in a filter of 1<<(64-shift) bits.
func slot(hash uint64, shift uint) (word, bit uint64) {
	place := hash * 0x9e3779b97f4a7c15 >> (shift & 63)
	return place / 64, place % 64
}

// fillFilter sets the bits of the wanted keys among so many, and returns the shift of slot.
func (m *Merger) fillFilter(keys int) (shift uint) {
	// With 16 to 32 bits for each key, about one in twenty gets through by chance.
	words := 1 << bits.Len(uint(keys/4))
	shift = uint(64 - 6 - bits.TrailingZeros(uint(words)))
	m.wanted = append(m.wanted[:0], make([]uint64, words)...)
	if m.wantsShared {
		m.seen = append(m.seen[:0], make([]uint64, words)...)
	}
	wanted, seen := m.wanted, m.seen
	for _, c := range m.open {
		switch {
		case c.AllWanted:
			for _, hash := range c.hashes[c.at:c.end] {
				word, bit := slot(hash, shift)
				wanted[word] |= 1 << bit
			}
		case m.wantsShared:
			for _, hash := range c.hashes[c.at:c.end] {
				word, bit := slot(hash, shift)
				wanted[word] |= seen[word] & (1 << bit)
				seen[word] |= 1 << bit
			}
		}
		for ; len(c.listed) > 0 && int(c.listed[0]) < c.end; c.listed = c.listed[1:] {
			word, bit := slot(c.hashes[c.listed[0]], shift)
			wanted[word] |= 1 << bit
		}
	}
	return shift
}

// collect sorts the keys of a round that may be wanted, and makes their spans.
func (m *Merger) collect(shift uint) {
	s := &m.sorter
	s.entries = s.entries[:0]
	for _, c := range m.open {
		s.entries = c.appendWanted(s.entries, m.wanted, shift)
	}
	s.sort()
	afterEqual := false
	for i, e := range s.entries {
		input, row := int(e.pick.Chunk), int(e.pick.Row)
		joined := i+1 < len(s.entries) && s.equal(e, s.entries[i+1])
		// The span before can grow if both its last record and this one are alone with their keys.
		if n := len(m.spans); n > 0 && !joined && !afterEqual && m.spans[n-1].Input == input && m.spans[n-1].To == row && (n == 1 || !m.spans[n-2].Joined) {
			m.spans[n-1].To++
		} else {
			m.spans = append(m.spans, Span{Input: input, From: row, To: row + 1, Joined: joined})
		}
		afterEqual = joined
	}
}

func (c *cursor) appendWanted(entries []entry, wanted []uint64, shift uint) []entry {
	n := len(entries)
	entries = slices.Grow(entries, c.end-c.at)[:n+c.end-c.at]
	prefixes, hashes := c.keys.prefixes[:c.end], c.hashes[:c.end]
	// Each key is stored, and kept by counting it, since a branch would often be mispredicted.
	for at := c.at; at < len(prefixes); at++ {
		entries[n] = entry{prefixes[at], column.Pick{Chunk: uint32(c.index), Row: uint32(at)}}
		kept := 1
		if !c.AllWanted {
			word, bit := slot(hashes[at], shift)
			kept = int(wanted[word] >> bit & 1)
		}
		n += kept
	}
	return entries[:n]
}
