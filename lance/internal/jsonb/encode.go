package jsonb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
)

// Encoder turns JSON text into stored documents, reusing its scratch space.
// The zero value is ready, and is for one goroutine at a time.
//
// Sizes precede contents and keys are sorted, so the text is first parsed into
// nodes, which are then written out.
type Encoder struct {
	scanner  text.Scanner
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
func (e *Encoder) Append(dst, value []byte) ([]byte, error) {
	if !utf8.Valid(value) {
		return nil, fault.Input("invalid JSON: not UTF-8")
	}
	e.scanner.DepthLimit = MaxDepth
	e.scanner.KeepLoneSurrogates = true // as Lance does
	e.scanner.Reset(value)
	e.payloads, e.open, e.closed = e.payloads[:0], e.open[:0], e.closed[:0]
	root, err := e.parseValue()
	if err == nil {
		err = e.scanner.End()
	}
	if err != nil {
		return nil, inputError(err)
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

// rewordings has the scanner's expectations that a JSON column's messages word otherwise.
var rewordings = map[string]string{
	"nothing more":   "the end of the value",
	"a comma or ]":   "',' or ']'",
	"a comma or }":   "',' or '}'",
	"a double quote": "a key in double quotes",
	"a colon":        "':'",
}

// inputError words an error of the scanner for a JSON column. Its caller quotes the
// value, so it names a byte and quotes nothing.
func inputError(err error) error {
	syntax, isSyntax := errors.AsType[*text.SyntaxError](err)
	switch {
	case isSyntax && syntax.Expected == "a valid escape":
		return fault.Input("invalid JSON: expected an escape sequence at byte %d", syntax.Offset+2) // after the backslash
	case isSyntax:
		return fault.Input("invalid JSON: expected %s at byte %d", cmp.Or(rewordings[syntax.Expected], syntax.Expected), syntax.Offset+1)
	case errors.Is(err, text.ErrJSON):
		return fault.Input("a JSON value is nested more than %d levels deep", MaxDepth)
	}
	return err
}

func (e *Encoder) parseValue() (node, error) {
	n := node{start: len(e.payloads)}
	var token []byte
	var err error
	switch e.scanner.Peek() {
	case '{':
		return e.parseContainer(headerObject)
	case '[':
		return e.parseContainer(headerArray)
	case '"':
		token, err = e.scanner.Quoted()
		n.entry = entryString
		e.payloads = append(e.payloads, token...)
	default:
		token, err = e.scanner.StrictLiteral()
		if err == nil {
			n.entry = e.addLiteral(token)
		}
	}
	if err != nil {
		return n, err
	}
	return sized(n, len(e.payloads)-n.start)
}

// addLiteral adds the payload of a literal, if it has one, and returns the type of its entry.
func (e *Encoder) addLiteral(token []byte) uint32 {
	switch string(token) {
	case "null":
		return entryNull
	case "true":
		return entryTrue
	case "false":
		return entryFalse
	case "NaN":
		e.payloads = append(e.payloads, tagNaN)
	default:
		e.payloads = appendNumber(e.payloads, token)
	}
	return entryNumber
}

func sized(n node, size int) (node, error) {
	if size > entrySize {
		return n, fault.Input("a JSON value is larger than Lance's limit of 256 MiB")
	}
	n.entry |= uint32(size)
	return n, nil
}

func (e *Encoder) parseContainer(kind uint32) (node, error) {
	first, size := len(e.open), 4
	parseMember := func(key []byte) error {
		keyStart := len(e.payloads)
		e.payloads = append(e.payloads, key...)
		member, err := e.parseValue()
		member.key, member.keySize = keyStart, len(key)
		size += 4 + len(key) + int(member.entry&entrySize)
		e.open = append(e.open, member)
		return err
	}
	var err error
	if kind == headerObject {
		err = e.scanner.Object(parseMember)
		size += 4 * (len(e.open) - first) // the entries of the keys
	} else {
		err = e.scanner.Array(func() error { return parseMember(nil) })
	}
	if err != nil {
		return node{}, err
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
