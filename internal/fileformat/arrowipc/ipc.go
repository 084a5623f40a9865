package arrowipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// The first bytes of each format.
const (
	FileMagic   = "ARROW1"
	StreamMagic = "\xff\xff\xff\xff"
)

// The sizes of the largest record batch and the largest schema that are read.
const (
	maxMessage  = 4 << 30
	maxMetadata = 64 << 20
)

// boundedAllocator refuses the sizes that damaged headers state. The IPC readers
// turn its panic into an error.
type boundedAllocator struct {
	memory.GoAllocator
	limit int64
}

func (a *boundedAllocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (a *boundedAllocator) Reallocate(size int, b []byte) []byte {
	if int64(size) > a.limit {
		panic(fmt.Errorf("a buffer claims %d bytes", size))
	}
	return a.GoAllocator.Reallocate(size, b)
}

// limitsFor bounds what input of size bytes, or of unknown size if 0, may claim.
func limitsFor(size int64) (int64, []ipc.Option) {
	const bestRatio = 1 << 15 // of zstd
	if size <= 0 || size > maxMessage {
		size = maxMessage
	}
	return size, []ipc.Option{
		ipc.WithMetadataSizeLimit(min(size, maxMetadata)), ipc.WithBodySizeLimit(size),
		ipc.WithAllocator(&boundedAllocator{limit: min(size*bestRatio, maxMessage)}),
	}
}

// Reader reads IPC data once. Its errors are worded to follow the input's name.
type Reader struct {
	schema *arrow.Schema
	next   func() (arrow.RecordBatch, error) // fails with io.EOF at the end
	gate   *gate
}

// gate lets a caller refuse a record batch before its body is read.
type gate struct {
	check   func(bytes, rows int64) error
	refusal error
}

func (g *gate) admit(h header) error {
	if g.check != nil && h.kind == batchMessage {
		g.refusal = g.check(h.bodySize, h.rows)
		return g.refusal
	}
	return nil
}

// Check has Read fail with the error, if any, that check returns for the stored size and the
// rows of a record batch.
func (r *Reader) Check(check func(bytes, rows int64) error) { r.gate.check = check }

// NewStream reads the schema of a stream of size bytes, or 0 if that is unknown.
func NewStream(r io.Reader, size int64) (*Reader, error) {
	limit, options := limitsFor(size)
	g := &gate{}
	stream, err := ipc.NewReaderFromMessageReader(gatedMessages{messages{r, limit, &viewCounts{}}, g}, options...)
	if err != nil {
		return nil, damaged(err)
	}
	return &Reader{schema: stream.Schema(), gate: g, next: stream.Read}, nil
}

// NewReader reads the schema of a file or a stream of size bytes.
func NewReader(r io.ReaderAt, size int64) (*Reader, error) {
	isStream, err := startsAsStream(r, size)
	if err != nil {
		return nil, err
	}
	if isStream {
		return NewStream(io.NewSectionReader(r, 0, size), size)
	}
	return newFileReader(r, size, 0, math.MaxInt)
}

func startsAsStream(r io.ReaderAt, size int64) (bool, error) {
	head := make([]byte, len(FileMagic))
	if _, err := io.NewSectionReader(r, 0, size).ReadAt(head, 0); err != nil {
		return false, damaged(err)
	}
	return string(head) != FileMagic, nil
}

// newFileReader reads the record batches of a file from first up to end.
func newFileReader(r io.ReaderAt, size int64, first, end int) (_ *Reader, err error) {
	defer recoverDamage(&err)
	frames := newFraming(r, size)
	batches, _, err := frames.footer()
	if err != nil {
		return nil, damaged(err)
	}
	_, options := limitsFor(size)
	file, err := ipc.NewFileReader(io.NewSectionReader(r, 0, size), options...)
	if err != nil {
		return nil, damaged(err)
	}
	next, g := first, &gate{}
	return &Reader{schema: file.Schema(), gate: g, next: func() (arrow.RecordBatch, error) {
		if next >= min(end, len(batches)) {
			return nil, io.EOF
		}
		h, err := frames.listedAt(batches[next].offset, batchMessage)
		if err == nil {
			err = g.admit(h)
		}
		if err != nil {
			return nil, err
		}
		next++
		return file.RecordBatch(next - 1)
	}}, nil
}

func damaged(err error) error {
	if _, storage := errors.AsType[*fs.PathError](err); storage || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fault.Input("not complete Arrow IPC data (%v); write or copy it again", err)
}

// recoverDamage is for the parts of the Arrow library that panic on bad input.
func recoverDamage(err *error) {
	if value := recover(); value != nil {
		*err = damaged(fmt.Errorf("%v", value))
	}
}

// Schema has plain types only.
func (r *Reader) Schema() *arrow.Schema { return column.PlainSchema(r.schema) }

// Read yields the given columns.
func (r *Reader) Read(ctx context.Context, columns []int) iter.Seq2[arrow.RecordBatch, error] {
	return importBatches(ctx, r.Schema(), columns, false, func() (batch arrow.RecordBatch, err error) {
		defer recoverDamage(&err)
		batch, err = r.next()
		switch {
		case r.gate.refusal != nil:
			return nil, r.gate.refusal
		case errors.Is(err, io.EOF):
			return nil, nil
		case err != nil:
			return nil, damaged(err)
		}
		batch.Retain() // or the next read would take its buffers away
		return batch, nil
	})
}

// ReadAll returns all rows of a stream that is in memory, in plain types.
func ReadAll(ctx context.Context, data []byte) (arrow.RecordBatch, error) {
	stream, err := NewStream(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	schema := stream.Schema()
	indexes := make([]int, schema.NumFields())
	chunks := make([][]arrow.Array, schema.NumFields())
	for i := range indexes {
		indexes[i] = i
	}
	var rows int64
	for batch, err := range stream.Read(ctx, indexes) {
		if err != nil {
			return nil, err
		}
		for i, a := range batch.Columns() {
			chunks[i] = append(chunks[i], a)
		}
		rows += batch.NumRows()
	}
	columns := make([]arrow.Array, len(chunks))
	for i := range columns {
		if rows == 0 {
			columns[i] = column.Nulls(schema.Field(i).Type, 0)
			continue
		}
		columns[i], err = column.Concat(chunks[i])
		if err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(schema, columns, rows), nil
}
