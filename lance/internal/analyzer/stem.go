package analyzer

import (
	"slices"
	"strings"
)

// This is the English stemming algorithm of Snowball 3, also known as Porter2. The names
// of its steps and regions are those of the algorithm's description, at snowballstem.org.

// word is a word being stemmed. A y that counts as a consonant is a Y in it.
type word struct {
	letters []rune
	// r1 starts after the first consonant that follows a vowel, and r2 after the next such one.
	r1, r2 int
}

// irregular has the words that skip all steps.
var irregular = []rule{
	{"skis", "ski"}, {"skies", "sky"}, {"idly", "idl"}, {"gently", "gentl"}, {"ugly", "ugli"},
	{"early", "earli"}, {"only", "onli"}, {"singly", "singl"}, {"sky", "sky"}, {"news", "news"},
	{"howe", "howe"}, {"atlas", "atlas"}, {"cosmos", "cosmos"}, {"bias", "bias"}, {"andes", "andes"},
}

// beforeR1 has the prefixes after which R1 starts, whatever their letters.
var beforeR1 = []string{"arsen", "commun", "emerg", "gener", "inter", "later", "organ", "past", "univers"}

// rule replaces a suffix. In a list of rules, no suffix ends with that of an earlier one, so
// the first that fits is the longest.
type rule struct{ suffix, becomes string }

var step2Rules = []rule{
	{"ational", "ate"}, {"tional", "tion"}, {"enci", "ence"}, {"anci", "ance"}, {"abli", "able"}, {"entli", "ent"},
	{"izer", "ize"}, {"ization", "ize"}, {"ation", "ate"}, {"ator", "ate"}, {"alism", "al"}, {"aliti", "al"},
	{"alli", "al"}, {"fulness", "ful"}, {"ousli", "ous"}, {"ousness", "ous"}, {"iveness", "ive"}, {"iviti", "ive"},
	{"biliti", "ble"}, {"bli", "ble"}, {"ogist", "og"}, {"ogi", "og"}, {"fulli", "ful"}, {"lessli", "less"}, {"li", ""},
}

var step3Rules = []rule{
	{"ational", "ate"}, {"tional", "tion"}, {"alize", "al"}, {"icate", "ic"}, {"iciti", "ic"}, {"ical", "ic"},
	{"ful", ""}, {"ness", ""}, {"ative", ""},
}

var step4Suffixes = []string{
	"al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ism", "ate", "iti", "ous", "ive", "ize", "ion",
}

// stem returns the stem of a word, which it overwrites.
func stem(letters []rune) []rune {
	w := word{letters: letters}
	for _, r := range irregular {
		if len(letters) == len(r.suffix) && w.endsWith(r.suffix) {
			w.replace(r.suffix, r.becomes)
			return w.letters
		}
	}
	if len(letters) < 3 {
		return letters
	}
	if letters[0] == '\'' {
		w.letters = letters[1:]
	}
	marked := w.markConsonantY()
	w.findRegions()
	w.step0()
	w.step1a()
	w.step1b()
	w.step1c()
	w.step2()
	w.step3()
	w.step4()
	w.step5()
	for i, r := range w.letters {
		if marked && r == 'Y' {
			w.letters[i] = 'y'
		}
	}
	return w.letters
}

func isVowel(r rune) bool {
	return r == 'a' || r == 'e' || r == 'i' || r == 'o' || r == 'u' || r == 'y'
}

// markConsonantY marks each y that starts the word or follows a vowel, and says whether there is one.
func (w *word) markConsonantY() (marked bool) {
	for i, r := range w.letters {
		if r == 'y' && (i == 0 || isVowel(w.letters[i-1])) {
			w.letters[i] = 'Y'
			marked = true
		}
	}
	return marked
}

func (w *word) findRegions() {
	w.r1 = w.afterSyllable(0)
	for _, prefix := range beforeR1 {
		if len(prefix) <= len(w.letters) && w.hasBefore(len(prefix), prefix) {
			w.r1 = len(prefix)
		}
	}
	w.r2 = w.afterSyllable(w.r1)
}

// afterSyllable returns the place after the first vowel and consonant from a place on.
func (w *word) afterSyllable(from int) int {
	for i := from + 1; i < len(w.letters); i++ {
		if isVowel(w.letters[i-1]) && !isVowel(w.letters[i]) {
			return i + 1
		}
	}
	return len(w.letters)
}

// hasBefore says whether the letters before a place end with some ASCII text.
func (w *word) hasBefore(end int, text string) bool {
	if end < len(text) {
		return false
	}
	for i := 1; i <= len(text); i++ {
		if w.letters[end-i] != rune(text[len(text)-i]) {
			return false
		}
	}
	return true
}

func (w *word) endsWith(suffix string) bool { return w.hasBefore(len(w.letters), suffix) }

// firstSuffix returns the first of the suffixes that the word has, or "", and where it starts.
func (w *word) firstSuffix(suffixes ...string) (suffix string, start int) {
	for _, suffix := range suffixes {
		if w.endsWith(suffix) {
			return suffix, len(w.letters) - len(suffix)
		}
	}
	return "", len(w.letters)
}

