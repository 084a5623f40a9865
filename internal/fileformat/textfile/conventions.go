package textfile

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
)

// A column keeps to one order of day and month in all files of a source, and to one
// decimal mark within a file. A value that has only one reading is parsed at once and
// noted, and the first value that shows the opposite convention fails the read. For a
// number with two readings, such as 1,234, a second reader looks ahead for a number that
// settles it. So the outcome never depends on the order of the rows.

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
type observations struct {
	mu    sync.Mutex
	first map[observationKey]observation
}

// add notes a value, and returns an earlier one that showed the opposite convention, if
// any.
func (s *observations) add(key observationKey, seen observation) (opposite observation, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = map[observationKey]observation{}
	}
	if _, known := s.first[key]; !known {
		s.first[key] = seen
	}
	key.convention = key.convention.Opposite()
	opposite, found = s.first[key]
	return opposite, found
}

// contextError is a failure of a columnContext, which needs no more wording.
type contextError struct{ error }

// columnContext is the text.Context of one column during a pass.
type columnContext struct {
	pass    *pass
	ordinal int
}

func (c columnContext) Observe(path string, convention text.Convention, value []byte) error {
	f := c.pass.in.file
	name := f.names[c.ordinal] + path
	key := observationKey{column: strings.ToLower(name), convention: convention}
	observations, cure := &f.observations, "write all its dates in one order"
	if convention&text.EitherMark != 0 {
		key.column = name
		observations, cure = &c.pass.marks, "write all its numbers with one decimal mark"
	}
	seen := observation{file: f.Name, line: c.pass.currentLine(), value: text.Quote(value)}
	opposite, found := observations.add(key, seen)
	if !found {
		return nil
	}
	return contextError{conflict{f.columnErrorf(seen.line, name, "value %s %v, but %s in %s line %d %v; %s",
		seen.value, convention, opposite.value, opposite.file, opposite.line, convention.Opposite(), cure)}}
}

// conflict is the error of a column that follows two opposite conventions.
type conflict struct{ error }

func (c conflict) Unwrap() error { return c.error }

func (c columnContext) DecimalMark() (marks text.Convention, err error) {
	p := c.pass
	d, isDelimited := p.in.file.layout.(*delimited)
	if !isDelimited {
		return text.EitherMark, nil
	}
	if p.ahead == nil {
		p.ahead, err = d.newLookahead(p.in.ctx, p.in.file)
	}
	if err == nil {
		marks, err = p.ahead.decimalMark(c.ordinal)
	}
	if err != nil {
		return 0, contextError{err}
	}
	return marks, nil
}

// lookahead is a second reader of a delimited file, which gathers the decimal marks
// of its numeric columns. It reads only as far as it must.
type lookahead struct {
	*records
	numeric []int             // ordinals
	marks   []text.Convention // by ordinal
	all     text.Convention
	done    bool
}

func (d *delimited) newLookahead(ctx context.Context, f *file) (*lookahead, error) {
	in, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	r, err := d.start(in)
	if err != nil {
		in.close()
		return nil, err
	}
	l := &lookahead{records: r, marks: make([]text.Convention, len(f.names))}
	for c, field := range f.schema.Fields() {
		if class.Of(field.Type).IsNumeric() {
			l.numeric = append(l.numeric, f.ordinals[c])
		}
	}
	return l, nil
}

// decimalMark returns the first mark that a column shows or, if it shows none, all
// those of the other columns.
func (l *lookahead) decimalMark(ordinal int) (text.Convention, error) {
	for l.marks[ordinal] == 0 && !l.done {
		line, err := l.nextRow()
		if err != nil {
			return 0, err
		}
		l.done = line == 0
		if !l.done {
			l.gather()
		}
	}
	if l.marks[ordinal] != 0 {
		return l.marks[ordinal], nil
	}
	return l.all, nil
}

func (l *lookahead) gather() {
	for _, ordinal := range l.numeric {
		cell := l.fields[ordinal]
		if l.marks[ordinal] != 0 || l.in.file.isNull(cell) {
			continue
		}
		if marks := text.DecimalMarks(l.text(cell)); marks != text.EitherMark {
			l.marks[ordinal] = marks
			l.all |= marks
		}
	}
}

// compareDateOrders parses the dates of all files, to find two that disagree on the
// order of day and month. It is for a source whose files are then read by separate
// processes, none of which would see the disagreement.
func compareDateOrders(ctx context.Context, files []*file) error {
	if len(files) < 2 || files[0].options.DateOrder != "" {
		return nil
	}
	return pool.Each(ctx, runtime.GOMAXPROCS(0), files, func(ctx context.Context, f *file) error {
		var dates []int
		for c, field := range f.schema.Fields() {
			if hasDates(field.Type) {
				dates = append(dates, c)
			}
		}
		if len(dates) == 0 {
			return nil
		}
		err := f.read(ctx, dates, func(arrow.RecordBatch, error) bool { return true })
		// A bad value is left to the task that needs its column.
		if _, isConflict := errors.AsType[conflict](err); !isConflict && errors.Is(err, fault.ErrInput) {
			return nil
		}
		return err
	})
}

func hasDates(t arrow.DataType) bool {
	if class.Of(t) == class.Instant {
		return true
	}
	return slices.ContainsFunc(column.Children(t), func(child arrow.Field) bool { return hasDates(child.Type) })
}
