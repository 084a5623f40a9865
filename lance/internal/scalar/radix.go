package scalar

import (
	"bytes"
	"math/bits"
	"slices"
)

// pair is a word to sort by, and a payload: an id or a position.
type pair struct{ word, payload uint64 }

const (
	digitBits        = 11
	insertionSortMax = 24
	// radixDepth is how many bytes of a wide key are sorted by radix.
	radixDepth = 64
)

// sortPairs is a stable radix sort from the highest bit in which words differ.
// scratch is as long as pairs.
func sortPairs(pairs, scratch []pair) {
	if len(pairs) <= insertionSortMax {
		insertAll(pairs, pairs)
		return
	}
	var differing, descents uint64
	for i, p := range pairs[1:] {
		_, borrow := bits.Sub64(p.word, pairs[i].word, 0)
		differing, descents = differing|(p.word^pairs[i].word), descents|borrow
	}
	if descents == 0 {
		return
	}
	width := min(digitBits, bits.Len(uint(len(pairs))), bits.Len64(differing))
	shift, mask := uint(bits.Len64(differing)-width)&63, uint64(1)<<width-1
	var ends [1 << digitBits]uint32
	for _, p := range pairs {
		ends[p.word>>shift&mask&(1<<digitBits-1)]++
	}
	var sum, largest uint32
	for digit, n := range ends[:mask+1] {
		ends[digit], sum, largest = sum, sum+n, max(largest, n)
	}
	for _, p := range pairs {
		end := &ends[p.word>>shift&mask&(1<<digitBits-1)]
		scratch[*end] = p
		*end++
	}
	if largest <= insertionSortMax { // one pass of insertion finishes all buckets
		insertAll(pairs, scratch[:len(pairs)])
		return
	}
	copy(pairs, scratch)
	start := uint32(0)
	for _, end := range ends[:mask+1] {
		if end-start > 1 {
			sortPairs(pairs[start:end], scratch[:end-start])
		}
		start = end
	}
}

// insertAll is a stable insertion sort of in into out, which may be the same slice.
func insertAll(out, in []pair) {
	for i, p := range in {
		for ; i > 0 && out[i-1].word > p.word; i-- {
			out[i] = out[i-1]
		}
		out[i] = p
	}
}

// sortWide finishes the order of pairs that are sorted by the first depth bytes
// of their keys. Their payloads are positions in k.
func sortWide(k *keys, pairs, scratch []pair, depth int) {
	for len(pairs) > 0 {
		n := 1
		for n < len(pairs) && pairs[n].word == pairs[0].word {
			n++
		}
		tied := pairs[:n]
		pairs = pairs[n:]
		if n == 1 {
			continue
		}
		if depth >= radixDepth || !slices.ContainsFunc(tied, func(p pair) bool { return len(k.at(int(p.payload))) > depth }) {
			slices.SortStableFunc(tied, func(a, b pair) int { return bytes.Compare(k.at(int(a.payload)), k.at(int(b.payload))) })
			continue
		}
		for i, p := range tied {
			key := k.at(int(p.payload))
			tied[i].word = prefix(key[min(depth, len(key)):])
		}
		sortPairs(tied, scratch[:n])
		sortWide(k, tied, scratch, depth+8)
	}
}

// radixSorter sorts keys, and keeps its memory from one call to the next.
type radixSorter struct{ pairs, scratch []pair }

func (o *radixSorter) buffers(n int) (pairs, scratch []pair) {
	o.pairs, o.scratch = o.pairs[:0], o.scratch[:0]
	return grow(&o.pairs, n), grow(&o.scratch, n)
}

// sortWords sorts words, each with its payload.
func (o *radixSorter) sortWords(words, payloads []uint64) []pair {
	pairs, scratch := o.buffers(len(words))
	for i, word := range words {
		pairs[i] = pair{word, payloads[i]}
	}
	sortPairs(pairs, scratch)
	return pairs
}

// sortKeys returns a pair for each key of k, in ascending order of the keys. The
// payload is the position in k. For a narrow key, the word is the key.
func (o *radixSorter) sortKeys(k *keys) []pair {
	pairs, scratch := o.buffers(k.len())
	for i, word := range k.words {
		pairs[i] = pair{word, uint64(i)}
	}
	sortPairs(pairs, scratch)
	if k.wide() {
		sortWide(k, pairs, scratch, 8)
	}
	return pairs
}

// gather copies keys in the order of pairs, which come from a radixSorter.
func (k *keys) gather(pairs []pair) keys {
	out := keys{words: make([]uint64, len(pairs))}
	if !k.wide() {
		for i, p := range pairs {
			out.words[i] = p.word
		}
		return out
	}
	out.offsets = make([]int64, len(pairs)+1)
	for i, p := range pairs {
		out.offsets[i+1] = out.offsets[i] + k.offsets[p.payload+1] - k.offsets[p.payload]
	}
	out.bytes = make([]byte, out.offsets[len(pairs)])
	for i, p := range pairs {
		copy(out.at(i), k.at(int(p.payload)))
		out.words[i] = prefix(out.at(i))
	}
	return out
}

// SortIDs puts ids in ascending order and drops repeats.
func SortIDs(ids []uint64) []uint64 {
	if !slices.IsSorted(ids) {
		for i, p := range new(radixSorter).sortKeys(&keys{words: ids}) {
			ids[i] = p.word
		}
	}
	return slices.Compact(ids)
}
