package textfile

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
	places []uint16 // of the marks that are not yet passed
	room   *markPlaces
}

// findMarksGo adds to the first count of places those of the marks from an offset on, and
// returns the new count.
func findMarksGo(places *markPlaces, count int, text []byte, from int, delimiter byte) int {
	isMark := [256]uint8{'"': 1, '\n': 1, '\r': 1}
	isMark[delimiter] = 1
	for at := from; at < len(text); at++ {
		places[count] = uint16(at)
		count += int(isMark[text[at]]) // without a branch, which could not be predicted
	}
	return count
}

// moveTo makes the window start where a buffer stands.
func (m *markedText) moveTo(in *lineBuffer, delimiter byte) {
	if m.room == nil {
		m.room = new(markPlaces)
	}
	m.text = in.rest[:min(len(in.rest), markBytes)]
	m.offset = in.consumed()
	m.places = m.room[:findMarks(m.room, m.text, delimiter)]
}

// splitMarked is split for the next record of a buffer. Its size is 0 if it is left to split.
func (s *splitter) splitMarked(in *lineBuffer) (size int, lines int64) {
	m := &s.marked
	if s.escape != 0 || s.padded || s.lastSize > markBytes/4 {
		return 0, 0
	}
	start := in.consumed() - m.offset
	if start < int64(len(m.text)) {
		size, lines = s.followMarks(int(start))
	}
	// The record may have been cut off by the end of the window.
	if size == 0 && start+markBytes/4 > int64(len(m.text)) && len(in.rest) > len(m.text)-int(min(start, markBytes)) {
		m.moveTo(in, s.delimiter)
		size, lines = s.followMarks(0)
	}
	return size, lines
}

// followMarks splits the record that starts at a place in the window, if it ends there too.
func (s *splitter) followMarks(first int) (size int, lines int64) {
	m := &s.marked
	for len(m.places) > 0 && int(m.places[0]) < first { // those of records that were left to split
		m.places = m.places[1:]
	}
	text, places, fields := m.text, m.places, s.fields[:0]
	for i, start := 0, first; i < len(places); i++ {
		end := int(places[i])
		if text[end] != '"' {
			fields = append(fields, field{value: text[start:end]})
		} else {
			if end != start {
				return 0, 0
			}
			escaped, broken := false, false
			for i++; ; i++ {
				if i+1 >= len(places) {
					return 0, 0
				}
				end = int(places[i]) + 1
				if text[end-1] != '"' {
					broken = broken || text[end-1] != s.delimiter
					continue
				}
				i++
				if int(places[i]) != end { // the field goes on after its closing quote
					return 0, 0
				}
				if text[end] != '"' {
					break
				}
				escaped = true
			}
			fields = append(fields, field{value: text[start+1 : end-1], quoted: true, escaped: escaped})
			if broken {
				lines += countBreaks(text[start:end])
			}
		}
		start = end + 1
		if text[end] == s.delimiter {
			continue
		}
		if text[end] == '\r' {
			if start == len(text) {
				return 0, 0
			}
			if text[start] == '\n' {
				start++
				i++
			}
		}
		m.places, s.fields, s.bareQuote = places[i+1:], fields, false
		return start - first, lines + 1
	}
	return 0, 0
}
