package textfile

import (
	"strings"

	"github.com/lakegraft/graft/internal/arrays/text"
)

// A column keeps to one order of day and month in all files of a source, and to one
// decimal mark within a file. A value that has only one reading is parsed at once and
// noted, and the first value that shows the opposite convention fails the read. For a
// number with two readings, such as 1,234, a second reader looks ahead for a number that
// settles it. So the outcome never depends on the order of the rows. This file holds one
// pass to its own values, and habits.go holds the passes to each other.

// observation is a value that showed how a column is written, and where it stands.
type observation struct {
	file  string
	line  int64
	value string // quoted
}

type observationKey struct {
	column     string
	convention text.Convention
}

// observations holds the first value of each column that showed each convention.
type observations map[observationKey]observation

// add notes a value, and returns an earlier one that showed the opposite convention, if
// any.
func (first observations) add(key observationKey, seen observation) (opposite observation, found bool) {
	if _, known := first[key]; !known {
		first[key] = seen
	}
	key.convention = key.convention.Opposite()
	opposite, found = first[key]
	return opposite, found
}

// contextError is a failure of a columnContext, which needs no more wording.
type contextError struct{ error }

// columnContext is the text.Context of one column during a pass.
type columnContext struct {
	pass    *pass
	ordinal int
	mark    text.Convention // once DecimalMark has found it
}

func (c *columnContext) Observe(path string, convention text.Convention, value []byte) error {
	f := c.pass.in.file
	name := f.names[c.ordinal] + path
	key := observationKey{column: strings.ToLower(name), convention: convention}
	observations, cure := c.pass.dates, "write all its dates in one order"
	about := topic{kind: dates, column: key.column}
	if convention&text.EitherMark != 0 {
		key.column = name
		observations, cure = c.pass.marks, "write all its numbers with one decimal mark"
		about = topic{file: f, kind: numbers, column: name}
	}
	way := usual
	if convention == text.DecimalComma || convention == text.DayFirst {
		way = unusual
	}
	if err := c.pass.note(about, way); err != nil {
		return contextError{err}
	}
	seen := observation{file: f.Name, line: c.pass.currentLine(), value: text.Quote(value)}
	opposite, found := observations.add(key, seen)
	if !found {
		return nil
	}
	return contextError{f.columnErrorf(seen.line, name, "value %s %v, but %s in %s line %d %v; %s",
		seen.value, convention, opposite.value, opposite.file, opposite.line, convention.Opposite(), cure)}
}

func (c *columnContext) DecimalMark() (text.Convention, error) {
	if c.mark != 0 {
		return c.mark, nil
	}
	f := c.pass.in.file
	d, isDelimited := f.layout.(*delimited)
	if !isDelimited {
		return text.EitherMark, nil
	}
	if f.unchecked && f.Splits() > 1 { // or else every process might read all of the file
		return 0, contextError{f.misguessed()}
	}
	marks, err := f.marks.of(c.pass.in.ctx, f, d, c.ordinal)
	if err != nil {
		return 0, contextError{err}
	}
	c.mark = marks
	return marks, nil
}
