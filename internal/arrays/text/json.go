package text

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deeply JSON values may nest.
const MaxDepth = 64

// ErrJSON is wrapped by every error in the syntax of JSON.
var ErrJSON = errors.New("not valid JSON")

// Scanner reads JSON without allocating. Beyond the standard it accepts NaN and
// Infinity, which Python writes. It leaves checking UTF-8 to its caller.
type Scanner struct {
	data    []byte
	at      int
	depth   int
	scratch []byte
}

// Reset starts on data.
func (s *Scanner) Reset(data []byte) { s.data, s.at, s.depth = data, 0, 0 }

// Offset is the number of bytes that have been read.
func (s *Scanner) Offset() int { return s.at }

// Peek returns the next byte that is not white space, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\t' && c != '\r' && c != '\n') {
			return c
		}
	}
	return 0
}

func (s *Scanner) expected(what string) error {
	if s.at >= len(s.data) {
		return fmt.Errorf("%w: it ends where %s should follow", ErrJSON, what)
	}
	return fmt.Errorf("%w: expected %s at %s", ErrJSON, what, Quote(s.data[s.at:min(s.at+20, len(s.data))]))
}

// End fails unless only white space is left.
func (s *Scanner) End() error {
	s.Peek()
	if s.at < len(s.data) {
		return s.expected("nothing more")
	}
	return nil
}

// sequence calls each for every entry between two brackets.
func (s *Scanner) sequence(opening, closing byte, each func() error) error {
	if s.Peek() != opening {
		return s.expected(string(opening))
	}
	s.depth++
	if s.depth > MaxDepth {
		return fmt.Errorf("%w for graft: it nests more than %d levels deep", ErrJSON, MaxDepth)
	}
	s.at++
	for first := true; s.Peek() != closing; first = false {
		if !first {
			if s.Peek() != ',' {
				return s.expected("a comma or " + string(closing))
			}
			s.at++
		}
		if err := each(); err != nil {
			return err
		}
	}
	s.at++
	s.depth--
	return nil
}

func (s *Scanner) array(item func() error) error { return s.sequence('[', ']', item) }

// Object calls member with each key, which is valid until member reads the value.
func (s *Scanner) Object(member func(key []byte) error) error {
	return s.sequence('{', '}', func() error {
		key, err := s.quoted()
		if err != nil {
			return err
		}
		if s.Peek() != ':' {
			return s.expected("a colon")
		}
		s.at++
		return member(key)
	})
}

// quoted reads a string. The result is valid until the next one is read.
func (s *Scanner) quoted() ([]byte, error) {
	if s.Peek() != '"' {
		return nil, s.expected("a double quote")
	}
	s.at++
	out := s.scratch[:0]
	for {
		rest, n := s.data[s.at:], 0
		for n < len(rest) && rest[n] != '"' && rest[n] != '\\' && rest[n] >= ' ' {
			n++
		}
		s.at += n
		if n == len(rest) || rest[n] < ' ' {
			return nil, s.expected("a closing quote")
		}
		if rest[n] == '"' {
			s.at++
			if len(out) == 0 {
				return rest[:n], nil
			}
			out = append(out, rest[:n]...)
			s.scratch = out
			return out, nil
		}
		r, length := unescape(rest[n:])
		if length == 0 {
			return nil, s.expected("a valid escape")
		}
		s.at += length
		out = utf8.AppendRune(append(out, rest[:n]...), r)
	}
}

// unescape decodes the escape that opens s. Its length is 0 if it is invalid.
func unescape(s []byte) (r rune, length int) {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	for i := 0; len(s) > 1 && i < len(letters); i++ {
		if s[1] == letters[i] {
			return rune(meanings[i]), 2
		}
	}
	r = codeUnit(s)
	if r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	r = utf16.DecodeRune(r, codeUnit(s[6:]))
	if r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func codeUnit(s []byte) rune {
	if len(s) >= 6 && s[0] == '\\' && s[1] == 'u' {
		if v, err := strconv.ParseUint(view(s[2:6]), 16, 16); err == nil {
			return rune(v)
		}
	}
	return -1
}

// literal reads a number, true, false or null.
func (s *Scanner) literal() ([]byte, error) {
	s.Peek()
	rest, n := s.data[s.at:], 0
	for n < len(rest) && (isDigit(rest[n]) || rest[n] == '.' || rest[n] == '-' || rest[n] == '+' || isLetter(rest[n])) {
		n++
	}
	token := rest[:n]
	if _, ok := scanNumeral(token); !ok && !isSpecialFloat(token) {
		if word := view(token); word != "null" && word != "true" && word != "false" {
			return nil, s.expected("a value")
		}
	}
	s.at += n
	return token, nil
}

func isNull(literal []byte) bool { return view(literal) == "null" }

// Skip passes over one value and returns its text.
func (s *Scanner) Skip() (raw []byte, err error) {
	first := s.Peek()
	start := s.at
	switch first {
	case '{':
		err = s.Object(func([]byte) error { _, err := s.Skip(); return err })
	case '[':
		err = s.array(func() error { _, err := s.Skip(); return err })
	case '"':
		_, err = s.quoted()
	default:
		_, err = s.literal()
	}
	return s.data[start:s.at], err
}

// appendJSONString appends s as a JSON string.
func appendJSONString(dst, s []byte) []byte {
	const hexDigits = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i, c := range s {
		if c >= ' ' && c != '"' && c != '\\' && c != 0x7f {
			continue
		}
		dst, start = append(dst, s[start:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return append(append(dst, s[start:]...), '"')
}
