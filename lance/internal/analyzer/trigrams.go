package analyzer

import "slices"

// TrigramSettings has the filters through which an NGRAM index passes a whole text.
var TrigramSettings = Settings{Tokenizer: Raw, LowerCase: true, Fold: true}

// Trigrams finds the keys of an NGRAM index. It is for one goroutine.
type Trigrams struct {
	*Analyzer
	text []byte
	// seen has a bit for each key that the current text has had.
	seen []uint64
}

// A key is three digits in base 37, of which 0 is unused.
const trigramBase = 37

// NewTrigrams returns a Trigrams.
func NewTrigrams() *Trigrams {
	const keys = 256 * (trigramBase*trigramBase + trigramBase + 1) // see trigramDigit
	return &Trigrams{Analyzer: New(TrigramSettings), seen: make([]uint64, keys/64+1)}
}

// trigramDigit returns the digit of an ASCII letter or digit. A capital can come out of
// folding, as for "™". Lance then lets the byte wrap around, in queries too.
func trigramDigit(c byte) uint32 {
	if c <= '9' {
		return uint32(c - '0' + 1)
	}
	return uint32(c - 'a' + 11)
}

// Append appends the key of each distinct run of three ASCII letters or digits in a text.
func (t *Trigrams) Append(keys []uint32, text []byte) []uint32 {
	t.text, _ = t.Term(t.text[:0], text)
	keys = slices.Grow(keys, min(len(t.text), 1<<16))
	before := len(keys)
	var first, second uint32
	var run int
	for _, c := range t.text {
		if byteClasses[c] != wordByte {
			run = 0
			continue
		}
		third := trigramDigit(c)
		key := (first*trigramBase+second)*trigramBase + third
		first, second = second, third
		run++
		if run >= 3 && t.seen[key/64]>>(key%64)&1 == 0 {
			t.seen[key/64] |= 1 << (key % 64)
			keys = append(keys, key)
		}
	}
	for _, key := range keys[before:] {
		t.seen[key/64] = 0
	}
	return keys
}
