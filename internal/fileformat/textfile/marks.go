package textfile

import (
	"slices"

	"github.com/lakegraft/graft/internal/arrays/text"
)

//go:generate go run -C ../../../tools/kernels . -out ../../internal/fileformat/textfile/asm_amd64.s -stubs ../../internal/fileformat/textfile/asm_amd64.go -pkg textfile

// Most records are split without a look at each byte. A kernel lists the places of the
// delimiters, quotes and line breaks in a window of the text, and the splitter goes from one
// of these marks to the next. It leaves every record that is at all unusual to split.

// markBytes is the size of a window, which fits the CPU's first cache.
const markBytes = 16 << 10

// markPlaces has room for what findMarks writes beyond the marks that it finds.
type markPlaces [markBytes + 8]uint16

// markedText is a window of a lineBuffer, which is valid until that reads more.
type markedText struct {
	text   []byte
	offset int64    // of text in the file
	places []uint16 // of its marks
	passed int      // marks that lie before the next record, or some of them
	room   *markPlaces
}

// findMarksGo adds to the first count of places those of the marks from an offset on, and
// returns the new count.
func findMarksGo(places *markPlaces, count int, window []byte, from int, delimiter byte) int {
	isMark := [256]uint8{'"': 1, '\n': 1, '\r': 1}
	isMark[delimiter] = 1
	for at := from; at < len(window); at++ {
		places[count] = uint16(at)
		count += int(isMark[window[at]]) // without a branch, which could not be predicted
	}
	return count
}

// mark makes the window hold the start of the next record, and reports whether it is worth
// following the marks from there.
func (s *splitter) mark(in *lineBuffer) bool {
	const longRecord = markBytes / 8
	if s.escape != 0 || s.padded || s.lastSize > longRecord || len(in.rest) == 0 {
		return false
	}
	m := &s.marked
	left := m.offset + int64(len(m.text)) - in.consumed()
	if m.text == nil || left < int64(min(longRecord, len(in.rest))) {
		if m.room == nil {
			m.room = new(markPlaces)
		}
		m.text = in.rest[:min(len(in.rest), markBytes)]
		m.offset = in.consumed()
		m.places = m.room[:findMarks(m.room, m.text, s.delimiter)]
		m.passed = 0
	}
	for m.passed < len(m.places) && m.offset+int64(m.places[m.passed]) < in.consumed() {
		m.passed++
	}
	return true
}

// splitMarked is split for the next record of a buffer. Its size is 0 if it is left to split.
func (s *splitter) splitMarked(in *lineBuffer) (size int, lines int64) {
	if !s.mark(in) {
		return 0, 0
	}
	m := &s.marked
	start := int(in.consumed() - m.offset)
	s.recordCells = s.recordCells[:0]
	r := m.record(start, s.delimiter, &s.recordCells)
	if r.end == 0 {
		return 0, 0
	}
	m.passed = r.passed
	s.fields, s.bareQuote = s.fields[:0], false
	for _, cell := range s.recordCells {
		s.fields = append(s.fields, m.field(cell))
	}
	return r.end - start, r.lines
}

// markedRecord is where a record ends: in the window, among its marks, and after how many lines.
type markedRecord struct {
	end, passed int
	lines       int64
}

// record adds to cells those of the next record, which begins at start. The result is zero if
// the record is unusual or does not end in the window, and what was added then means nothing.
func (m *markedText) record(start int, delimiter byte, cells *[]text.Cell) (r markedRecord) {
	window, places := m.text, m.places
	for i := m.passed; i < len(places); i++ {
		end := int(places[i])
		cell := text.Cell{Start: uint16(start), End: uint16(end)}
		if window[end] == '"' {
			if end != start {
				return markedRecord{}
			}
			broken := false
			for i++; ; i++ {
				if i+1 >= len(places) {
					return markedRecord{}
				}
				end = int(places[i]) + 1
				if window[end-1] != '"' {
					broken = broken || window[end-1] != delimiter
					continue
				}
				i++
				if int(places[i]) != end { // the field goes on after its closing quote
					return markedRecord{}
				}
				if window[end] != '"' {
					break
				}
				cell.Escaped = true
			}
			cell.Start, cell.End, cell.Quoted = uint16(start+1), uint16(end-1), true
			if broken {
				r.lines += countBreaks(window[start:end])
			}
		}
		*cells = append(*cells, cell)
		start = end + 1
		if window[end] == delimiter {
			continue
		}
		if window[end] == '\r' {
			if start == len(window) {
				return markedRecord{}
			}
			if window[start] == '\n' {
				start++
				i++
			}
		}
		return markedRecord{end: start, passed: i + 1, lines: r.lines + 1}
	}
	return markedRecord{}
}

func (m *markedText) field(cell text.Cell) field {
	return field{value: m.text[cell.Start:cell.End], quoted: cell.Quoted, escaped: cell.Escaped}
}

// isBlank is isEmptyRow for cells.
func (m *markedText) isBlank(cells []text.Cell) bool {
	if first := cells[0]; first.Start < first.End && m.text[first.Start] > ' ' { // nearly every row
		return false
	}
	return !slices.ContainsFunc(cells, func(cell text.Cell) bool { return cell.Quoted || !m.field(cell).blank() })
}
