package lsm

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// entry is a row with the prefix of its key.
type entry struct {
	prefix uint64
	pick   column.Pick
}

// Sort orders rows by their keys, of which batches has those of each chunk. It returns the
// place of a row that has the key of the one before it, or -1.
func Sort(rows []column.Pick, batches []Keys) (repeated int) {
	entries := make([]entry, len(rows))
	for i, p := range rows {
		entries[i] = entry{batches[p.Chunk].prefixes[p.Row], p}
	}
	entries = sortByPrefix(entries)
	compareWhole := func(a, b entry) int {
		if batches[0].offsets == nil {
			return 0
		}
		return bytes.Compare(batches[a.pick.Chunk].bytes(int(a.pick.Row)), batches[b.pick.Chunk].bytes(int(b.pick.Row)))
	}
	repeated = -1
	for from, to := 0, 1; from < len(entries); from, to = to, to+1 {
		for to < len(entries) && entries[to].prefix == entries[from].prefix {
			to++
		}
		if to-from == 1 {
			continue
		}
		slices.SortFunc(entries[from:to], compareWhole)
		for i := from + 1; i < to && repeated < 0; i++ {
			if compareWhole(entries[i-1], entries[i]) == 0 {
				repeated = i
			}
		}
	}
	for i, e := range entries {
		rows[i] = e.pick
	}
	return repeated
}

// sortByPrefix is a radix sort that passes over the bytes which all prefixes share.
func sortByPrefix(entries []entry) []entry {
	byPrefix := func(a, b entry) int { return cmp.Compare(a.prefix, b.prefix) }
	if len(entries) < 256 || slices.IsSortedFunc(entries, byPrefix) {
		slices.SortFunc(entries, byPrefix)
		return entries
	}
	var varying uint64
	for _, e := range entries {
		varying |= e.prefix ^ entries[0].prefix
	}
	spare := make([]entry, len(entries))
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var places [256]int
		for _, e := range entries {
			places[byte(e.prefix>>shift)]++
		}
		next := 0
		for digit, count := range places {
			places[digit] = next
			next += count
		}
		for _, e := range entries {
			place := &places[byte(e.prefix>>shift)]
			spare[*place] = e
			*place++
		}
		entries, spare = spare, entries
	}
	return entries
}
