package analyzer

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// isAlphanumeric is true of the characters that Unicode calls Alphabetic or Numeric.
func isAlphanumeric(r rune) bool {
	if unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.Is(unicode.Other_Alphabetic, r) {
		return true
	}
	i, _ := slices.BinarySearchFunc(newerAlphanumerics, r, func(s span, r rune) int { return cmp.Compare(s.last, r) })
	return i < len(newerAlphanumerics) && newerAlphanumerics[i].first <= r
}

// span is the characters from first to last.
type span struct{ first, last rune }

// appendLower puts each character in lower case by itself, so a final Σ becomes σ.
func appendLower(dst, text []byte) []byte {
	for _, r := range string(text) {
		switch {
		case 'A' <= r && r <= 'Z':
			dst = append(dst, byte(r)|0x20)
		case r < utf8.RuneSelf:
			dst = append(dst, byte(r))
		case r == 'İ': // the one character whose lower case is two
			dst = append(dst, "i\u0307"...)
		default:
			dst = utf8.AppendRune(dst, unicode.ToLower(shifted(r, newerLowerCase)))
		}
	}
	return dst
}

// spelledOut returns the ASCII spelling of a letter that Unicode does not decompose, or "".
func spelledOut(r rune) string {
	if r < 'Æ' || r > 'ſ' && r != 'ẞ' {
		return ""
	}
	return spellings[r]
}

var spellings = map[rune]string{
	'Æ': "AE", 'Ð': "D", 'Ø': "O", 'Þ': "TH", 'ß': "ss", 'æ': "ae", 'ð': "d", 'ø': "o", 'þ': "th",
	'Đ': "D", 'đ': "d", 'Ħ': "H", 'ħ': "h", 'ı': "i", 'ĸ': "k", 'Ł': "L", 'ł': "l", 'Ŋ': "N", 'ŋ': "n",
	'Œ': "OE", 'œ': "oe", 'Ŧ': "T", 'ŧ': "t", 'ſ': "s", 'ẞ': "SS",
}

// appendFolded replaces each character with the ASCII in its compatibility decomposition.
// A character that has none stays.
func appendFolded(dst, text []byte) []byte {
	for len(text) > 0 {
		if text[0] < utf8.RuneSelf {
			dst = append(dst, text[0])
			text = text[1:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		before := len(dst)
		dst = appendASCII(dst, shifted(r, newerFolds))
		if len(dst) == before {
			for _, part := range string(norm.NFKD.Properties(text).Decomposition()) {
				dst = appendASCII(dst, part)
			}
		}
		if len(dst) == before {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// appendASCII appends a character if it is ASCII, and otherwise its spelling, if it has one.
func appendASCII(dst []byte, r rune) []byte {
	if r < utf8.RuneSelf {
		return append(dst, byte(r))
	}
	return append(dst, spelledOut(r)...)
}

// mapping takes the characters from first to last to as many that start at to.
type mapping struct{ first, last, to rune }

// shifted applies whichever of some ascending mappings has a character, if any does.
func shifted(r rune, mappings []mapping) rune {
	for _, m := range mappings {
		if r < m.first {
			break
		}
		if r <= m.last {
			return r - m.first + m.to
		}
	}
	return r
}
