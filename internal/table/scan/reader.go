package scan

import (
	"context"
	"errors"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/store"
)

// Reader returns up to limit rows, or all for 0, in the types of declared, which
// is the snapshot's schema as users see it.
func (s *Scan) Reader(ctx context.Context, declared *arrow.Schema, limit int64) array.RecordReader {
	fields, metadata := s.Schema.Fields(), declared.Metadata()
	for i, c := range s.Columns {
		if c >= 0 {
			fields[i] = declared.Field(c)
		}
	}
	schema := arrow.NewSchema(fields, &metadata)
	s.limit = limit
	if limit == 0 || limit > batchRows || s.where != nil { // or else reading ahead would be a waste
		s.workers = pool.OrderedWorkers()
	}
	return array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
		defer store.LimitsFor(size.DefaultMemory(), s.workers).Grant()()
		left := limit
		for batch, err := range s.All(ctx) {
			if err != nil {
				yield(nil, err)
				return
			}
			if limit > 0 {
				batch = batch.NewSlice(0, min(left, batch.NumRows()))
				left -= batch.NumRows()
			}
			if !restore(batch, schema, yield) || limit > 0 && left == 0 {
				return
			}
		}
	})
}

// ReaderOf returns batches of plain columns in the declared types of schema.
func ReaderOf(schema *arrow.Schema, batches iter.Seq2[[]arrow.Array, error]) array.RecordReader {
	plain := column.PlainSchema(schema)
	return array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for columns, err := range batches {
			if err != nil {
				yield(nil, err)
				return
			}
			if !restore(array.NewRecordBatch(plain, columns, int64(columns[0].Len())), schema, yield) {
				return
			}
		}
	})
}

// restore yields a batch in declared types, in parts if a dictionary's indices
// cannot number all of its values.
func restore(batch arrow.RecordBatch, schema *arrow.Schema, yield func(arrow.RecordBatch, error) bool) bool {
	declare := func(from, to int) (_ arrow.RecordBatch, err error) {
		arrays := make([]arrow.Array, batch.NumCols())
		for i, a := range batch.Columns() {
			arrays[i], err = column.Restore(array.NewSlice(a, int64(from), int64(to)), schema.Field(i).Type)
			if err != nil {
				return nil, err
			}
		}
		return array.NewRecordBatch(schema, arrays, int64(to-from)), nil
	}
	rows := int(batch.NumRows())
	err := column.InBatches(rows, rows, declare, func(part arrow.RecordBatch) error {
		if !yield(part, nil) {
			return errStopped
		}
		return nil
	})
	if err != nil && !errors.Is(err, errStopped) {
		yield(nil, err)
	}
	return err == nil
}

// errStopped says that the consumer wants no more batches.
var errStopped = errors.New("stopped")
