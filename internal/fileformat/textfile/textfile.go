package textfile

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store"
)

// The size of a batch, and the most columns that a file may have.
const (
	batchRows  = 64 << 10
	batchBytes = 6 << 20
	maxColumns = 10_000
)

// Input is one text file.
type Input struct {
	Name   string // for messages
	Format string // "csv", "tsv", "jsonl", or empty to go by the text
	Open   func(context.Context) (store.File, error)
}

// layout is what differs between the formats.
type layout interface {
	// survey finds the file's columns, and passes their values to the text.Shape that infers
	// the type of each.
	survey(in *lineBuffer, c *columnSet) error
	// style says how the file spells its values.
	style(options Options) text.Style
	// rows returns a function that adds one row to the builders of a pass, and
	// returns the row's line, or 0 at the end.
	rows(p *pass) (func() (int64, error), error)
}

// sharedColumn is a column, shared by the files that have it.
type sharedColumn struct {
	hinted arrow.DataType
	shape  *text.Shape // nil when hinted
}

// columnSet holds the columns of all files by their folded names.
type columnSet struct {
	hint    feed.Hint
	entries map[string]*sharedColumn
	keys    map[string]bool // of the file that is being surveyed
}

func (c *columnSet) hinted(name string) arrow.DataType {
	if c.hint == nil {
		return nil
	}
	return c.hint(name)
}

// hintSuffices says whether a hint leaves nothing to infer.
func hintSuffices(hint arrow.DataType) bool {
	return hint != nil && hint.ID() != arrow.NULL && text.Parses(column.Plain(hint))
}

// infer returns the type of a column, or of a child of one, as feed.Hint says.
func (c *columnSet) infer(shape *text.Shape, name string, children []string) arrow.DataType {
	var hint arrow.DataType
	if c.hint != nil {
		hint = c.hint(name, children...)
	}
	if hintSuffices(hint) {
		return column.Plain(hint)
	}
	t := shape.Type()
	if hint == nil || hint.ID() != arrow.NULL {
		return t
	}
	if shape.Empty() {
		return arrow.Null
	}
	if t.ID() != arrow.STRUCT {
		return t
	}
	fields := t.(*arrow.StructType).Fields()
	for i, f := range fields {
		fields[i].Type = c.infer(shape.Child(f.Name), name, append(children, f.Name))
	}
	return arrow.StructOf(fields...)
}

// add gives f a column.
func (c *columnSet) add(f *file, name string) error {
	if len(f.names) == maxColumns {
		return fault.Input("%s has more than %d columns, which is the limit for text", f.Name, maxColumns)
	}
	key := strings.ToLower(strings.TrimSpace(name))
	if c.keys[key] { // another of the file's columns differs from this one only by case
		key = "\x00" + name
	}
	e := c.entries[key]
	if t := c.hinted(name); hintSuffices(t) {
		e = &sharedColumn{hinted: column.Plain(t)}
	} else if e == nil {
		e = &sharedColumn{shape: new(text.Shape)}
		c.entries[key] = e
	}
	c.keys[key] = true
	f.names = append(f.names, name)
	f.entries = append(f.entries, e)
	return nil
}

// source is what the files that were opened together share.
type source struct {
	options      Options
	observations observations // of date orders
	// opened is the context of Open, for Locate, which is given none.
	opened context.Context
}

// file is the Feed of one Input.
type file struct {
	Input
	*source
	layout   layout
	isArray  bool // of JSON objects
	names    []string
	entries  []*sharedColumn // during Open; nil for a column that is left out
	schema   *arrow.Schema
	ordinals []int // of the schema's fields among names
	// optional lists, in order, the ordinals of the columns that some rows leave out.
	optional []int
	gaps     []feed.Gap
	lines    lineIndex
}

// Open settles the schemas of some files and returns a Feed for each.
func Open(ctx context.Context, inputs []Input, options Options, hint feed.Hint) ([]feed.Feed, error) {
	shared := &source{options: options, opened: ctx}
	c := &columnSet{hint: hint, entries: map[string]*sharedColumn{}, keys: map[string]bool{}}
	files := make([]*file, len(inputs))
	for i, input := range inputs {
		files[i] = &file{Input: input, source: shared}
		if err := files[i].survey(ctx, c); err != nil {
			return nil, err
		}
	}
	feeds := make([]feed.Feed, len(files))
	for i, f := range files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		f.settleSchema(c)
		feeds[i] = f
	}
	if options.Apart {
		return feeds, compareDateOrders(ctx, files)
	}
	return feeds, nil
}

func (f *file) survey(ctx context.Context, c *columnSet) error {
	in, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	if err := in.fillSample(); err != nil {
		return err
	}
	if f.Format == "jsonl" || (f.Format == "" && startsLikeJSON.Match(in.rest)) {
		f.layout = new(jsonLines)
	} else {
		f.layout = new(delimited)
	}
	clear(c.keys)
	return f.layout.survey(in, c)
}

// settleSchema needs the surveys of all files.
func (f *file) settleSchema(c *columnSet) {
	var fields []arrow.Field
	for ordinal, e := range f.entries {
		if e == nil {
			continue
		}
		t := e.hinted
		if t == nil {
			t = c.infer(e.shape, f.names[ordinal], nil)
		}
		fields = append(fields, arrow.Field{Name: f.names[ordinal], Type: t, Nullable: true})
		f.ordinals = append(f.ordinals, ordinal)
	}
	f.entries = nil
	f.schema = arrow.NewSchema(fields, nil)
	f.findGaps()
}

