package output

import (
	"bytes"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/text"
)

// csv writes NULL as nothing and the empty string as "". A row of only NULLs
// starts with \N, or it would be an empty row.
type csv struct {
	lines
	fields  []arrow.Field
	guards  bool // formulas get text.Guard in front
	scratch []byte
}

func newCSV(out io.Writer, fields []arrow.Field, guards bool) *csv {
	c := &csv{lines: lines{out: out}, fields: fields, guards: guards}
	for i, f := range fields {
		if i > 0 {
			c.buffer = append(c.buffer, ',')
		}
		c.buffer = c.appendField(c.buffer, []byte(f.Name), true)
	}
	c.buffer = append(c.buffer, '\n')
	return c
}

func (c *csv) Write(batch arrow.RecordBatch) error {
	columns, err := cellsOf(batch, c.fields)
	for row := 0; err == nil && row < int(batch.NumRows()); row++ {
		start := len(c.buffer)
		for i, column := range columns {
			if i > 0 {
				c.buffer = append(c.buffer, ',')
			}
			if !text.IsNull(column.values, row) {
				c.scratch = column.format(c.scratch[:0], row)
				id := c.fields[i].Type.ID()
				c.buffer = c.appendField(c.buffer, c.scratch, id == arrow.STRING || id == arrow.LARGE_STRING)
			}
		}
		if commas := len(columns) - 1; len(c.buffer)-start == commas {
			c.buffer = append(append(c.buffer[:start], `\N`...), bytes.Repeat([]byte{','}, commas)...)
		}
		err = c.endLine()
	}
	return err
}

// needsQuotes covers every delimiter that a reader might try, outer spaces that
// it might drop, and in free text the signs that start a spreadsheet formula.
func needsQuotes(value []byte, freeText bool) bool {
	for _, c := range value {
		if c < ' ' || c == '"' || c == ',' || c == ';' || c == '|' {
			return true
		}
	}
	if !freeText {
		return false
	}
	return len(value) == 0 || len(bytes.TrimSpace(value)) != len(value) || string(value) == `\N` ||
		bytes.IndexByte([]byte("=+-@"), value[0]) >= 0 || bytes.HasPrefix(value, []byte("\ufeff"))
}

func (c *csv) appendField(dst, value []byte, freeText bool) []byte {
	guarded := freeText && c.guards && text.IsFormula(value)
	if !guarded && !needsQuotes(value, freeText) {
		return append(dst, value...)
	}
	dst = append(dst, '"')
	if guarded {
		dst = append(dst, text.Guard)
	}
	for {
		before, after, found := bytes.Cut(value, []byte{'"'})
		dst = append(append(dst, before...), '"')
		if !found {
			return dst
		}
		dst, value = append(dst, '"'), after
	}
}
