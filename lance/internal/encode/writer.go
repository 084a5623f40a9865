package encode

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// DefaultBufferBytes is the default of Options.BufferBytes.
const DefaultBufferBytes = 32 << 20

// Options tune a Writer. The zero value works.
type Options struct {
	// Workers is the number of pages encoded at once. The default is GOMAXPROCS.
	Workers int
	// BufferBytes bounds the rows and pages held, and so also the size of a page.
	// A single row is never divided.
	BufferBytes int64
}

// Result describes a finished file.
type Result struct {
	Rows, Size int64
	// Fields and ColumnIndices are the lists of the same names in a manifest.
	Fields, ColumnIndices []int32
}

// Writer writes one file. It is for one goroutine, and must be ended by Close or Abort.
type Writer struct {
	schema   *schema.Schema
	plan     *plan
	pipe     *pipeline
	pending  []*pendingRows
	budget   int64
	waiting  int64 // weight of the rows in all streams
	rows     int64
	globals  [][]byte
	metadata map[string][]byte
	ended    bool
}

var errEnded = errors.New("the Lance file is already closed")

// NewWriter starts a file with the fields and metadata of s. It writes to out
// from another goroutine, and does not close it.
func NewWriter(out io.Writer, s *schema.Schema, version file.Version, options Options) (*Writer, error) {
	p, err := newPlan(s.Fields, version)
	if err != nil {
		return nil, err
	}
	w := &Writer{schema: s, plan: p, budget: cmp.Or(max(options.BufferBytes, 0), DefaultBufferBytes), metadata: map[string][]byte{}}
	maps.Copy(w.metadata, s.Metadata)
	for _, root := range p.roots {
		w.pending = append(w.pending, newPendingRows(root, w.budget))
	}
	workers := cmp.Or(max(options.Workers, 0), runtime.GOMAXPROCS(0))
	container := file.NewWriter(out, version, len(p.columns))
	for i, n := range p.columns {
		if version == file.V2_0 && n.field.IsBlob() {
			container.MarkBlobs(i)
		}
	}
	w.pipe = startPipeline(container, p, workers, w.budget/4)
	return w, nil
}

// Write adds rows. The batch has the schema's columns, in order and in plain
// types, with descriptors in place of blobs. Its buffers must not change until Close
// or Abort returns. An error may stem from an earlier batch.
func (w *Writer) Write(batch arrow.RecordBatch) (err error) {
	defer fault.Recover(&err)
	if w.ended {
		return errEnded
	}
	if int(batch.NumCols()) != len(w.pending) {
		return fmt.Errorf("a batch of %d columns was given to a file of %d", batch.NumCols(), len(w.pending))
	}
	rows := int(batch.NumRows())
	for i, a := range batch.Columns() {
		if f := w.pending[i].root.field; a.Len() < rows || !sameLayout(a.DataType(), f.Plain().Type) {
			return fmt.Errorf("column %q needs %d rows of %s, but was given %d of %s", f.Name, rows, f.Plain().Type, a.Len(), a.DataType())
		}
	}
	if rows == 0 {
		return w.pipe.failure()
	}
	for i, a := range batch.Columns() {
		a.Data().Retain()
		w.add(w.pending[i], span{a.Data(), 0, rows})
	}
	w.rows += int64(rows)
	for w.waiting > w.budget/2 {
		w.flush(slices.MaxFunc(w.pending, func(a, b *pendingRows) int { return cmp.Compare(a.weight, b.weight) }))
	}
	return w.pipe.failure()
}

func sameLayout(a, b arrow.DataType) bool {
	if a.ID() != b.ID() || column.Width(a) != column.Width(b) || vectorLen(a) != vectorLen(b) {
		return false
	}
	return slices.EqualFunc(column.Children(a), column.Children(b), func(a, b arrow.Field) bool { return sameLayout(a.Type, b.Type) })
}

func (w *Writer) add(s *pendingRows, rows span) {
	weight := weigh(rows)
	if weight > s.limit && rows.len() > 1 {
		middle := rows.from + rows.len()/2
		w.add(s, span{rows.data, rows.from, middle})
		w.add(s, span{rows.data, middle, rows.to})
		return
	}
	if s.full(weight) {
		w.flush(s)
	}
	s.spans = appendSpan(s.spans, rows)
	s.weight += weight
	w.waiting += weight
}

func (w *Writer) flush(s *pendingRows) {
	if len(s.spans) > 0 {
		w.waiting -= s.weight
		w.pipe.submit(s.cut())
	}
}

// AddGlobal adds a global buffer and returns its number. The data must not
// change until Close or Abort returns.
func (w *Writer) AddGlobal(data []byte) int {
	w.globals = append(w.globals, data)
	return len(w.globals)
}

// SetMetadata sets an entry of the file's schema metadata.
func (w *Writer) SetMetadata(key string, value []byte) { w.metadata[key] = value }

// Rows returns the number of rows given so far.
func (w *Writer) Rows() int64 { return w.rows }

// Size returns the bytes written so far. It lags behind Write by what is buffered.
func (w *Writer) Size() int64 { return w.pipe.written.Load() }

// Close writes what remains and the footer.
func (w *Writer) Close() (result Result, err error) {
	defer fault.Recover(&err)
	if w.ended {
		return Result{}, errEnded
	}
	defer w.Abort()
	// With the largest first, the workers finish at about the same time.
	slices.SortStableFunc(w.pending, func(a, b *pendingRows) int { return cmp.Compare(b.weight, a.weight) })
	for _, s := range w.pending {
		w.flush(s)
	}
	w.ended = true
	if err := w.pipe.finish(); err != nil {
		return Result{}, err
	}
	for _, data := range w.globals {
		if _, err := w.pipe.out.AddGlobal(data); err != nil {
			return Result{}, err
		}
	}
	final := *w.schema
	final.Metadata = w.metadata
	result.Rows = w.rows
	for i, n := range w.plan.columns {
		result.Fields, result.ColumnIndices = append(result.Fields, n.field.ID), append(result.ColumnIndices, int32(i))
	}
	result.Size, err = w.pipe.out.Finish(&final, w.rows)
	return result, err
}

// Abort leaves the file unfinished. Once it returns no goroutine remains and
// nothing more is written. After Close it does nothing.
func (w *Writer) Abort() {
	if !w.ended {
		w.ended = true
		w.pipe.fail(errEnded)
		w.pipe.stop()
	}
	w.pending = nil
}
