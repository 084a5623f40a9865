package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/analyzer"
)

// TextOptions are the settings of a new full-text index. Its fields are those of lance.TextOptions.
type TextOptions struct {
	Tokenizer                                    string
	Positions                                    bool
	MaxTokenLength                               int
	KeepCase, NoStem, KeepStopWords, KeepAccents bool
	MinGram, MaxGram                             int
	PrefixOnly                                   bool
}

// mostGram bounds the n-grams of a text, whose size grows with the square of their length.
const mostGram = 64

func (o TextOptions) settings() (analyzer.Settings, error) {
	s := analyzer.Defaults(cmp.Or(o.Tokenizer, analyzer.Simple))
	s.Positions, s.PrefixOnly = o.Positions, o.PrefixOnly
	s.TooLong = new(cmp.Or(o.MaxTokenLength, *s.TooLong))
	s.LowerCase, s.Fold = !o.KeepCase, !o.KeepAccents
	s.Stem = s.Stem && !o.NoStem
	s.DropStopWords = s.DropStopWords && !o.KeepStopWords
	s.MinGram = cmp.Or(o.MinGram, min(s.MinGram, cmp.Or(o.MaxGram, s.MaxGram)))
	s.MaxGram = cmp.Or(o.MaxGram, max(s.MaxGram, s.MinGram))
	switch {
	case !slices.Contains(analyzer.Tokenizers, s.Tokenizer):
		return s, fault.Input("--tokenizer is %s, not %q; have Lance build an index with any other", alternatives(analyzer.Tokenizers), s.Tokenizer)
	case s.Tokenizer != analyzer.NGram && (o.MinGram != 0 || o.MaxGram != 0 || o.PrefixOnly):
		return s, fault.Input("--min-gram, --max-gram and --prefix-only go only with --tokenizer ngram")
	case s.Tokenizer == analyzer.NGram && s.Positions:
		return s, fault.Input("n-grams have no positions; leave out --positions, or choose another --tokenizer")
	case s.MinGram < 1 || s.MinGram > s.MaxGram || s.MaxGram > mostGram:
		return s, fault.Input("--min-gram and --max-gram take numbers from 1 to %d, of which the first is not the greater", mostGram)
	case *s.TooLong < 1 || *s.TooLong > math.MaxInt32:
		return s, fault.Input("--max-token-length takes a number from 1 to %d", math.MaxInt32)
	}
	return s, nil
}
