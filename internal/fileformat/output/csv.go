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
	fields []arrow.Field
	guards bool // formulas get text.Guard in front
}

func newCSV(out io.Writer, fields []arrow.Field, guards bool) Writer {
	c := &csv{fields: fields, guards: guards}
	var header []byte
	for i, f := range fields {
		if i > 0 {
			header = append(header, ',')
		}
		header = c.appendField(header, []byte(f.Name), true)
	}
	return &rowText{lines: lines{out: out, buffer: append(header, '\n')}, schema: arrow.NewSchema(fields, nil), format: c.appendRows}
}

func (c *csv) appendRows(dst []byte, batch arrow.RecordBatch) ([]byte, error) {
	columns, err := cellsOf(batch, c.fields)
	if err != nil {
		return nil, err
	}
	var scratch []byte
	for row := range int(batch.NumRows()) {
		start := len(dst)
		for i, column := range columns {
			if i > 0 {
				dst = append(dst, ',')
			}
			if !text.IsNull(column.values, row) {
				scratch = column.format(scratch[:0], row)
				id := c.fields[i].Type.ID()
				dst = c.appendField(dst, scratch, id == arrow.STRING || id == arrow.LARGE_STRING)
			}
		}
		if commas := len(columns) - 1; len(dst)-start == commas {
			dst = append(append(dst[:start], `\N`...), bytes.Repeat([]byte{','}, commas)...)
		}
		dst = append(dst, '\n')
	}
	return dst, nil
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
