package textfile

import (
	"bytes"
	"errors"
)

// recordStart tries the starts of lines, any of which may lie inside quotes. Read from such
// a place, the text soon shows a record of the wrong width, or a quote where none belongs.
// So it takes the first line from which good records reach to the end of the window.
func (d *delimited) recordStart(f *file, window []byte, final bool) (at int, sure bool) {
	s := newSplitter(d.Delimiter, f.options)
	s.padded = d.Padded
	first := nextLine(window, 0, final)
	for at = first; at > 0 && (final || at < len(window)/2); {
		good, broken := s.goodRecords(window[at:], len(f.names), final)
		if !broken && (final || good > len(window)/4) {
			return at, true
		}
		at = nextLine(window, at+good, final)
	}
	return first, false
}

// nextLine returns where the first line after an offset starts, or 0 if none does.
func nextLine(window []byte, from int, final bool) int {
	end := bytes.IndexAny(window[from:], "\r\n")
	if end < 0 {
		return 0
	}
	rest := window[from+end:]
	switch {
	case bytes.HasPrefix(rest, []byte("\r\n")):
		end++
	case string(rest) == "\r" && !final:
		return 0
	}
	return from + end + 1
}

// goodRecords returns the size of the records of a width that open data, and whether one
// that is not good follows them.
func (s *splitter) goodRecords(data []byte, width int, final bool) (good int, broken bool) {
	for good < len(data) {
		size, _, err := s.split(data[good:], final)
		if err != nil {
			return good, !errors.Is(err, errPartial)
		}
		fits := isEmptyRow(s.fields) || (len(s.fields) >= width && isEmptyRow(s.fields[width:]))
		if !fits || s.bareQuote {
			return good, true
		}
		good += size
	}
	return good, false
}