// firstRule returns the first of the rules that fits, and where its suffix starts, or -1.
func (w *word) firstRule(rules []rule) (_ rule, start int) {
	for _, r := range rules {
		if w.endsWith(r.suffix) {
			return r, len(w.letters) - len(r.suffix)
		}
	}
	return rule{}, -1
}

// startsWithOneOf says whether the letters before a place are one of some words.
func (w *word) startsWithOneOf(end int, words ...string) bool {
	return slices.ContainsFunc(words, func(text string) bool { return len(text) == end && w.hasBefore(end, text) })
}

// follows says whether the letter before a place is one of some letters.
func (w *word) follows(at int, letters string) bool {
	return at > 0 && strings.ContainsRune(letters, w.letters[at-1])
}

func (w *word) hasVowelBefore(end int) bool {
	return slices.ContainsFunc(w.letters[:max(end, 0)], isVowel)
}

// shortSyllableBefore says whether a short syllable ends at a place.
func (w *word) shortSyllableBefore(end int) bool {
	if w.hasBefore(end, "past") {
		return true
	}
	if end < 2 || isVowel(w.letters[end-1]) || !isVowel(w.letters[end-2]) {
		return false
	}
	return end == 2 || !isVowel(w.letters[end-3]) && !w.follows(end, "wxY")
}

func (w *word) replace(suffix, with string) {
	w.letters = w.letters[:len(w.letters)-len(suffix)]
	for _, r := range with {
		w.letters = append(w.letters, r)
	}
}

// step0 removes a possessive.
func (w *word) step0() {
	suffix, _ := w.firstSuffix("'s'", "'s", "'")
	w.replace(suffix, "")
}

// step1a removes a plural.
func (w *word) step1a() {
	switch suffix, start := w.firstSuffix("sses", "ied", "ies", "us", "ss", "s"); suffix {
	case "sses":
		w.replace(suffix, "ss")
	case "ied", "ies":
		if start > 1 {
			w.replace(suffix, "i")
		} else {
			w.replace(suffix, "ie")
		}
	case "s":
		if w.hasVowelBefore(start - 1) {
			w.replace(suffix, "")
		}
	}
}

// step1b removes -ed and -ing.
func (w *word) step1b() {
	suffix, start := w.firstSuffix("eedly", "eed", "edly", "ed", "ingly", "ing")
	switch {
	case suffix == "":
	case suffix == "eed" || suffix == "eedly":
		if start >= w.r1 && !w.startsWithOneOf(start, "proc", "exc", "succ") {
			w.replace(suffix, "ee")
		}
	case suffix == "ing" && start == 2 && w.letters[1] == 'y' && !isVowel(w.letters[0]):
		w.replace("ying", "ie")
	case suffix == "ing" && w.startsWithOneOf(start, "inn", "out", "cann", "herr", "earr", "even"):
	case w.hasVowelBefore(start):
		w.replace(suffix, "")
		w.mendEnding()
	}
}

// mendEnding restores the e that -ed or -ing has displaced, or undoes the doubling before it.
func (w *word) mendEnding() {
	n := len(w.letters)
	switch {
	case w.endsWith("at") || w.endsWith("bl") || w.endsWith("iz"):
		w.replace("", "e")
	case n >= 2 && w.letters[n-1] == w.letters[n-2] && w.follows(n, "bdfgmnprt"):
		if !w.startsWithOneOf(n-2, "a", "e", "o") {
			w.letters = w.letters[:n-1]
		}
	case n == w.r1 && w.shortSyllableBefore(n):
		w.replace("", "e")
	}
}

// step1c turns a last y into i after a consonant that does not start the word.
func (w *word) step1c() {
	n := len(w.letters)
	if n > 2 && w.follows(n, "yY") && !isVowel(w.letters[n-2]) {
		w.letters[n-1] = 'i'
	}
}

func (w *word) step2() {
	r, start := w.firstRule(step2Rules)
	switch {
	case start < w.r1:
	case r.suffix == "ogi" && !w.follows(start, "l"):
	case r.suffix == "li" && !w.follows(start, "cdeghkmnrt"):
	default:
		w.replace(r.suffix, r.becomes)
	}
}

func (w *word) step3() {
	r, start := w.firstRule(step3Rules)
	if start >= w.r2 || start >= w.r1 && r.suffix != "ative" {
		w.replace(r.suffix, r.becomes)
	}
}

func (w *word) step4() {
	suffix, start := w.firstSuffix(step4Suffixes...)
	if start >= w.r2 && (suffix != "ion" || w.follows(start, "st")) {
		w.replace(suffix, "")
	}
}

func (w *word) step5() {
	suffix, start := w.firstSuffix("e", "l")
	silentE := suffix == "e" && (start >= w.r2 || start >= w.r1 && !w.shortSyllableBefore(start))
	doubleL := suffix == "l" && start >= w.r2 && w.follows(start, "l")
	if silentE || doubleL {
		w.replace(suffix, "")
	}
}
