package output

import (
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/width"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/text"
)

const (
	maxCell  = 48   // terminal columns
	heldRows = 1000 // are measured before any is shown
)

// cell is text that is safe to show, and the terminal columns that it takes.
type cell struct {
	text  string
	width int
}

// table aligns columns for a terminal. A later row that is wider than the held
// ones widens its column from there on.
type table struct {
	lines
	fields  []arrow.Field
	widths  []int
	held    [][]cell // starts with the header; nil once shown
	scratch []byte
}

func newTable(out io.Writer, fields []arrow.Field) *table {
	t := &table{lines: lines{out: out}, fields: fields, widths: make([]int, len(fields))}
	header := make([]cell, len(fields))
	for i, f := range fields {
		header[i] = newCell([]byte(f.Name))
		t.widths[i] = header[i].width
	}
	t.held = [][]cell{header}
	return t
}

// newCell escapes whatever a terminal would act on, and clips the rest.
func newCell(value []byte) cell {
	var shown strings.Builder
	var columns int
	var clipped cell
	for len(value) > 0 {
		r, size := utf8.DecodeRune(value)
		piece, takes := string(value[:size]), 1
		switch kind := width.LookupRune(r).Kind(); {
		case !unicode.IsGraphic(r) || (r == utf8.RuneError && size == 1):
			piece = strconv.QuoteToASCII(piece)
			piece = piece[1 : len(piece)-1]
			takes = len(piece)
		case r >= 0x300 && unicode.In(r, unicode.Mn, unicode.Me):
			takes = 0
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			takes = 2
		}
		if columns < maxCell {
			clipped = cell{shown.String(), columns}
		}
		columns += takes
		if columns > maxCell || shown.Len() > 16*maxCell {
			return cell{clipped.text + "…", clipped.width + 1}
		}
		shown.WriteString(piece)
		value = value[size:]
	}
	return cell{shown.String(), columns}
}

func (t *table) Write(batch arrow.RecordBatch) error {
	columns, err := cellsOf(batch, t.fields)
	for row := 0; err == nil && row < int(batch.NumRows()); row++ {
		cells := make([]cell, len(columns))
		for i, c := range columns {
			cells[i] = (cell{"NULL", 4})
			if !text.IsNull(c.values, row) {
				t.scratch = c.format(t.scratch[:0], row)
				cells[i] = newCell(t.scratch)
			}
			t.widths[i] = max(t.widths[i], cells[i].width)
		}
		if t.held == nil {
			err = t.show(cells)
			continue
		}
		t.held = append(t.held, cells)
		if len(t.held) > heldRows {
			err = t.showHeld()
		}
	}
	return err
}

// showHeld shows the header, a rule and the held rows.
func (t *table) showHeld() error {
	rule := make([]cell, len(t.widths))
	for i, w := range t.widths {
		rule[i] = cell{strings.Repeat("-", w), w}
	}
	rows := append([][]cell{t.held[0], rule}, t.held[1:]...)
	t.held = nil
	for _, row := range rows {
		if err := t.show(row); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) show(row []cell) error {
	spaces := 0 // owed before the next text, so that no line ends in them
	for i, c := range row {
		before, after := 0, t.widths[i]-c.width
		if class.Of(t.fields[i].Type).IsNumeric() {
			before, after = after, before
		}
		for spaces += before; c.text != "" && spaces > 0; spaces-- {
			t.buffer = append(t.buffer, ' ')
		}
		t.buffer, spaces = append(t.buffer, c.text...), spaces+after+2
	}
	return t.endLine()
}

func (t *table) Close() error {
	if t.held != nil {
		if err := t.showHeld(); err != nil {
			return err
		}
	}
	return t.flush()
}
