package textfile

import (
	"bytes"
	"errors"
)

var (
	errPartial    = errors.New("the record may go on")
	errOpenQuote  = errors.New("a quoted field is never closed; the file may be cut short")
	errAfterQuote = errors.New("a quoted field goes on after its closing quote; write a quote inside quotes as two quotes")
	errTooWide    = errors.New("the record has too many fields")
)

type field struct {
	value           []byte
	quoted, doubled bool // doubled: value still has its quotes doubled
}

// text returns the field's value, in scratch if it must be rewritten.
func (f field) text(scratch *[]byte) []byte {
	if !f.doubled {
		return f.value
	}
	out := (*scratch)[:0]
	for rest := f.value; len(rest) > 0; {
		quote := bytes.IndexByte(rest, '"')
		if quote < 0 {
			out = append(out, rest...)
			break
		}
		out, rest = append(out, rest[:quote+1]...), rest[quote+2:]
	}
	*scratch = out
	return out
}

func (f field) blank() bool {
	return len(f.value) == 0 || (f.value[0] <= ' ' && len(bytes.TrimSpace(f.value)) == 0)
}

// splitter cuts text into records and fields.
type splitter struct {
	delimiter byte
	padded    bool // spaces after a delimiter are not part of the field
	ends      [256]bool
	fields    []field
}

func newSplitter(delimiter byte) *splitter {
	s := &splitter{delimiter: delimiter}
	s.ends[delimiter], s.ends['\n'], s.ends['\r'] = true, true, true
	return s
}

// split sets fields to the record that opens data, and returns its size and the
// number of lines that it takes. Unless data is final, it may fail with errPartial.
func (s *splitter) split(data []byte, final bool) (size int, lines int64, err error) {
	s.fields = s.fields[:0]
	for at := 0; ; at++ {
		if len(s.fields) > 2*maxColumns {
			return 0, 0, errTooWide
		}
		start := at
		for start < len(data) && data[start] == ' ' && s.delimiter != ' ' && s.padded {
			start++
		}
		if at = start; at < len(data) && data[at] == '"' {
			f, end := quotedField(data[at:])
			if end < 0 && final {
				return 0, lines, errOpenQuote
			} else if end < 0 {
				return 0, 0, errPartial
			}
			s.fields, lines = append(s.fields, f), lines+countBreaks(f.value)
			for at += end; at < len(data) && !s.ends[data[at]]; at++ {
				if data[at] != ' ' {
					return 0, lines, errAfterQuote
				}
			}
		} else {
			for at < len(data) && !s.ends[data[at]] {
				at++
			}
			s.fields = append(s.fields, field{value: data[start:at]})
		}
		switch {
		case at < len(data) && data[at] == s.delimiter:
		case at+1 >= len(data) && !final:
			return 0, 0, errPartial
		case at+1 < len(data) && data[at] == '\r' && data[at+1] == '\n':
			return at + 2, lines + 1, nil
		default:
			return min(at+1, len(data)), lines + 1, nil
		}
	}
}

// quotedField returns the field that opens data and its size, or -1.
func quotedField(data []byte) (f field, size int) {
	for at := 1; ; at += 2 {
		quote := bytes.IndexByte(data[at:], '"')
		if quote < 0 {
			return f, -1
		}
		if at += quote; at+1 == len(data) || data[at+1] != '"' {
			f.value, f.quoted = data[1:at], true
			return f, at + 1
		}
		f.doubled = true
	}
}

// next splits the next record and returns its line, or 0 at the end.
func (s *splitter) next(in *lineBuffer) (int64, error) {
	for len(in.rest) > 0 || !in.eof {
		size, lines, err := s.split(in.rest, in.eof)
		if errors.Is(err, errPartial) {
			if err := in.more(); err != nil {
				return 0, err
			}
			continue
		}
		if err != nil {
			return 0, in.file.errorf(in.line+lines, "%v", err)
		}
		line, record := in.line, in.rest[:size]
		in.rest, in.line = in.rest[size:], line+lines
		return line, in.file.checkUTF8(record, line)
	}
	return 0, nil
}

// skipLines passes over the lines before line, whatever quotes they hold.
func (in *lineBuffer) skipLines(line int64) error {
	for in.line < line && (len(in.rest) > 0 || !in.eof) {
		end := bytes.IndexAny(in.rest, "\r\n")
		switch {
		case !in.eof && (end < 0 || end+1 == len(in.rest)):
			if err := in.more(); err != nil {
				return err
			}
			continue
		case end < 0:
			end = len(in.rest) - 1
		case bytes.HasPrefix(in.rest[end:], []byte("\r\n")):
			end++
		}
		in.rest, in.line = in.rest[end+1:], in.line+1
	}
	return nil
}
