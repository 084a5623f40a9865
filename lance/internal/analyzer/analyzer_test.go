package analyzer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lakegraft/graft/internal/base/fault"
)

// termsOf writes each term of a text with its position.
func termsOf(v *Vocabulary, text string) string {
	var terms []string
	for i, term := range v.Append(nil, []byte(text)) {
		if term != Dropped {
			terms = append(terms, fmt.Sprint(string(v.At(term)), "@", uint32(i)*v.PositionStep()))
		}
	}
	return strings.Join(terms, " ")
}

// The interop tests compare far more with Lance itself.
func TestTerms(t *testing.T) {
	for _, c := range []struct{ settings, text, want string }{
		{`{}`, "The Cats and dogs_ran", "cat@1 dog@3 ran@4"},
		{`{}`, "being because no", "becaus@1 no@2"},
		{`{}`, "Café ½ Straße İ ΟΔΟΣ 東京 й", "cafe@0 12@1 strasse@2 i\u0307@3 οδοσ@4 東京@5 й@6"},
		{`{}`, "e\u0301x \ua7cb \U0001ccf0", "e@0 x@1 ɤ@2 0@3"},
		{`{}`, strings.Repeat("x", 39) + " " + strings.Repeat("x", 40), strings.Repeat("x", 39) + "@0"},
		{`{"max_token_length":null}`, strings.Repeat("x", 40), strings.Repeat("x", 40) + "@0"},
		{`{"custom_stop_words":["cat"]}`, "the cats", "the@0"},
		{`{"base_tokenizer":"whitespace"}`, "he'd cat's\va, b", "cat's\va,@1 b@2"},
		{`{"base_tokenizer":"raw"}`, "Two Words", "two word@0"},
		{`{"base_tokenizer":"raw"}`, "", "@0"},
		{`{"base_tokenizer":"ngram","min_ngram_length":2}`, "éb cd", "eb@0 eb @0 b @0 b c@0  c@0  cd@0 cd@0"},
		{`{"base_tokenizer":"ngram","min_ngram_length":1,"prefix_only":true}`, "xyzw", "x@0 xy@0 xyz@0"},
	} {
		settings, err := ParseSettings([]byte(c.settings))
		if got := termsOf(NewVocabulary(settings), c.text); err != nil || got != c.want {
			t.Errorf("%s: %q gives %q, want %q (%v)", c.settings, c.text, got, c.want, err)
		}
	}
}

func TestStems(t *testing.T) {
	const pairs = `added:add internal:internal interval:interval university:universiti organization:organiz emergency:emergenc
		evening:evening pasted:paste biologist:biolog skies:sky dying:die proceed:proceed agreed:agre hopping:hop hoping:hope
		cries:cri ties:tie gas:gas gaps:gap saying:say generously:generous conditional:condit hopefulness:hope controlling:control
		adoption:adopt formative:format 'tis:tis dogs':dog by:by`
	for pair := range strings.FieldsSeq(pairs) {
		word, want, _ := strings.Cut(pair, ":")
		if got := string(stem([]rune(word))); got != want {
			t.Errorf("%s has the stem %s, want %s", word, got, want)
		}
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	for settings, named := range map[string]string{
		`{"base_tokenizer":"jieba/default"}`:              "jieba/default",
		`{"lance_tokenizer":"json"}`:                      "json",
		`{"language":"French"}`:                           "French",
		`{"synonyms":true}`:                               "synonyms",
		`{"base_tokenizer":"ngram","min_ngram_length":0}`: "from 0 to 3",
		`{"stem":1}`:                                      "does not understand",
	} {
		if _, err := ParseSettings([]byte(settings)); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), named) {
			t.Errorf("%s: got %v", settings, err)
		}
	}
	if _, err := ParseSettings([]byte(`{"language":"French","stem":false,"remove_stop_words":false,"block_size":128,"skip_merge":false}`)); err != nil {
		t.Error("a language that no filter uses was refused:", err)
	}
}

func TestReleasesThatDiffer(t *testing.T) {
	s := Defaults(Simple)
	got := []string{s.DiffersIn(14), s.DiffersIn(13)}
	s.DropStopWords = false
	got = append(got, s.DiffersIn(11), s.DiffersIn(10))
	s.Stem = false
	got = append(got, s.DiffersIn(6), s.DiffersIn(4))
	if want := []string{"", "stop words", "", "stemming", "", "folding to ASCII"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTrigrams(t *testing.T) {
	trigrams := NewTrigrams()
	for range 2 { // the second text must not be taken for a repeat of the first
		if got, want := trigrams.Append(nil, []byte("0Aé0ae x-yz a™")), []uint32{1791, 15615, 20583, 24704}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestStringSetAgreesWithAMap(t *testing.T) {
	r, set, want := rand.New(rand.NewPCG(1, 1)), newStringSet(), map[string]uint32{}
	for range 50_000 {
		// Few letters give strings that differ only in their length, their tail or their middle.
		text := make([]byte, r.IntN(24))
		for range min(len(text), 3) {
			text[r.IntN(len(text))] = byte(r.IntN(3))
		}
		if _, seen := want[string(text)]; !seen {
			want[string(text)] = uint32(len(want))
		}
		if got := set.number(text); got != want[string(text)] {
			t.Fatalf("%q has the number %d, want %d", text, got, want[string(text)])
		}
	}
}

// FuzzTerms checks that any text gives valid terms, however it is cut into calls of Split.
func FuzzTerms(f *testing.F) {
	for tokenizer := range uint8(4) {
		f.Add(tokenizer, "'yying eed İß ''s' a\u0301 pasted")
	}
	f.Fuzz(func(t *testing.T, tokenizer uint8, text string) {
		settings := Defaults(Tokenizers[int(tokenizer)%len(Tokenizers)])
		settings.Stem = true
		whole, inParts := NewVocabulary(settings), NewVocabulary(settings)
		whole.split, inParts.split = make([]Token, 0, len(text)+1), make([]Token, 0, 1)
		got := termsOf(inParts, text)
		if got != termsOf(whole, text) || utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Errorf("%q gives %q", text, got)
		}
	})
}
