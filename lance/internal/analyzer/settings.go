package analyzer

import (
	"encoding/json"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
)

// The tokenizers.
const (
	Simple     = "simple"
	Whitespace = "whitespace"
	Raw        = "raw"
	NGram      = "ngram"
)

// Tokenizers lists those that this package has.
var Tokenizers = []string{Simple, Whitespace, Raw, NGram}

// Settings are the parameters of a full-text index, as Lance stores them in JSON.
type Settings struct {
	Documents string `json:"lance_tokenizer"` // "text" or "json"
	Tokenizer string `json:"base_tokenizer"`
	Language  string `json:"language"`
	Positions bool   `json:"with_position"`
	// TooLong is the size in bytes from which a token is dropped, or nil.
	TooLong       *int `json:"max_token_length"`
	LowerCase     bool `json:"lower_case"`
	Stem          bool `json:"stem"`
	DropStopWords bool `json:"remove_stop_words"`
	// StopWords replace those of the language, unless they are nil.
	StopWords  []string `json:"custom_stop_words"`
	Fold       bool     `json:"ascii_folding"`
	MinGram    int      `json:"min_ngram_length"`
	MaxGram    int      `json:"max_ngram_length"`
	PrefixOnly bool     `json:"prefix_only"`
}

// Defaults returns Lance's defaults for a tokenizer.
func Defaults(tokenizer string) Settings {
	words := tokenizer != NGram
	return Settings{
		Documents: "text", Tokenizer: tokenizer, Language: "English", TooLong: new(40),
		LowerCase: true, Stem: words, DropStopWords: words, Fold: true, MinGram: 3, MaxGram: 3,
	}
}

// neutralKeys are the parameters that do not bear on the terms of Tokenizers. Lance accepts
// the last four only with its tokenizer for code. Its releases 2 and 3 store skip_merge, an option of their build.
var neutralKeys = []string{"block_size", "skip_merge", "split_identifiers", "split_on_numerics", "preserve_original", "index_operators"}

// ParseSettings reads an index's parameters. It refuses those for which this package
// might not make Lance's terms.
func ParseSettings(data []byte) (Settings, error) {
	var given, known map[string]json.RawMessage
	s := Defaults(Simple)
	if json.Unmarshal(data, &given) != nil || json.Unmarshal(data, &s) != nil {
		return s, fault.Unsupported("graft does not understand the settings of its tokenizer")
	}
	_ = json.Unmarshal(s.JSON(), &known) // it was just encoded
	for key := range given {
		if known[key] == nil && !slices.Contains(neutralKeys, key) {
			return s, fault.Unsupported("graft does not know the setting %q of its tokenizer", key)
		}
	}
	usesLanguage := s.Stem || s.DropStopWords && s.StopWords == nil
	switch {
	case s.Documents != "text":
		return s, fault.Unsupported("graft does not have the tokenizer %q", s.Documents)
	case !slices.Contains(Tokenizers, s.Tokenizer):
		return s, fault.Unsupported("graft does not have the tokenizer %q", s.Tokenizer)
	case usesLanguage && s.Language != "English":
		return s, fault.Unsupported("graft has no stemmer or stop words for the language %q", s.Language)
	case s.Tokenizer == NGram && (s.MinGram < 1 || s.MinGram > s.MaxGram):
		return s, fault.Unsupported("its n-grams have from %d to %d characters", s.MinGram, s.MaxGram)
	}
	return s, nil
}

// JSON is the reverse of ParseSettings.
func (s Settings) JSON() []byte {
	data, _ := json.Marshal(s) // it has only plain values
	return data
}

// The first major versions of Lance in which a filter is as this package has it.
const (
	lanceFolds      = 6
	lanceStems      = 11
	lanceDropsWords = 14
)

// DiffersIn names a filter by which a major version of Lance would make other terms than
// this package does, or returns "" if there is none.
func (s Settings) DiffersIn(lance int) string {
	switch {
	case s.DropStopWords && s.StopWords == nil && lance < lanceDropsWords:
		return "stop words"
	case s.Stem && lance < lanceStems:
		return "stemming"
	case s.Fold && lance < lanceFolds:
		return "folding to ASCII"
	}
	return ""
}
