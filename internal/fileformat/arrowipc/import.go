package arrowipc

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// The largest batch, one huge row aside.
const (
	batchRows  = 64 << 10
	batchBytes = 8 << 20
)

// mostRows bounds a batch that comes in. Its size in bytes does not, since NULLs
// and runs can take no room.
const mostRows = math.MaxInt32

// Import yields copies of some columns of r, whose producer is free to reuse or
// release its memory as soon as the next batch is asked for.
func Import(ctx context.Context, r array.RecordReader, columns []int) iter.Seq2[arrow.RecordBatch, error] {
	return importBatches(ctx, column.PlainSchema(r.Schema()), columns, true, func() (arrow.RecordBatch, error) {
		if !r.Next() {
			return nil, r.Err()
		}
		return r.RecordBatch(), nil
	})
}

// importBatches reads batches from next, which returns nil at the end, and yields them
// checked, in plain types and cut to size.
func importBatches(ctx context.Context, schema *arrow.Schema, columns []int, borrowed bool, next func() (arrow.RecordBatch, error)) iter.Seq2[arrow.RecordBatch, error] {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = schema.Field(c)
	}
	a := importer{all: schema, schema: arrow.NewSchema(fields, nil), columns: columns, borrowed: borrowed, next: next}
	return func(yield func(arrow.RecordBatch, error) bool) {
		for {
			batch, err := a.step(ctx)
			if (batch == nil && err == nil) || !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

type importer struct {
	all, schema *arrow.Schema
	columns     []int
	borrowed    bool
	next        func() (arrow.RecordBatch, error)

	current arrow.RecordBatch
	done    int64 // rows of current
	rows    int64 // that the next batch tries
}

func (a *importer) step(ctx context.Context) (batch arrow.RecordBatch, err error) {
	for err = ctx.Err(); err == nil && (a.current == nil || a.done >= a.current.NumRows()); err = ctx.Err() {
		a.current, err = a.next()
		if a.current == nil || err != nil {
			return nil, err
		}
		if err := a.check(a.current); err != nil {
			return nil, err
		}
		a.done = 0
	}
	if err != nil {
		return nil, err
	}
	// Start small: a dictionary hides how large its rows are.
	pace := column.NewPace(int(min(a.current.NumRows()-a.done, batchRows, max(a.rows, 256))))
	for {
		rows := int64(pace.Rows)
		arrays, size, err := a.slice(rows)
		if pace.Again(err, pace.Rows) {
			continue
		}
		if err != nil {
			return nil, err
		}
		a.rows = max(1, rows*(batchBytes*7/8)/(size+1))
		if size > batchBytes && rows > 1 {
			pace = column.NewPace(int(a.rows))
			continue
		}
		a.done += rows
		if a.borrowed {
			err = copyAll(arrays)
		}
		if err != nil {
			return nil, err
		}
		return array.NewRecordBatch(a.schema, arrays, rows), nil
	}
}

func (a *importer) check(batch arrow.RecordBatch) (err error) {
	defer recoverDamage(&err)
	if int(batch.NumCols()) != a.all.NumFields() {
		return fault.Input("a batch has %d columns where the schema has %d", batch.NumCols(), a.all.NumFields())
	}
	if batch.NumRows() > mostRows {
		return fault.Input("a batch has %d rows, and the limit is %d; write smaller batches", batch.NumRows(), mostRows)
	}
	for _, c := range a.columns {
		values, want := batch.Column(c), a.all.Field(c)
		if name := batch.ColumnName(c); name != want.Name || !arrow.TypeEqual(column.Plain(values.DataType()), want.Type) {
			return fault.Input("a batch has column %q of type %v where the schema has %q of type %v", name, values.DataType(), want.Name, want.Type)
		}
		if err := array.ValidateFull(array.MakeFromData(canonical(values.Data()))); err != nil {
			return fault.Input("column %q is not valid Arrow data (%v); write it again", want.Name, err)
		}
	}
	return nil
}

// canonical gives arrays of the null type, at any depth, the one absent buffer
// that the Arrow library expects but that its IPC reader leaves out.
func canonical(d arrow.ArrayData) arrow.ArrayData {
	if d.DataType().ID() == arrow.NULL {
		return array.NewNull(d.Len()).Data()
	}
	if len(d.Children()) == 0 {
		return d
	}
	children := make([]arrow.ArrayData, len(d.Children()))
	for i, child := range d.Children() {
		children[i] = canonical(child)
	}
	return array.NewData(d.DataType(), d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}

// slice returns the next rows as plain arrays, and their size.
func (a *importer) slice(rows int64) (arrays []arrow.Array, size int64, err error) {
	defer recoverDamage(&err)
	for i, c := range a.columns {
		part := array.MakeFromData(array.NewSliceData(canonical(a.current.Column(c).Data()), a.done, a.done+rows))
		values, err := column.ToPlain(part)
		if err == nil {
			values, err = cast.To(values, a.schema.Field(i).Type)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("column %q: %w", a.schema.Field(i).Name, err)
		}
		arrays, size = append(arrays, values), size+column.Size(values)
	}
	return arrays, size, nil
}

func copyAll(arrays []arrow.Array) (err error) {
	var picks []column.Pick
	for i, values := range arrays {
		for row := len(picks); row < values.Len(); row++ {
			picks = append(picks, column.Pick{Row: uint32(row)})
		}
		arrays[i], err = column.Gather([]arrow.Array{values}, picks)
		if err != nil {
			return err
		}
	}
	return nil
}
