package textfile

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/text"
)

// nullMarker, without quotes, is always NULL. It lets a row of NULLs be told
// from an empty row.
const nullMarker = `\N`

// delimited is the layout of CSV and TSV.
type delimited struct {
	dialect
	firstLine int64 // after the header
}

func (d *delimited) splitter() *splitter {
	s := newSplitter(d.delimiter)
	s.padded = d.padded
	return s
}

func (d *delimited) settle(f *file, in *lineBuffer, c *catalog) error {
	for !in.eof && len(in.rest) < 64<<10 {
		if err := in.more(); err != nil {
			return err
		}
	}
	if err := f.checkStart(in.rest); err != nil {
		return err
	}
	delimiters, first := []byte(",;\t|"), int64(f.options.HeaderLine)
	if f.Format == "tsv" {
		delimiters = []byte("\t,;|")
	}
	if rest, ok := bytes.CutPrefix(in.rest, []byte("sep=")); ok && len(rest) > 1 && (rest[1] == '\r' || rest[1] == '\n') &&
		bytes.IndexByte(delimiters, rest[0]) >= 0 {
		delimiters, first = []byte{rest[0]}, max(first, 2) // Excel's way to name it
	}
	if given := f.options.delimiter(); given != 0 {
		delimiters = []byte{given}
	}
	if err := in.skipLines(first); err != nil {
		return err
	}
	if f.options.HeaderLine > 0 && in.total > 0 && in.eof && len(in.rest) == 0 {
		return fault.Input("%s has no line %d; check --header-line", f.Name, first)
	}
	d.dialect = detect(in, delimiters, f.options.HeaderLine > 0, c)
	return in.skipLines(d.headerLine)
}

func (d *delimited) survey(ctx context.Context, f *file, c *catalog) error {
	in, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	if err := d.settle(f, in, c); err != nil {
		return err
	}
	s := d.splitter()
	s.padded = true
	for len(s.fields) == 0 || isEmptyRow(s.fields) {
		if d.headerLine, err = s.next(in); err != nil || d.headerLine == 0 {
			return err
		}
	}
	d.firstLine, s.padded = in.line, d.padded
	unnamed, err := d.addColumns(f, s.fields, c)
	if err != nil || !slices.ContainsFunc(f.entries, func(e *entry) bool { return e.shape != nil }) {
		return err
	}
	var scratch []byte
	for style := f.options.style(); ; {
		line, err := d.nextRow(f, in, s)
		if err != nil {
			return err
		}
		if line == 0 {
			break
		}
		for i, e := range f.entries {
			if e.shape != nil && !f.isNull(s.fields[i]) {
				e.shape.Add(s.fields[i].text(&scratch), style)
			}
		}
	}
	for _, i := range unnamed {
		if e := f.entries[i]; e.shape != nil && e.shape.Empty() {
			f.entries[i] = nil
		}
	}
	return nil
}

// addColumns reads the header, and returns the places that have no name.
func (d *delimited) addColumns(f *file, header []field, c *catalog) (unnamed []int, err error) {
	var scratch []byte
	seen := make(map[string]bool, len(header))
	for i, cell := range header {
		name := string(cell.text(&scratch))
		if !cell.quoted {
			name = strings.TrimSpace(name)
		}
		if name == "" {
			name, unnamed = fmt.Sprintf("column_%d", i+1), append(unnamed, i)
		}
		if seen[name] {
			return nil, f.errorf(d.headerLine, "the header has column %q twice; rename one, or give the header's line with --header-line", name)
		}
		seen[name] = true
		if err := c.add(f, name); err != nil {
			return nil, err
		}
	}
	return unnamed, nil
}

func isEmptyRow(fields []field) bool {
	for _, f := range fields {
		if f.quoted || !f.blank() {
			return false
		}
	}
	return true
}

// nextRow splits the next record that is not empty, and checks its width.
func (d *delimited) nextRow(f *file, in *lineBuffer, s *splitter) (int64, error) {
	for {
		line, err := s.next(in)
		if err != nil || line == 0 {
			return 0, err
		}
		if isEmptyRow(s.fields) {
			continue
		}
		if want := len(f.names); len(s.fields) < want || !isEmptyRow(s.fields[want:]) {
			return 0, f.errorf(line, "%d fields where the header on line %d has %d; quote values that hold %q, or check --delimiter and --header-line",
				len(s.fields), d.headerLine, want, string(d.delimiter))
		}
		return line, nil
	}
}

func (f *file) isNull(cell field) bool {
	if cell.quoted {
		return false
	}
	for _, marker := range f.options.Null {
		if string(cell.value) == marker {
			return true
		}
	}
	return len(cell.value) == 0 || string(cell.value) == nullMarker
}

func (d *delimited) rows(f *file, in *lineBuffer, builders []*text.Builder) func() (int64, error) {
	s := d.splitter()
	var scratch []byte
	return func() (int64, error) {
		if err := in.skipLines(d.firstLine); err != nil {
			return 0, err
		}
		line, err := d.nextRow(f, in, s)
		for i := 0; line > 0 && i < len(builders); i++ {
			b, cell := builders[i], s.fields[i]
			switch {
			case b == nil:
			case f.isNull(cell) || (!b.Verbatim() && cell.blank()):
				b.AppendNull()
			default:
				if err := b.Append(cell.text(&scratch)); err != nil {
					return 0, f.refused(line, i, err, f.advice(i, cell))
				}
			}
		}
		return line, err
	}
}

// advice suggests the cure for a refused cell that is a common mistake.
func (f *file) advice(place int, cell field) string {
	value := string(cell.value)
	switch strings.ToLower(value) {
	case "na", "n/a", "#n/a", "null", "none", "nan", "nat", "nil", "-", "?":
		return fmt.Sprintf("; if it means NULL, pass --null %q", value)
	case strings.ToLower(f.names[place]):
		return "; remove the repeated header"
	}
	return ""
}
