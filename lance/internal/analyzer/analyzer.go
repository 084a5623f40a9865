package analyzer

import (
	"strings"
	"unicode/utf8"
)

// englishStopWords are the words that Lance drops. They come from the English list of the
// Natural Language Toolkit.
const englishStopWords = `
a about above after again against all am an and any are as at be because been before being below between both but by can
did do does doing down during each few for from further had has have having he he'd he'll he's her here hers herself him
himself his how i i'd i'll i'm i've if in into is it it'd it'll it's its itself just me more most my myself now of off on
once only or other our ours ourselves out over own re same she she'd she'll she's should should've so some such than that
that'll the their theirs them themselves then there these they they'd they'll they're they've this those through to too
under until up very was we we'd we'll we're we've were what when where which while who whom why will with you you'd you'll
you're you've your yours yourself yourselves`

// Analyzer applies some settings. It is for one goroutine.
type Analyzer struct {
	Settings
	stopWords map[string]bool
	letters   []rune
	scratch   []byte
}

// New returns an analyzer for settings that ParseSettings accepts.
func New(s Settings) *Analyzer {
	a := &Analyzer{Settings: s, stopWords: map[string]bool{}}
	words := s.StopWords
	if words == nil {
		words = strings.Fields(englishStopWords)
	}
	for _, word := range words {
		a.stopWords[word] = s.DropStopWords
	}
	return a
}

// Term appends the term of a token to dst. It returns false if the token is dropped.
func (a *Analyzer) Term(dst, token []byte) (_ []byte, kept bool) {
	if a.TooLong != nil && len(token) >= *a.TooLong {
		return dst, false
	}
	if a.LowerCase {
		a.scratch = appendLower(a.scratch[:0], token)
		token = a.scratch
	}
	if a.Stem {
		token = a.stem(token)
	}
	if a.stopWords[string(token)] {
		return dst, false
	}
	if a.Fold {
		return appendFolded(dst, token), true
	}
	return append(dst, token...), true
}

// stem returns the stem of a token, in a.scratch.
func (a *Analyzer) stem(token []byte) []byte {
	a.letters = a.letters[:0]
	for _, r := range string(token) {
		a.letters = append(a.letters, r)
	}
	a.scratch = a.scratch[:0]
	for _, r := range stem(a.letters) {
		a.scratch = utf8.AppendRune(a.scratch, r)
	}
	return a.scratch
}
