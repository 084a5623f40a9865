package fsst

import (
	"cmp"
	"slices"
)

// SampleSize is how many bytes of values are enough to train on.
const SampleSize = 16 << 10

// While training, codes below 256 are escaped bytes and the rest are symbols.
const trainingCodes = 512

// Train returns a code for values like those of sample, and puts it in use.
// The result depends on nothing but the sample.
func (e *Encoder) Train(sample [][]byte) *Code {
	t := &e.trainer
	t.matcher, e.code = &e.matcher, nil
	t.install(nil)
	// Early rounds only seed later ones, so they see a part of the sample.
	for _, stride := range []int{8, 4, 2, 1, 1} {
		t.count(sample, stride, true)
		t.install(t.candidates(1 + 4/stride))
	}
	t.count(sample, 1, false)
	t.install(t.candidates(1))

	general := &Code{symbols: slices.Clone(t.symbols)}
	e.code = general
	size := e.Measure(sample)
	e.Use(t.trainPairs(sample))
	if e.Measure(sample) > size+size/25 {
		e.Use(general)
	}
	return e.code
}

// Measure returns the size to which the code in use compresses sample.
func (e *Encoder) Measure(sample [][]byte) int {
	var (
		out  []byte
		end  [1]int
		size int
	)
	for _, value := range sample {
		out = Encode(e, out[:0], value, []int{0, len(value)}, end[:])
		size += len(out)
	}
	return size
}

type trainer struct {
	matcher *matcher
	symbols []symbol
	uses    [trainingCodes]int
	follows [trainingCodes * trainingCodes]uint16 // how often one code followed another; all zero between rounds
	seen    []uint32                              // the entries of follows that are not zero
}

type candidate struct {
	symbol
	gain int
}

// count parses every stride-th value with the present table.
func (t *trainer) count(sample [][]byte, stride int, join bool) {
	clear(t.uses[:])
	for v := 0; v < len(sample); v += stride {
		value, previous := sample[v], -1
		for i := 0; i < len(value); {
			s := t.matcher.match(loadWord(value, i), len(value)-i)
			first := int(value[i])
			code := first
			if s.consumed() > 1 {
				code = 256 + int(byte(s))
				t.uses[first]++
			}
			t.uses[code]++
			if join && previous >= 0 {
				t.follow(previous, code)
				if code != first {
					t.follow(previous, first)
				}
			}
			previous, i = code, i+s.consumed()
		}
	}
}

func (t *trainer) follow(a, b int) {
	at := a*trainingCodes + b
	if t.follows[at] == 0 {
		t.seen = append(t.seen, uint32(at))
	}
	t.follows[at] = min(t.follows[at], 1<<16-2) + 1
}

func (t *trainer) symbol(code int) symbol {
	if code < 256 {
		return symbol{uint64(code), 1}
	}
	return t.symbols[code-256]
}

// candidates ranks the symbols just used, and those joined from two that were
// adjacent at least minUses times, by the bytes they would cover.
func (t *trainer) candidates(minUses int) []candidate {
	gains := make(map[symbol]int, 2*trainingCodes)
	for code, uses := range t.uses {
		if uses == 0 {
			continue
		}
		s := t.symbol(code)
		if s.length == 1 {
			uses *= 8 // a missing byte costs an escape, which is also slow to decode
		}
		gains[s] += uses * int(s.length)
	}
	for _, at := range t.seen {
		uses := int(t.follows[at])
		t.follows[at] = 0
		a, b := t.symbol(int(at/trainingCodes)), t.symbol(int(at%trainingCodes))
		if uses >= minUses && a.length < maxSymbolLen {
			s := symbol{a.bytes | b.bytes<<(8*a.length), min(a.length+b.length, maxSymbolLen)}
			gains[s] += uses * int(s.length)
		}
	}
	t.seen = t.seen[:0]
	ranked := make([]candidate, 0, len(gains))
	for s, gain := range gains {
		ranked = append(ranked, candidate{s, gain})
	}
	rank(ranked)
	return ranked
}

func rank(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int {
		if a.gain != b.gain {
			return b.gain - a.gain
		}
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.length, b.length))
	})
}

// install makes the best candidates the table.
func (t *trainer) install(ranked []candidate) {
	var taken [1 << hashBits]bool
	t.symbols = t.symbols[:0]
	for _, c := range ranked {
		if len(t.symbols) == maxSymbols {
			break
		}
		if c.length > 2 {
			if taken[slot(c.bytes)] {
				continue
			}
			taken[slot(c.bytes)] = true
		}
		t.symbols = append(t.symbols, c.symbol)
	}
	t.matcher.load(t.symbols)
}

// trainPairs gives codes to the commonest bytes and the commonest pairs at even positions.
func (t *trainer) trainPairs(sample [][]byte) *Code {
	clear(t.uses[:])
	for _, value := range sample {
		for i, b := range value {
			t.uses[b]++
			if i%2 == 1 {
				t.follow(int(value[i-1]), int(b))
			}
		}
	}
	ranked := t.candidates(1)
	c := &Code{paired: true}
	for _, best := range ranked[:min(len(ranked), maxSymbols)] {
		c.symbols = append(c.symbols, best.symbol)
	}
	return c
}
