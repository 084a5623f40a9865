package fulltext

import "slices"

// blockLen is the number of postings in a full block.
const blockLen = 128

// block is up to blockLen postings of one term.
type block struct {
	n            int
	docs, counts [blockLen]uint32
	// positions has those of each document in turn, as gaps from 0. It is empty if the
	// index has none.
	positions []uint32
}

func (b *block) reset() {
	b.n = 0
	b.positions = b.positions[:0]
}

// total returns the sum of the counts from one posting up to another.
func (b *block) total(from, to int) (sum int) {
	for _, count := range b.counts[from:to] {
		sum += int(count)
	}
	return sum
}

// appendPostings appends a block as it is stored, without its bound.
func (b *block) appendPostings(dst []byte, version Version) []byte {
	if b.n < blockLen && version == V1 {
		return appendFixed(appendFixed(dst, b.docs[:b.n]), b.counts[:b.n])
	}
	if b.n == blockLen {
		return appendPacked(appendAscending(dst, &b.docs), &b.counts)
	}
	var previous uint32
	for _, doc := range b.docs[:b.n] {
		dst = appendVarints(dst, []uint32{doc - previous})
		previous = doc
	}
	return appendVarints(dst, b.counts[:b.n])
}

// readPostings is the reverse of appendPostings, for a block of n postings.
func (b *block) readPostings(in *input, n int, version Version) {
	b.n = n
	switch {
	case n == blockLen:
		in.ascending(&b.docs)
		in.packed(&b.counts)
	case version == V1:
		in.fixed(b.docs[:n])
		in.fixed(b.counts[:n])
	default:
		in.varints(b.docs[:n])
		in.varints(b.counts[:n])
		addUp(b.docs[:n], 0)
	}
}

// appendPositions appends a block's positions as version 2 stores them.
func (b *block) appendPositions(dst []byte) []byte {
	rest := b.positions
	for ; len(rest) >= blockLen; rest = rest[blockLen:] {
		dst = appendPacked(dst, (*[blockLen]uint32)(rest))
	}
	return appendVarints(dst, rest)
}

// readPositions is the reverse of appendPositions. It follows readPostings.
func (b *block) readPositions(in *input) {
	total := b.total(0, b.n)
	if total > blockLen*len(in.data) { // more than any bytes could hold
		in.broken = true
		return
	}
	b.positions = slices.Grow(b.positions[:0], total)[:total]
	rest := b.positions
	for ; len(rest) >= blockLen; rest = rest[blockLen:] {
		in.packed((*[blockLen]uint32)(rest))
	}
	in.varints(rest)
}

// renumber gives each document the number that a table has for it, and removes
// those whose number is dropped.
func (b *block) renumber(numbers []uint32) {
	var kept, read, written int
	for i, doc := range b.docs[:b.n] {
		count := b.counts[i]
		if numbers[doc] != dropped {
			b.docs[kept], b.counts[kept] = numbers[doc], count
			kept++
			if len(b.positions) > 0 {
				written += copy(b.positions[written:], b.positions[read:read+int(count)])
			}
		}
		read += int(count)
	}
	b.n = kept
	b.positions = b.positions[:written]
}

// dropped is the number of a document that is left out.
const dropped = ^uint32(0)

// fill moves the postings of another block to b, with base added to each document. It
// calls flush whenever b is full, which must reset b.
func (b *block) fill(from *block, base uint32, flush func()) {
	positions := from.positions
	for at := 0; at < from.n; {
		n := min(from.n-at, blockLen-b.n)
		for i, doc := range from.docs[at : at+n] {
			b.docs[b.n+i] = doc + base
		}
		copy(b.counts[b.n:], from.counts[at:at+n])
		if len(positions) > 0 {
			total := from.total(at, at+n)
			b.positions = append(b.positions, positions[:total]...)
			positions = positions[total:]
		}
		at += n
		b.n += n
		if b.n == blockLen {
			flush()
		}
	}
}

// appendAscending appends 128 ascending numbers, as the first and PACK of the gaps.
func appendAscending(dst []byte, values *[blockLen]uint32) []byte {
	var gaps [blockLen]uint32
	for i := 1; i < blockLen; i++ {
		gaps[i] = values[i] - values[i-1]
	}
	return appendPacked(le.AppendUint32(dst, values[0]), &gaps)
}

// ascending is the reverse of appendAscending.
func (in *input) ascending(values *[blockLen]uint32) {
	first := in.uint32()
	in.packed(values)
	addUp(values[:], first)
}

// addUp turns gaps into the numbers that they lead to from a start.
func addUp(gaps []uint32, sum uint32) {
	for i, gap := range gaps {
		sum += gap
		gaps[i] = sum
	}
}

func appendFixed(dst []byte, values []uint32) []byte {
	for _, v := range values {
		dst = le.AppendUint32(dst, v)
	}
	return dst
}

func (in *input) fixed(values []uint32) {
	for i := range values {
		values[i] = in.uint32()
	}
}
