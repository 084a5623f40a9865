package jsonb

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Encoder turns JSON text into stored documents, reusing its scratch space.
// The zero value is ready, and is for one goroutine at a time.
//
// Sizes precede contents and keys are sorted, so the text is first parsed into
// nodes, which are then written out.
type Encoder struct {
	text     []byte
	at       int
	payloads []byte // of strings and numbers
	open     []node // members of the containers being parsed
	closed   []node // members of finished containers, each container's in one run
}

type node struct {
	entry        uint32
	header       uint32 // of a container
	start        int    // in payloads, or for a container in closed
	key, keySize int    // in payloads, for a member of an object
}

// Append appends to dst the stored form of one JSON value. Text that is not
// JSON, or that repeats a key in an object, is an input error. As in Lance, NaN
// and Infinity count as numbers.
func (e *Encoder) Append(dst, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, fault.Input("invalid JSON: not UTF-8")
	}
	e.text, e.at = text, 0
	e.payloads, e.open, e.closed = e.payloads[:0], e.open[:0], e.closed[:0]
	root, err := e.parseValue(0)
	if err != nil {
		return nil, err
	}
	e.skipSpace()
	if e.at < len(text) {
		return nil, e.expected("the end of the value")
	}
	if root.header == 0 {
		dst = binary.BigEndian.AppendUint32(dst, headerScalar)
		dst = binary.BigEndian.AppendUint32(dst, root.entry)
	}
	return e.emit(dst, root), nil
}

func (e *Encoder) emit(dst []byte, n node) []byte {
	if n.header == 0 {
		return append(dst, e.payloads[n.start:][:n.entry&entrySize]...)
	}
	members := e.closed[n.start:][:n.header&headerCount]
	dst = binary.BigEndian.AppendUint32(dst, n.header)
	if n.header&headerObject != 0 {
		for _, m := range members {
			dst = binary.BigEndian.AppendUint32(dst, entryString|uint32(m.keySize))
		}
	}
	for _, m := range members {
		dst = binary.BigEndian.AppendUint32(dst, m.entry)
	}
	for _, m := range members {
		dst = append(dst, e.key(m)...)
	}
	for _, m := range members {
		dst = e.emit(dst, m)
	}
	return dst
}

func (e *Encoder) key(n node) []byte { return e.payloads[n.key:][:n.keySize] }

func (e *Encoder) expected(what string) error {
	return fault.Input("invalid JSON: expected %s at byte %d", what, e.at+1)
}

func (e *Encoder) skipSpace() {
	for c := e.peek(); c == ' ' || c == '\n' || c == '\t' || c == '\r'; c = e.peek() {
		e.at++
	}
}

func (e *Encoder) peek() byte {
	if e.at < len(e.text) {
		return e.text[e.at]
	}
	return 0
}

func (e *Encoder) accept(word string) bool {
	if len(e.text)-e.at < len(word) || string(e.text[e.at:e.at+len(word)]) != word {
		return false
	}
	e.at += len(word)
	return true
}

func (e *Encoder) parseValue(depth int) (node, error) {
	e.skipSpace()
	n := node{entry: entryNumber, start: len(e.payloads)}
	var err error
	switch {
	case e.accept(`"`):
		n.entry, err = entryString, e.parseString()
	case e.accept("{"):
		return e.parseContainer(headerObject, "}", depth)
	case e.accept("["):
		return e.parseContainer(headerArray, "]", depth)
	case e.accept("null"):
		n.entry = entryNull
	case e.accept("true"):
		n.entry = entryTrue
	case e.accept("false"):
		n.entry = entryFalse
	case e.accept("NaN"):
		e.payloads = append(e.payloads, tagNaN)
	case e.accept("Infinity"):
		e.payloads = append(e.payloads, tagInf)
	case e.accept("-Infinity"):
		e.payloads = append(e.payloads, tagNegInf)
	default:
		err = e.parseNumber()
	}
	if err != nil {
		return n, err
	}
	return sized(n, len(e.payloads)-n.start)
}

func sized(n node, size int) (node, error) {
	if size > entrySize {
		return n, fault.Input("a JSON value is larger than Lance's limit of 256 MiB")
	}
	n.entry |= uint32(size)
	return n, nil
}

