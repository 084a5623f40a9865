package analyzer

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// Dropped stands in place of a term's number for a token that gives no term.
const Dropped = math.MaxUint32

// Vocabulary numbers the terms of texts, from 0 in the order in which they first appear. It
// remembers the term of each token, so the filters run once for a word and not once for each
// use of it. It is for one goroutine.
type Vocabulary struct {
	*Analyzer
	tokens, terms stringSet
	termOf        []uint32 // by the token's number
	split         []Token
	term          []byte
}

// NewVocabulary returns an empty vocabulary, for settings that ParseSettings accepts.
func NewVocabulary(s Settings) *Vocabulary {
	return &Vocabulary{Analyzer: New(s), tokens: newStringSet(), terms: newStringSet(), split: make([]Token, 0, 256)}
}

// Append appends, for each token of a text, the number of its term or Dropped.
func (v *Vocabulary) Append(numbers []uint32, text []byte) []uint32 {
	for at, more := 0, true; more; {
		v.split, at, more = v.Split(v.split[:0], text, at)
		for _, t := range v.split {
			token := text[t.Start:t.End]
			n := v.tokens.number(token)
			if int(n) == len(v.termOf) {
				v.learn(token)
			}
			numbers = append(numbers, v.termOf[n])
		}
	}
	return numbers
}

func (v *Vocabulary) learn(token []byte) {
	var kept bool
	v.term, kept = v.Term(v.term[:0], token)
	number := uint32(Dropped)
	if kept {
		number = v.terms.number(v.term)
	}
	v.termOf = append(v.termOf, number)
}

// PositionStep is what each token adds to the position.
func (s Settings) PositionStep() uint32 {
	if s.Tokenizer == NGram {
		return 0
	}
	return 1
}

// Len returns the number of terms.
func (v *Vocabulary) Len() int { return len(v.terms.ends) - 1 }

// At returns the term with a number.
func (v *Vocabulary) At(number uint32) []byte { return v.terms.at(number) }

// Bytes is about the memory that the vocabulary holds.
func (v *Vocabulary) Bytes() int64 { return v.tokens.size() + v.terms.size() }

// stringSet numbers distinct strings. It is a hash table with open addressing. A slot has
// the start of its string, so that most lookups touch no other memory.
type stringSet struct {
	slots []slot
	shift uint8 // from a hash to a slot
	seed  uint64
	bytes []byte
	ends  []int // string i is bytes[ends[i]:ends[i+1]]
}

type slot struct {
	head   uint64 // the first eight bytes, padded with zeros
	length uint32 // one more than the string's, and 0 in an empty slot
	number uint32
}

func newStringSet() stringSet {
	const slotBits = 10
	return stringSet{slots: make([]slot, 1<<slotBits), shift: 64 - slotBits, seed: rand.Uint64(), ends: []int{0}}
}

func (s *stringSet) at(number uint32) []byte { return s.bytes[s.ends[number]:s.ends[number+1]] }

func (s *stringSet) size() int64 { return int64(16*len(s.slots) + cap(s.bytes) + 12*cap(s.ends)) }

// head returns the first eight bytes of a string, padded with zeros.
func head(text []byte) uint64 {
	if cap(text) < 8 {
		var padded [8]byte
		copy(padded[:], text)
		return binary.LittleEndian.Uint64(padded[:])
	}
	unused := 8 * uint(8-min(len(text), 8))
	return binary.LittleEndian.Uint64(text[:8]) & (math.MaxUint64 >> unused)
}

// number returns the number of a string, which it adds if it is new.
func (s *stringSet) number(text []byte) uint32 {
	want := slot{head: head(text), length: uint32(len(text)) + 1}
	for at := s.home(text, want.head); ; at = (at + 1) & (len(s.slots) - 1) {
		found := &s.slots[at]
		if found.head == want.head && found.length == want.length && (len(text) <= 8 || bytes.Equal(text, s.at(found.number))) {
			return found.number
		}
		if found.length == 0 {
			want.number = uint32(len(s.ends) - 1)
			*found = want
			s.add(text)
			return want.number
		}
	}
}

// home returns the slot at which the search for a string starts.
func (s *stringSet) home(text []byte, head uint64) int {
	var tail uint64
	if len(text) > 16 {
		tail = xxh3.HashSeed(text, s.seed)
	} else if len(text) > 8 {
		tail = binary.LittleEndian.Uint64(text[len(text)-8:])
	}
	high, low := bits.Mul64(head^s.seed, tail^0x9E3779B97F4A7C15)
	return int((high ^ low) * 0x9E3779B97F4A7C15 >> (s.shift & 63))
}

// add stores the string that was just given a slot, and keeps a third of the slots empty.
func (s *stringSet) add(text []byte) {
	s.bytes = append(s.bytes, text...)
	s.ends = append(s.ends, len(s.bytes))
	if 3*len(s.ends) <= 2*len(s.slots) {
		return
	}
	s.slots = make([]slot, 2*len(s.slots))
	s.shift--
	// Common words tend to appear early, so in this order they get their home slots.
	for number := range uint32(len(s.ends) - 1) {
		text := s.at(number)
		at := s.home(text, head(text))
		for s.slots[at].length != 0 {
			at = (at + 1) & (len(s.slots) - 1)
		}
		s.slots[at] = slot{head(text), uint32(len(text)) + 1, number}
	}
}
