package fsst

import (
	"cmp"
	"slices"
)

// SampleSize is how many bytes of values are enough to train on.
const SampleSize = 16 << 10

// While training, codes below 256 are escaped bytes and the rest are symbols.
const trainingCodes = 512

// Train builds an encoder for values like those of sample. It also returns the
// size to which the encoder compresses the sample. The result depends on
// nothing but the sample.
func Train(sample [][]byte) (*Encoder, int) {
	t := &trainer{matcher: new(matcher), follows: make([]uint16, trainingCodes*trainingCodes)}
	t.install(nil)
	// Early rounds only seed later ones, so they see a part of the sample.
	for _, stride := range []int{8, 4, 2, 1, 1} {
		t.count(sample, stride, true)
		t.install(t.candidates(1 + 4/stride))
	}
	t.count(sample, 1, false)
	t.install(t.candidates(1))

	general := &Encoder{stored: storeTable(t.symbols), matcher: t.matcher}
	paired := trainPairs(sample, t.follows[:1<<16])
	generalSize, pairedSize := general.measure(sample), paired.measure(sample)
	if pairedSize <= generalSize+generalSize/25 {
		return paired, pairedSize
	}
	return general, generalSize
}

func (e *Encoder) measure(sample [][]byte) int {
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
	follows []uint16 // how often one code followed another; all zero between rounds
	seen    []uint32 // the entries of follows that are not zero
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
			s := t.matcher.match(load(value, i), len(value)-i)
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
	m := t.matcher
	for i := range m.singles {
		m.singles[i] = escapeStep
	}
	for i := range m.long {
		m.long[i] = longSymbol{bytes: 1, spare: 8} // no shifted word has its low bit set
	}
	t.symbols = t.symbols[:0]
	for _, c := range ranked {
		if len(t.symbols) == maxSymbols {
			break
		}
		s := makeStep(len(t.symbols), c.length)
		if c.length == 1 {
			m.singles[c.bytes] = s
		} else if c.length > 2 {
			long := &m.long[slot(c.bytes)]
			if long.step != 0 {
				continue
			}
			spare := 64 - 8*c.length
			*long = longSymbol{c.bytes << spare, spare, s}
		}
		t.symbols = append(t.symbols, c.symbol)
	}
	for at := 0; at < len(m.short); at += len(m.singles) {
		copy(m.short[at:], m.singles[:])
	}
	for code, s := range t.symbols {
		if s.length == 2 {
			m.short[s.bytes] = makeStep(code, 2)
		}
	}
}

// trainPairs gives codes to the commonest bytes and the commonest pairs at even
// positions. pairUses is zeroed scratch space.
func trainPairs(sample [][]byte, pairUses []uint16) *Encoder {
	var (
		byteUses [256]int
		ranked   []candidate
	)
	for _, value := range sample {
		for i, b := range value {
			byteUses[b]++
			if i%2 == 1 {
				pair := uint64(value[i-1]) | uint64(b)<<8
				if pairUses[pair] == 0 {
					ranked = append(ranked, candidate{symbol: symbol{pair, 2}})
				}
				pairUses[pair] = min(pairUses[pair], 1<<16-2) + 1
			}
		}
	}
	for i := range ranked {
		ranked[i].gain = int(pairUses[ranked[i].bytes])
	}
	for b, uses := range byteUses {
		if uses > 0 {
			ranked = append(ranked, candidate{symbol{uint64(b), 1}, uses})
		}
	}
	rank(ranked)

	e := &Encoder{pairs: new([1 << 16]uint32)}
	for i := range e.singles {
		e.singles[i] = escapeStep
	}
	var symbols []symbol
	var singles []uint64
	for code, c := range ranked[:min(len(ranked), maxSymbols)] {
		symbols = append(symbols, c.symbol)
		if c.length == 1 {
			e.singles[c.bytes] = makeStep(code, 1)
			singles = append(singles, c.bytes)
		}
	}
	for _, b := range singles {
		for _, a := range singles {
			e.pairs[a|b<<8] = 2<<16 | uint32(byte(e.singles[a])) | uint32(byte(e.singles[b]))<<8
		}
	}
	for code, s := range symbols {
		if s.length == 2 {
			e.pairs[s.bytes] = 1<<16 | uint32(code)
		}
	}
	e.stored = storeTable(symbols)
	return e
}