// findGaps lists the optional columns and every child of a struct, since the survey
// does not look into a struct whose type is known.
func (f *file) findGaps() {
	for c, field := range f.schema.Fields() {
		if _, optional := slices.BinarySearch(f.optional, f.ordinals[c]); optional {
			f.gaps = append(f.gaps, feed.Gap{c})
		}
		f.gaps = append(f.gaps, feed.ChildGaps(feed.Gap{c}, field.Type)...)
	}
}

// gapOf returns the gap whose mask a column of Read is, or nil.
func (f *file) gapOf(column int) feed.Gap {
	if column < f.schema.NumFields() {
		return nil
	}
	return f.gaps[column-f.schema.NumFields()]
}

func (f *file) Schema() *arrow.Schema { return f.schema }
func (f *file) Gaps() []feed.Gap      { return f.gaps }
func (f *file) Close() error          { return nil }
func (f *file) Splits() int           { return min(1, f.schema.NumFields()) }

func (f *file) Provenance() feed.Provenance { return feed.Provenance{} }

func (f *file) Read(ctx context.Context, _ int, columns []int, _ feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if err := f.read(ctx, columns, yield); err != nil {
			yield(nil, err)
		}
	}
}

// pass is one reading of a file.
type pass struct {
	in *lineBuffer
	// builders has an entry for each of the file's columns, nil where it is not wanted.
	builders []*text.Builder
	// currentLine is that of the value that a builder is parsing. The layout sets it.
	currentLine func() int64
	marks       observations // of decimal marks
	ahead       *lookahead   // nil until a number needs it
}

func (f *file) newPass(ctx context.Context) (*pass, error) {
	in, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	return &pass{in: in, builders: make([]*text.Builder, len(f.names))}, nil
}

func (p *pass) close() {
	p.in.close()
	if p.ahead != nil {
		p.ahead.in.close()
	}
}

func (f *file) read(ctx context.Context, columns []int, yield func(arrow.RecordBatch, error) bool) error {
	p, err := f.newPass(ctx)
	if err != nil {
		return err
	}
	defer p.close()
	in, builders := p.in, p.builders
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = feed.FieldOf(f.schema, c)
		if gap := f.gapOf(c); gap != nil {
			c = gap[0]
		}
		if ordinal := f.ordinals[c]; builders[ordinal] == nil {
			style := f.layout.style(f.options)
			style.Column = text.NewColumn(columnContext{p, ordinal})
			builders[ordinal] = text.NewBuilder(f.schema.Field(c).Type, style)
		}
	}
	next, err := f.layout.rows(p)
	if err != nil {
		return err
	}
	schema := arrow.NewSchema(fields, nil)
	var row, line int64
	for more := true; more; {
		first, weighed := row, in.consumed()
		for row-first < batchRows {
			previous := line
			line, err = next()
			if err != nil {
				return err
			}
			more = line > 0
			if !more {
				break
			}
			if line != previous+1 || row == 0 {
				f.lines.add(row, line)
			}
			row++
			if row%32 == 0 || in.consumed()-weighed > 64<<10 {
				weighed = in.consumed()
				if sizeOf(builders) >= batchBytes {
					break
				}
			}
		}
		if row > first && !yield(f.finish(schema, builders, columns, row-first), nil) {
			break
		}
	}
	return nil
}

func sizeOf(builders []*text.Builder) (size int) {
	for _, b := range builders {
		if b != nil {
			size += b.Size()
		}
	}
	return size
}

func (f *file) finish(schema *arrow.Schema, builders []*text.Builder, columns []int, rows int64) arrow.RecordBatch {
	arrays := make([]arrow.Array, len(columns))
	for i, c := range columns { // before Finish clears the builders
		if gap := f.gapOf(c); gap != nil {
			arrays[i] = builders[f.ordinals[gap[0]]].Mask(gap[1:])
		}
	}
	finished := make([]arrow.Array, len(builders))
	for ordinal, b := range builders {
		if b != nil {
			finished[ordinal] = b.Finish()
		}
	}
	for i, c := range columns {
		if arrays[i] == nil {
			arrays[i] = finished[f.ordinals[c]]
		}
	}
	return array.NewRecordBatch(schema, arrays, rows)
}

func (f *file) errorf(line int64, format string, args ...any) error {
	return fault.Input("%s line %d: "+format, append([]any{f.Name, line}, args...)...)
}

func (f *file) columnErrorf(line int64, column, format string, args ...any) error {
	return fault.Input("%s line %d, column %q: "+format, append([]any{f.Name, line, column}, args...)...)
}

// refused words a Builder's error.
func (f *file) refused(line int64, ordinal int, err error) error {
	e, ok := errors.AsType[*text.Error](err)
	if !ok {
		return err
	}
	if failed, ok := errors.AsType[contextError](e.Cause); ok {
		return failed.error
	}
	column := f.names[ordinal] + e.Path
	switch {
	case errors.Is(e.Cause, text.ErrMark):
		return f.columnErrorf(line, column, "%v; say which mark is decimal with --decimal point or --decimal comma", e)
	case errors.Is(e.Cause, text.ErrComma):
		return f.columnErrorf(line, column, "%v; if it has, pass --decimal comma", e)
	case errors.Is(e.Cause, text.ErrOrder):
		return f.columnErrorf(line, column, "%v; say which with --date-order dmy or --date-order mdy", e)
	case strings.Contains(e.Reason, ";"): // it has its own advice
		return f.columnErrorf(line, column, "%v", e)
	}
	return f.columnErrorf(line, column, "%v; correct the value", e)
}
