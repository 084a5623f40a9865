package analyzer

import "unicode/utf8"

// Token is a part of a text, as a range of bytes.
type Token struct{ Start, End int }

// Split appends the tokens of a text to dst, and returns them with the offset at which to
// go on. It starts at the offset from, and stops soon after dst is full, so that a long text
// needs little memory. more is false at the end of the text.
func (a *Analyzer) Split(dst []Token, text []byte, from int) (_ []Token, next int, more bool) {
	switch a.Tokenizer {
	case Simple:
		dst, next = splitWords(dst, text, from)
	case Whitespace:
		dst, next = splitAtSpaces(dst, text, from)
	case NGram:
		dst, next = a.splitGrams(dst, text, from)
	default:
		dst, next = append(dst, Token{0, len(text)}), len(text)
	}
	return dst, next, next < len(text)
}

// The classes of bytes, for the simple tokenizer.
const (
	separator = iota
	wordByte
	notASCII
)

var byteClasses = func() (classes [256]uint8) {
	for c := range classes {
		switch {
		case c >= utf8.RuneSelf:
			classes[c] = notASCII
		case '0' <= c && c <= '9', 'a' <= c|0x20 && c|0x20 <= 'z':
			classes[c] = wordByte
		}
	}
	return classes
}()

func splitWords(dst []Token, text []byte, at int) ([]Token, int) {
	for at < len(text) {
		start, width := at, 1
		for at < len(text) {
			class := byteClasses[text[at]]
			if class == wordByte {
				at++
				continue
			}
			if class == separator {
				break
			}
			r, size := utf8.DecodeRune(text[at:])
			if !isAlphanumeric(r) {
				width = size
				break
			}
			at += size
		}
		if at > start {
			dst = append(dst, Token{start, at})
			if len(dst) == cap(dst) {
				break
			}
		}
		at += width
	}
	return dst, at
}

// isSpace is true of ASCII white space as Rust has it, without the vertical tab.
func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\f' || c == '\r' }

func splitAtSpaces(dst []Token, text []byte, at int) ([]Token, int) {
	for ; at < len(text); at++ {
		start := at
		for at < len(text) && !isSpace(text[at]) {
			at++
		}
		if at > start {
			dst = append(dst, Token{start, at})
			if len(dst) == cap(dst) {
				break
			}
		}
	}
	return dst, at
}

func (a *Analyzer) splitGrams(dst []Token, text []byte, start int) ([]Token, int) {
	room := cap(dst)
	for start < len(text) {
		end := start
		for length := 1; length <= a.MaxGram && end < len(text); length++ {
			end = afterCharacter(text, end)
			if length >= a.MinGram {
				dst = append(dst, Token{start, end})
			}
		}
		if a.PrefixOnly {
			return dst, len(text)
		}
		start = afterCharacter(text, start)
		if len(dst) >= room {
			break
		}
	}
	return dst, start
}

func afterCharacter(text []byte, at int) int {
	at++
	for at < len(text) && !utf8.RuneStart(text[at]) {
		at++
	}
	return at
}
