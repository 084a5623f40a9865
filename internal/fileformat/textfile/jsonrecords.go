package textfile

import (
	"bytes"
	"regexp"

	"github.com/lakegraft/graft/internal/arrays/text"
)

// jsonForm is how a file sets its objects apart.
type jsonForm int

const (
	onePerLine jsonForm = iota // JSON Lines
	oneArray                   // [{...}, {...}], with line breaks anywhere
	indented                   // objects of many lines, one after the other, as jq prints them
)

var (
	// startsLikeJSON does not match a CSV header such as [id],[name].
	startsLikeJSON = regexp.MustCompile(`^\s*(\{|null[\r\n]|\[\s*(\{|null\s*[,\]]|\]\s*$))`)
	startsIndented = regexp.MustCompile(`^\{[ \t]*\r?\n`)
)

// jsonRecords cuts a JSON file into the texts of its objects. It holds only one at
// a time, so an array may be of any size.
type jsonRecords struct {
	in   *lineBuffer
	form jsonForm
	// started says that an item of the array has been read.
	started bool

	record  []byte
	line    int64 // on which record starts
	count   int64 // of the records so far, this one included
	scanner text.Scanner
	outline text.Outline
}

func newJSONRecords(in *lineBuffer) (*jsonRecords, error) {
	r := &jsonRecords{in: in}
	if !in.atStart() { // only files with one object on each line are cut
		return r, nil
	}
	first, err := in.skipSpace()
	if err != nil {
		return nil, err
	}
	if err := in.fillSample(0); err != nil {
		return nil, err
	}
	if first == '[' {
		r.form = oneArray
		err = in.file.checkStart(in.rest)
		in.rest = in.rest[1:]
	} else if startsIndented.Match(in.rest) {
		r.form = indented
	}
	return r, err
}

// currentLine is the line that the scanner has reached.
func (r *jsonRecords) currentLine() int64 {
	return r.line + int64(bytes.Count(r.record[:r.scanner.Offset()], []byte{'\n'}))
}

// next moves to the next record, and returns false at the end. It passes over
// null, which is how a tombstone of Kafka's is printed.
func (r *jsonRecords) next() (more bool, err error) {
	for r.in.consumed() < r.in.span.stop {
		switch r.form {
		case onePerLine:
			more, err = r.nextLine()
		case oneArray:
			more, err = r.nextItem()
		case indented:
			more, err = r.nextValue()
		}
		if !more || err != nil {
			return false, err
		}
		if len(r.record) > 0 && string(r.record) != "null" {
			r.count++
			return true, nil
		}
	}
	return false, nil
}

func (r *jsonRecords) nextLine() (bool, error) {
	in := r.in
	for len(in.rest) > 0 || !in.eof {
		size := bytes.IndexByte(in.rest, '\n') + 1
		if size == 0 && !in.eof {
			if err := in.more(); err != nil {
				return false, err
			}
			continue
		}
		if size == 0 {
			size = len(in.rest)
		}
		r.record = bytes.TrimSpace(in.rest[:size])
		r.line = in.line
		in.rest = in.rest[size:]
		in.line++
		return true, nil
	}
	return false, nil
}

// nextItem reads the comma before an item and the item, or the end of the array.
func (r *jsonRecords) nextItem() (bool, error) {
	in := r.in
	first, err := in.skipSpace()
	switch {
	case err != nil:
		return false, err
	case first == ']':
		in.rest = in.rest[1:]
		if _, err := in.skipSpace(); err != nil || len(in.rest) == 0 {
			return false, err
		}
		return false, in.file.errorf(in.line, "%s follows the end of the array; a file holds one array, or one object on each line", text.Quote(in.rest))
	case r.started && first == ',':
		in.rest = in.rest[1:]
	case r.started && len(in.rest) > 0:
		return false, in.file.errorf(in.line, "not valid JSON: expected a comma or ] at %s", text.Quote(in.rest))
	}
	r.started = true
	more, err := r.nextValue()
	if !more && err == nil {
		err = in.file.errorf(in.line, "the array is never closed; the file may be cut short")
	}
	return more, err
}

func (r *jsonRecords) nextValue() (bool, error) {
	in := r.in
	if _, err := in.skipSpace(); err != nil || len(in.rest) == 0 {
		return false, err
	}
	size := valueSize(in.rest)
	for size == len(in.rest) && !in.eof {
		if err := in.more(); err != nil {
			return false, err
		}
		size = valueSize(in.rest)
	}
	r.record = in.rest[:size]
	r.line = in.line
	in.rest = in.rest[size:]
	in.line += int64(bytes.Count(r.record, []byte{'\n'}))
	return true, nil
}

// valueSize returns where the JSON value that opens data ends, or len(data) if it
// may go on. It only pairs brackets and quotes, and leaves the rest to the scanner.
func valueSize(data []byte) int {
	depth := 0
	for at := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			for at++; at < len(data) && data[at] != '"'; at++ {
				if data[at] == '\n' { // the closing quote is missing
					return at
				}
				if data[at] == '\\' {
					at++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return max(at, 1)
			}
			depth--
			if depth == 0 {
				return at + 1
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return max(at, 1)
			}
		}
	}
	return len(data)
}

// skipSpace passes over white space, and returns the next byte, or 0 at the end.
func (in *lineBuffer) skipSpace() (byte, error) {
	for {
		for at, c := range in.rest {
			if c == '\n' {
				in.line++
			} else if c != ' ' && c != '\t' && c != '\r' {
				in.rest = in.rest[at:]
				return c, nil
			}
		}
		in.rest = nil
		if in.eof {
			return 0, nil
		}
		if err := in.more(); err != nil {
			return 0, err
		}
	}
}