func (e *Encoder) parseContainer(kind uint32, closer string, depth int) (node, error) {
	if depth >= MaxDepth {
		return node{}, fault.Input("a JSON value is nested more than %d levels deep", MaxDepth)
	}
	first, size := len(e.open), 4
	for e.skipSpace(); !e.accept(closer); e.skipSpace() {
		if len(e.open) > first && !e.accept(",") {
			return node{}, e.expected("',' or '" + closer + "'")
		}
		key := len(e.payloads)
		if kind == headerObject {
			if err := e.parseKey(); err != nil {
				return node{}, err
			}
			size += 4
		}
		keySize := len(e.payloads) - key
		member, err := e.parseValue(depth + 1)
		if err != nil {
			return node{}, err
		}
		member.key, member.keySize = key, keySize
		size += 4 + keySize + int(member.entry&entrySize)
		e.open = append(e.open, member)
	}

	members := e.open[first:]
	if kind == headerObject {
		slices.SortFunc(members, func(a, b node) int { return bytes.Compare(e.key(a), e.key(b)) })
		for i := 1; i < len(members); i++ {
			if key := e.key(members[i]); bytes.Equal(e.key(members[i-1]), key) {
				return node{}, fault.Input("invalid JSON: an object has the key %.40q twice", key)
			}
		}
	}
	n := node{entry: entryContainer, header: kind | uint32(len(members)), start: len(e.closed)}
	e.closed, e.open = append(e.closed, members...), e.open[:first]
	return sized(n, size)
}

func (e *Encoder) parseKey() error {
	e.skipSpace()
	if !e.accept(`"`) {
		return e.expected("a key in double quotes")
	}
	if err := e.parseString(); err != nil {
		return err
	}
	e.skipSpace()
	if !e.accept(":") {
		return e.expected("':'")
	}
	return nil
}

// parseString reads from after the opening quote.
func (e *Encoder) parseString() error {
	for {
		start := e.at
		for c := e.peek(); c >= ' ' && c != '"' && c != '\\'; c = e.peek() {
			e.at++
		}
		e.payloads = append(e.payloads, e.text[start:e.at]...)
		if e.accept(`"`) {
			return nil
		}
		if e.peek() != '\\' {
			return e.expected("a closing quote")
		}
		if r, ok := e.codeUnit(e.at); ok {
			e.unescapeRune(r)
			continue
		}
		e.at++
		i := strings.IndexByte(`"\/bfnrt`, e.peek())
		if i < 0 {
			return e.expected("an escape sequence")
		}
		e.payloads = append(e.payloads, "\"\\/\b\f\n\r\t"[i])
		e.at++
	}
}

const escapeLen = len(`\u0000`)

func (e *Encoder) codeUnit(at int) (rune, bool) {
	if len(e.text)-at < escapeLen || e.text[at] != '\\' || e.text[at+1] != 'u' {
		return 0, false
	}
	v, err := strconv.ParseUint(string(e.text[at+2:at+escapeLen]), 16, 16)
	return rune(v), err == nil
}

func (e *Encoder) unescapeRune(r rune) {
	if utf16.IsSurrogate(r) {
		low, _ := e.codeUnit(e.at + escapeLen)
		r = utf16.DecodeRune(r, low)
		if r == utf8.RuneError {
			// UTF-8 cannot hold half a pair. Lance keeps the escape as it was written.
			e.payloads = append(e.payloads, e.text[e.at:][:escapeLen]...)
			e.at += escapeLen
			return
		}
		e.at += escapeLen
	}
	e.payloads = utf8.AppendRune(e.payloads, r)
	e.at += escapeLen
}

func (e *Encoder) parseNumber() error {
	start, integer := e.at, true
	e.accept("-")
	if !e.accept("0") && !e.digits() {
		return e.expected("a value")
	}
	if e.accept(".") {
		integer = false
		if !e.digits() {
			return e.expected("a digit")
		}
	}
	if e.accept("e") || e.accept("E") {
		_ = e.accept("+") || e.accept("-")
		integer = false
		if !e.digits() {
			return e.expected("a digit")
		}
	}
	e.payloads = appendNumber(e.payloads, e.text[start:e.at], integer)
	return nil
}

func (e *Encoder) digits() bool {
	start := e.at
	for e.peek()-'0' <= 9 {
		e.at++
	}
	return e.at > start
}
