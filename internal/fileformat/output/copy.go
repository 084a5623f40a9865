package output

import (
	"context"
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
)

// sliceBytes is about how much of a batch is spelled at a time. Its text may be several
// times as large.
const sliceBytes = 256 << 10

// Copy writes all of rows, in their order. CSV and JSON Lines are spelled on all cores.
func Copy(ctx context.Context, w Writer, rows array.RecordReader) (err error) {
	defer fault.Recover(&err)
	if t, ok := w.(*rowText); ok {
		return t.copy(ctx, rows)
	}
	for rows.Next() {
		if err := w.Write(rows.RecordBatch()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// rowText is the Writer of a format in which the text of a row depends on no other row.
type rowText struct {
	lines
	schema *arrow.Schema // in plain types
	// format appends the lines of a batch. It is safe for concurrent use.
	format func(dst []byte, batch arrow.RecordBatch) ([]byte, error)
}

func (t *rowText) Write(batch arrow.RecordBatch) error {
	slices, err := t.slicesOf(batch)
	if err != nil {
		return err
	}
	for _, slice := range slices {
		text, err := t.format(t.buffer, slice)
		if err != nil {
			return err
		}
		t.buffer = text
		if err := t.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (t *rowText) copy(ctx context.Context, rows array.RecordReader) error {
	if err := t.flush(); err != nil {
		return err
	}
	buffers := sync.Pool{New: func() any { return new([]byte) }}
	spell := pool.Ordered[arrow.RecordBatch, *[]byte]{
		Workers: pool.OrderedWorkers(),
		Work: func(_ context.Context, slice arrow.RecordBatch, emit func(*[]byte) error) (err error) {
			text := buffers.Get().(*[]byte)
			*text, err = t.format((*text)[:0], slice)
			if err != nil {
				return err
			}
			return emit(text)
		},
	}
	for text, err := range spell.Run(ctx, t.allSlices(rows)) {
		if err == nil {
			_, err = t.out.Write(*text)
		}
		if err != nil {
			return err
		}
		buffers.Put(text)
	}
	return nil
}

// slicesOf cuts a batch into slices of plain types, each of which outlives it.
func (t *rowText) slicesOf(batch arrow.RecordBatch) (slices []arrow.RecordBatch, err error) {
	const mostRows = 8 << 10 // since NULLs take no room
	rows := batch.NumRows()
	arrays := make([]arrow.Array, batch.NumCols())
	for i, a := range batch.Columns() {
		arrays[i], err = column.ToPlain(a)
		if err != nil {
			return nil, err
		}
	}
	plain := array.NewRecordBatch(t.schema, arrays, rows)
	step := min(1+rows*sliceBytes/(1+column.BatchSize(plain)), mostRows)
	for start := int64(0); start < rows; start += step {
		slices = append(slices, plain.NewSlice(start, min(start+step, rows)))
	}
	return slices, nil
}

func (t *rowText) allSlices(rows array.RecordReader) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for rows.Next() {
			slices, err := t.slicesOf(rows.RecordBatch())
			if err != nil {
				yield(nil, err)
				return
			}
			for _, slice := range slices {
				if !yield(slice, nil) {
					return
				}
			}
		}
		if err := rows.Err(); err != nil {
			yield(nil, err)
		}
	}
}
