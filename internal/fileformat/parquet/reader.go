package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/feed"
)

// The size that a batch aims for.
const (
	batchRows  = 64 << 10
	batchBytes = 8 << 20
)

// File is the footer of a Parquet file. It holds nothing open and is safe for
// concurrent use. Its errors do not name the file, and are worded to follow it.
type File struct {
	schema  *arrow.Schema
	columns []*node
	groups  []rowGroup
	bySpark bool
	byGraft bool
}

// storageError is a failed read, which says nothing about the file's content.
type storageError struct{ error }

func (e storageError) Unwrap() error { return e.error }

func readFailure(err error) error {
	if errors.Is(err, io.EOF) {
		return errShort
	}
	return storageError{err}
}

// classify makes a fault.Input of whatever is wrong with the file's bytes.
func classify(err error) error {
	_, storage := errors.AsType[storageError](err)
	_, bug := errors.AsType[*fault.Bug](err)
	_, spill := errors.AsType[spillError](err)
	if err == nil || storage || spill || bug || errors.Is(err, fault.ErrUnsupported) || errors.Is(err, fault.ErrInput) {
		return err
	}
	return fault.Input("not a complete Parquet file (%v); write or copy it again", err)
}

// Open reads the footer of a file of size bytes. It takes INT96 timestamps as
// microseconds, but for those in nanoLeaves, which FindNanos gives.
func Open(r io.ReaderAt, size int64, nanoLeaves ...int) (*File, error) {
	f, err := open(r, size, func(leaf int) bool { return slices.Contains(nanoLeaves, leaf) }, false)
	return f, classify(err)
}

// OpenNanos is Open for a table's file, whose INT96 timestamps are known to need nanoseconds.
// It gives a shredded VARIANT as a struct, so that the other columns can be read.
func OpenNanos(r io.ReaderAt, size int64) (*File, error) {
	f, err := open(r, size, func(int) bool { return true }, true)
	return f, classify(err)
}

func open(r io.ReaderAt, size int64, nanos func(leaf int) bool, takesShredded bool) (*File, error) {
	encoded, err := readFooter(r, size)
	if err != nil {
		return nil, err
	}
	var meta footer
	decoder := thriftReader{data: encoded, wire: wireStruct}
	meta.read(&decoder)
	if decoder.err != nil {
		return nil, fmt.Errorf("footer: %w", decoder.err)
	}
	f := &File{bySpark: meta.bySpark, byGraft: meta.createdBy == writerName}
	f.columns, err = parseSchema(&meta, nanos, takesShredded)
	if err != nil {
		return nil, err
	}
	f.schema = arrow.NewSchema(fieldsOf(f.columns), nil)
	var leaves []*node
	for _, n := range f.columns {
		leaves = n.leaves(leaves)
	}
	for _, g := range meta.groups {
		if g.rows == 0 || len(leaves) == 0 {
			continue
		}
		if err := g.check(leaves, size); err != nil {
			return nil, err
		}
		if meta.omitsDictionaryHeaders() {
			g.padChunks(size)
		}
		f.groups = append(f.groups, g)
	}
	return f, nil
}

// padChunks makes room for a page header that the size of a chunk leaves out. The
// excess does no harm, since a reader stops at the chunk's last value.
func (g rowGroup) padChunks(fileSize int64) {
	const longestHeader = 100
	for i, c := range g.chunks {
		g.chunks[i].size = min(c.size+longestHeader, fileSize-c.offset)
	}
}

func readFooter(r io.ReaderAt, size int64) ([]byte, error) {
	const trailer, guess = 8, 64 << 10
	errNoFooter := errors.New("it has no footer at its end")
	if size < trailer+int64(len(magic)) {
		return nil, errNoFooter
	}
	tail := make([]byte, min(size, guess))
	if n, err := r.ReadAt(tail, size-int64(len(tail))); n < len(tail) {
		return nil, readFailure(err)
	}
	tail, end := tail[:len(tail)-trailer], tail[len(tail)-trailer:]
	length := int64(binary.LittleEndian.Uint32(end))
	switch {
	case string(end[4:]) == magicEncrypted:
		return nil, errEncrypted
	case string(end[4:]) != magic || length > size-trailer-int64(len(magic)):
		return nil, errNoFooter
	case length <= int64(len(tail)):
		return tail[int64(len(tail))-length:], nil
	}
	encoded := make([]byte, length)
	if n, err := r.ReadAt(encoded, size-trailer-length); n < len(encoded) {
		return nil, readFailure(err)
	}
	return encoded, nil
}

