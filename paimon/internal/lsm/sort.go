package lsm

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// Sort orders rows by their keys, of which batches has those of each chunk. It returns the
// place of a row that has the key of the one before it, or -1.
func Sort(rows []column.Pick, batches []Keys) (repeated int) {
	s := sorter{batches: batches, entries: make([]entry, len(rows))}
	for i, p := range rows {
		s.entries[i] = entry{batches[p.Chunk].prefixes[p.Row], p}
	}
	s.sort()
	repeated = -1
	for i, e := range s.entries {
		rows[i] = e.pick
		if repeated < 0 && i > 0 && s.equal(s.entries[i-1], e) {
			repeated = i
		}
	}
	return repeated
}

// entry is a row, with eight bytes of its key.
type entry struct {
	word uint64
	pick column.Pick
}

// sorter is a radix sort of entries, whose words start as the prefixes of their keys.
type sorter struct {
	batches []Keys
	entries []entry

	spare  []entry
	counts []uint32
}

// fewEntries are sorted by comparing them.
const fewEntries = 24

func (s *sorter) key(e entry) []byte { return s.batches[e.pick.Chunk].bytes(int(e.pick.Row)) }

// isShort says whether the prefix of each key is all of it.
func (s *sorter) isShort() bool { return s.batches[s.entries[0].pick.Chunk].offsets == nil }

// equal compares the keys of two sorted entries.
func (s *sorter) equal(a, b entry) bool {
	return a.word == b.word && (s.isShort() || bytes.Equal(s.key(a), s.key(b)))
}

func (s *sorter) sort() {
	s.spare = slices.Grow(s.spare[:0], len(s.entries))
	s.sortWords(s.entries)
	if len(s.entries) > 0 && !s.isShort() {
		s.sortTies(s.entries, 8)
	}
}

// sortWords spreads entries over about as many bins by their words, and then sorts each bin.
func (s *sorter) sortWords(entries []entry) {
	if len(entries) > fewEntries {
		low, high := entries[0].word, entries[0].word
		for _, e := range entries {
			low, high = min(low, e.word), max(high, e.word)
		}
		if low == high {
			return
		}
		const mostBits = 16 // or the counts would not stay in the CPU's cache
		shift := max(0, bits.Len64(high-low)-min(bits.Len(uint(len(entries))), mostBits))
		if largest := s.spread(entries, low, high, shift); largest > fewEntries {
			for from, to := 0, 0; from < len(entries); from = to {
				for bin := (entries[from].word - low) >> shift; to < len(entries) && (entries[to].word-low)>>shift == bin; {
					to++
				}
				if to-from > fewEntries {
					s.sortWords(entries[from:to])
				}
			}
		}
	}
	// No entry is now further from its place than a small bin is long.
	for i := 1; i < len(entries); i++ {
		e, at := entries[i], i
		for ; at > 0 && entries[at-1].word > e.word; at-- {
			entries[at] = entries[at-1]
		}
		entries[at] = e
	}
}

// spread is a counting sort by bin. It returns the size of the largest.
func (s *sorter) spread(entries []entry, low, high uint64, shift int) (largest uint32) {
	s.counts = append(s.counts[:0], make([]uint32, (high-low)>>shift+1)...)
	places, spare := s.counts, s.spare[:len(entries)]
	for _, e := range entries {
		places[(e.word-low)>>shift]++
	}
	var next uint32
	for bin, count := range places {
		places[bin] = next
		next += count
		largest = max(largest, count)
	}
	for _, e := range entries {
		place := &places[(e.word-low)>>shift]
		spare[*place] = e
		*place++
	}
	copy(entries, spare)
	return largest
}

// sortTies orders the entries that have equal words by their keys from a depth on.
func (s *sorter) sortTies(entries []entry, depth int) {
	// deepest bounds the recursion, for keys that share a very long start.
	const deepest = 256
	for from, to := 0, 0; from < len(entries); from = to {
		for to < len(entries) && entries[to].word == entries[from].word {
			to++
		}
		tied := entries[from:to]
		if len(tied) == 1 {
			continue
		}
		if len(tied) <= fewEntries || depth >= deepest {
			slices.SortFunc(tied, func(a, b entry) int { return bytes.Compare(s.key(a), s.key(b)) })
			continue
		}
		for i := range tied {
			key := s.key(tied[i])
			tied[i].word = prefixOf(key[min(depth, len(key)):])
		}
		s.sortWords(tied)
		s.sortTies(tied, depth+8)
	}
}
