// Package textfile reads CSV, TSV and JSON Lines, as people and programs save
// them, straight into Arrow arrays.
//
// A delimited file is a header and then records. A field in double quotes may
// hold delimiters, line breaks and doubled quotes. A JSON Lines file has one
// object on each line. Either may be compressed with gzip or zstd.
//
// A column whose type the caller does not hint gets the type that fits all its
// values in all the files, which takes one pass before the one that reads.
package textfile

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/text"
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
	Format string // "csv", "tsv" or "jsonl"
	Open   func(context.Context) (store.File, error)
}

// layout is what differs between the formats.
type layout interface {
	// survey finds the file's columns and shows their values to their shapes.
	survey(ctx context.Context, f *file, c *catalog) error
	// rows returns a function that adds one row to builders, which has an entry
	// for each of the file's columns, nil where it is not wanted. It returns the
	// row's line, or 0 at the end.
	rows(f *file, in *lineBuffer, builders []*text.Builder) func() (int64, error)
}

// entry is a column, shared by the files that have it.
type entry struct {
	hinted arrow.DataType
	shape  *text.Shape // nil when hinted
}

// catalog holds the columns of all files by their folded names.
type catalog struct {
	hint    feed.Hint
	entries map[string]*entry
}

func (c *catalog) hinted(name string) arrow.DataType {
	if c.hint == nil {
		return nil
	}
	return c.hint(name)
}

// settles says whether a hint leaves nothing to infer.
func settles(hint arrow.DataType) bool {
	return hint != nil && hint.ID() != arrow.NULL && text.Parses(column.Plain(hint))
}

// infer returns the type of a column, or of a child of one, as feed.Hint says.
func (c *catalog) infer(shape *text.Shape, name string, children []string) arrow.DataType {
	var hint arrow.DataType
	if c.hint != nil {
		hint = c.hint(name, children...)
	}
	if settles(hint) {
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
func (c *catalog) add(f *file, name string) error {
	if len(f.names) == maxColumns {
		return fault.Input("%s has more than %d columns, which is the limit for text", f.Name, maxColumns)
	}
	key := strings.ToLower(strings.TrimSpace(name))
	if f.keys[key] { // another of the file's columns differs from this one only by case
		key = "\x00" + name
	}
	e := c.entries[key]
	if t := c.hinted(name); settles(t) {
		e = &entry{hinted: column.Plain(t)}
	} else if e == nil {
		e = &entry{shape: new(text.Shape)}
		c.entries[key] = e
	}
	f.keys[key], f.names, f.entries = true, append(f.names, name), append(f.entries, e)
	return nil
}

// file is the Feed of one Input.
type file struct {
	Input
	options Options
	layout  layout
	names   []string
	keys    map[string]bool
	entries []*entry // nil for a column that is left out
	schema  *arrow.Schema
	places  []int // of the schema's fields among names
	// optional lists, in order, the places of the columns that some rows leave out.
	optional []int
	gaps     []feed.Gap

	mu    sync.Mutex
	marks []mark
}

// mark notes a row that does not lie on the line after the previous row's.
type mark struct{ row, line int64 }

// Open settles the schemas of some files and returns a Feed for each.
func Open(ctx context.Context, inputs []Input, options Options, hint feed.Hint) ([]feed.Feed, error) {
	c := &catalog{hint: hint, entries: map[string]*entry{}}
	files := make([]*file, len(inputs))
	for i, input := range inputs {
		f := &file{Input: input, options: options, layout: new(delimited), keys: map[string]bool{}}
		if input.Format == "jsonl" {
			f.layout = new(jsonLines)
		}
		if err := f.layout.survey(ctx, f, c); err != nil {
			return nil, err
		}
		files[i] = f
	}
	feeds := make([]feed.Feed, len(files))
	for i, f := range files {
		var fields []arrow.Field
		for place, e := range f.entries {
			if e == nil {
				continue
			}
			t := e.hinted
			if t == nil {
				t = c.infer(e.shape, f.names[place], nil)
			}
			fields, f.places = append(fields, arrow.Field{Name: f.names[place], Type: t, Nullable: true}), append(f.places, place)
		}
		f.schema, feeds[i] = arrow.NewSchema(fields, nil), f
		f.findGaps()
	}
	return feeds, nil
}

// findGaps lists the optional columns and every child of a struct, since the survey
// does not look into a struct whose type is known.
func (f *file) findGaps() {
	for c, field := range f.schema.Fields() {
		if _, optional := slices.BinarySearch(f.optional, f.places[c]); optional {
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

func (f *file) Locate(_ int, row int64) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := sort.Search(len(f.marks), func(i int) bool { return f.marks[i].row > row }) - 1
	if i < 0 {
		return fmt.Sprintf("%s row %d", f.Name, row+1)
	}
	return fmt.Sprintf("%s line %d", f.Name, f.marks[i].line+row-f.marks[i].row)
}

func (f *file) mark(row, line int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n := len(f.marks); n == 0 || f.marks[n-1].row < row {
		f.marks = append(f.marks, mark{row, line})
	}
}

func (f *file) Read(ctx context.Context, _ int, columns []int) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if err := f.read(ctx, columns, yield); err != nil {
			yield(nil, err)
		}
	}
}

func (f *file) read(ctx context.Context, columns []int, yield func(arrow.RecordBatch, error) bool) error {
	in, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	builders, fields := make([]*text.Builder, len(f.names)), make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = feed.FieldOf(f.schema, c)
		if gap := f.gapOf(c); gap != nil {
			c = gap[0]
		}
		if builders[f.places[c]] == nil {
			builders[f.places[c]] = text.NewBuilder(f.schema.Field(c).Type, f.options.style())
		}
	}
	schema, next := arrow.NewSchema(fields, nil), f.layout.rows(f, in, builders)
	var row, line int64
	for more := true; more; {
		first, weighed := row, in.consumed()
		for row-first < batchRows {
			previous := line
			if line, err = next(); err != nil {
				return err
			}
			if more = line > 0; !more {
				break
			}
			if line != previous+1 || row == 0 {
				f.mark(row, line)
			}
			if row++; row%32 == 0 || in.consumed()-weighed > 64<<10 {
				if weighed = in.consumed(); sizeOf(builders) >= batchBytes {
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
			arrays[i] = builders[f.places[gap[0]]].Mask(gap[1:])
		}
	}
	finished := make([]arrow.Array, len(builders))
	for place, b := range builders {
		if b != nil {
			finished[place] = b.Finish()
		}
	}
	for i, c := range columns {
		if arrays[i] == nil {
			arrays[i] = finished[f.places[c]]
		}
	}
	return array.NewRecordBatch(schema, arrays, rows)
}

func (f *file) errorf(line int64, format string, args ...any) error {
	return fault.Input("%s line %d: %s", f.Name, line, fmt.Sprintf(format, args...))
}

// refused words a Builder's error.
func (f *file) refused(line int64, place int, err error, advice string) error {
	if e, ok := errors.AsType[*text.Error](err); ok {
		if advice == "" && !strings.Contains(e.Reason, ";") { // else it has its own
			advice = "; correct the value"
		}
		return fault.Input("%s line %d, column %q: %v%s", f.Name, line, f.names[place]+e.Path, e, advice)
	}
	return err
}