var errEncrypted = fault.Unsupported("encrypted Parquet files are not supported")

func (g rowGroup) check(leaves []*node, size int64) error {
	if g.rows < 0 || g.rows > 1<<40 || len(g.chunks) != len(leaves) {
		return errors.New("a row group does not match the schema")
	}
	for i, c := range g.chunks {
		switch leaf := leaves[i]; {
		case c.encrypted:
			return errEncrypted
		case c.external:
			return fault.Unsupported("its columns lie in other files; give those files instead")
		case c.offset < 0 || c.size < 0 || c.size > size || c.offset > size-c.size:
			return fmt.Errorf("column %q lies outside the file", leaf.field.Name)
		case c.physical != leaf.element.physical || c.entries < g.rows || (leaf.rep == 0 && c.entries != g.rows):
			return fmt.Errorf("column %q does not match the schema", leaf.field.Name)
		}
	}
	return nil
}

// ShareSchema makes f use the schema of other if it has the same, which is most of
// the memory that a small file takes. Nothing else may use f meanwhile.
func (f *File) ShareSchema(other *File) {
	if reflect.DeepEqual(f.columns, other.columns) {
		f.schema, f.columns = other.schema, other.columns
	}
}

// Schema has plain types only.
func (f *File) Schema() *arrow.Schema { return f.schema }

// Split is a range of row groups, which can be read on its own.
type Split struct {
	FirstRow, Rows int64
	from, to       int
	skipped        int64 // of its first rows, which a read passes over
}

// Without returns a split whose reads leave out so many of its first rows, but not all.
func (s Split) Without(rows int64) Split {
	s.skipped = rows
	return s
}

// SkipsQuickly says whether a read can start anywhere at little cost. The rows of a list
// must be decoded to be passed over, so that holds only if their groups are not huge.
func (f *File) SkipsQuickly() bool {
	const mostRows = 2 << 20
	return !slices.ContainsFunc(f.groups, func(g rowGroup) bool {
		return g.rows > mostRows && slices.ContainsFunc(g.chunks, func(c chunk) bool { return c.entries > g.rows })
	})
}

// Splits returns the row groups, with small neighbours joined.
func (f *File) Splits() (splits []Split) {
	var row, size int64
	for i, g := range f.groups {
		if n := len(splits); n == 0 || splits[n-1].Rows >= batchRows/2 || size >= batchBytes/2 {
			splits, size = append(splits, Split{FirstRow: row, from: i}), 0
		}
		last := &splits[len(splits)-1]
		last.Rows, last.to, row = last.Rows+g.rows, i+1, row+g.rows
		for _, c := range g.chunks {
			size += c.size
		}
	}
	return splits
}

// Read yields some columns of a split of the file behind r, decoding up to
// workers columns at once. The batches belong to the caller.
func (f *File) Read(ctx context.Context, r io.ReaderAt, split Split, columns []int, workers int, limit feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		s := f.newScan(r, split, columns, workers, limit)
		defer s.release()
		if err := s.skip(split.skipped); err != nil {
			yield(nil, classify(err))
			return
		}
		for s.left > 0 {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return
			}
			batch, err := s.next()
			if !yield(batch, classify(err)) || err != nil {
				return
			}
		}
	}
}

// scan reads one split.
type scan struct {
	schema    *arrow.Schema
	columns   []*node
	leaves    [][]*leafReader // of each column
	all       []*leafReader   // the same, in one list
	workers   int
	rows      int // that a batch aims for
	row, left int64
}

func (f *File) newScan(r io.ReaderAt, split Split, columns []int, workers int, limit feed.ReadLimit) *scan {
	s := &scan{workers: workers, row: split.FirstRow, left: split.Rows}
	var sizes []float64 // of each leaf, once decoded, as far as the footer tells
	var total, least float64
	window := &window{file: r, start: math.MaxInt64}
	shared := &pageRoom{ReadLimit: limit}
	for _, i := range columns {
		first := len(s.all)
		least += float64(split.Rows) * leastSize(f.columns[i].field.Type)
		for _, n := range f.columns[i].leaves(nil) {
			var chunks []chunk
			var entries, size float64
			for _, g := range f.groups[split.from:split.to] {
				c := g.chunks[n.leaf]
				chunks, entries, size = append(chunks, c), entries+float64(c.entries), size+float64(c.uncompressed)
				window.cover(c)
			}
			l := newLeafReader(window, n, chunks)
			l.room = shared
			if l.width == 0 {
				l.blobLimit = limit.Blobs.ValueBytes(i)
			}
			l.perRow, size = entries/float64(split.Rows), max(size, entries*float64(max(l.width, 4)))
			s.all, sizes, total = append(s.all, l), append(sizes, size), total+size
		}
		s.columns, s.leaves = append(s.columns, f.columns[i]), append(s.leaves, s.all[first:])
	}
	s.schema = arrow.NewSchema(fieldsOf(s.columns), nil)
	batches := max(math.Ceil(max(total, least)/batchBytes), math.Ceil(float64(split.Rows)/batchRows))
	s.rows = int(math.Ceil(float64(split.Rows) / batches))
	for i, l := range s.all {
		window.expect(l.chunks)
		l.pages.readAhead = min(max(batchBytes/2/len(s.all), leastReadAhead), mostReadAhead)
		// The estimated size of a row is an average, and does not see through dictionaries. So
		// each leaf also has a limit in bytes.
		l.budget = int(max(batchBytes*1.25*sizes[i]/total, float64(batchBytes/len(s.all)), 1<<10))
	}
	return s
}

// leastSize is the memory that a row takes even when it is NULL, and so has no value in
// the file.
func leastSize(t arrow.DataType) (size float64) {
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		return float64(t.Len()) * leastSize(t.Elem())
	case *arrow.StructType:
		for _, f := range t.Fields() {
			size += leastSize(f.Type)
		}
		return size
	}
	return float64(max(column.Width(t), 4))
}

func (s *scan) release() {
	for _, l := range s.all {
		l.release()
	}
}

// next decodes the leaves that have no rows left over, and returns as many rows
// as all leaves have.
func (s *scan) next() (arrow.RecordBatch, error) {
	rows := s.readyRows(int(min(int64(s.rows), s.left)))
	err := s.eachColumn(func(i int) error {
		for _, l := range s.leaves[i] {
			if l.ready.rows > 0 {
				continue
			}
			if err := l.fill(rows, int64(rows) == s.left); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	rows = s.readyRows(rows)
	arrays := make([]arrow.Array, len(s.columns))
	err = s.eachColumn(func(i int) (err error) {
		n, runs := s.columns[i], make([]run, len(s.leaves[i]))
		for k, l := range s.leaves[i] {
			runs[k] = l.ready.cut(l.node, rows)
		}
		arrays[i], err = n.assemble(runs, n.leaf)
		if err == nil && arrays[i].Len() != rows {
			return errNesting
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.row, s.left = s.row+int64(rows), s.left-int64(rows)
	return array.NewRecordBatch(s.schema, arrays, int64(rows)), nil
}

// readyRows returns the fewest rows that a leaf has decoded, at most rows. Leaves with
// none do not count.
func (s *scan) readyRows(rows int) int {
	for _, l := range s.all {
		if l.ready.rows > 0 {
			rows = min(rows, l.ready.rows)
		}
	}
	return rows
}

func (s *scan) eachColumn(do func(i int) error) error {
	errs := make([]error, len(s.columns))
	// Every column is tried, so that the error does not depend on timing.
	_ = forEach(s.workers, len(s.columns), func(i int) error {
		defer fault.Recover(&errs[i])
		errs[i] = do(i)
		return nil
	})
	for i, err := range errs {
		n := s.columns[i]
		if refused, ok := errors.AsType[*cast.Error](err); ok && n.children == nil {
			return fmt.Errorf("row %d, column %q: %w", s.row+int64(refused.Row)+1, n.field.Name, err)
		} else if err != nil {
			return fmt.Errorf("column %q: %w", n.field.Name, err)
		}
	}
	return nil
}

// forEach runs the tasks from 0 to n, until one fails. With one worker it stays on the
// caller's goroutine, since a Cursor may come here for every few rows.
func forEach(workers, n int, task func(i int) error) (err error) {
	if workers > 1 {
		return pool.Run(context.Background(), workers, n, func(_ context.Context, _, i int) error { return task(i) })
	}
	defer fault.Recover(&err)
	for i := 0; i < n && err == nil; i++ {
		err = task(i)
	}
	return err
}
