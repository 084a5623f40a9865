package feed

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
)

// Rereading says whether a source can be read a second time, for other columns.
type Rereading uint8

// The kinds of Rereading, from the worst to the best.
const (
	NoRereading   Rereading = iota
	SlowRereading           // two passes take longer than one, as over many small files
	FastRereading           // each pass costs only what its columns do
)

// Rereader is a Feed whose columns are stored apart.
type Rereader interface {
	Rereading() Rereading
	// ReadFrom is Read without a split's rows before first. It yields the same rows as
	// Read did, or fails. It must not be called where there is NoRereading.
	ReadFrom(ctx context.Context, split int, first int64, columns []int, limit ReadLimit) iter.Seq2[arrow.RecordBatch, error]
}

// RereadingOf returns NoRereading for a feed that is no Rereader.
func RereadingOf(f Feed) Rereading {
	if r, ok := f.(Rereader); ok {
		return r.Rereading()
	}
	return NoRereading
}

// ReadFrom is Rereader.ReadFrom for any feed that gives the same rows each time. One with
// NoRereading reads the rows before first, and drops them.
func ReadFrom(ctx context.Context, f Feed, split int, first int64, columns []int, limit ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	if RereadingOf(f) != NoRereading {
		return f.(Rereader).ReadFrom(ctx, split, first, columns, limit)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		skip := first
		for batch, err := range f.Read(ctx, split, columns, limit) {
			if err != nil {
				yield(nil, err)
				return
			}
			dropped := min(skip, batch.NumRows())
			skip -= dropped
			if dropped < batch.NumRows() && !yield(batch.NewSlice(dropped, batch.NumRows()), nil) {
				return
			}
		}
	}
}

var _ Rereader = (*joined)(nil)

func (j *joined) Rereading() Rereading { return RereadingOf(j.Feed) }

// ReadFrom needs the rows that Read has counted.
func (j *joined) ReadFrom(ctx context.Context, split int, first int64, columns []int, limit ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		skip := first
		for i, end := j.inner(split); i < end; i++ {
			if skip >= j.rows[i] {
				skip -= j.rows[i]
				continue
			}
			for batch, err := range j.Feed.(Rereader).ReadFrom(ctx, i, skip, columns, limit) {
				if !yield(batch, err) || err != nil {
					return
				}
			}
			skip = 0
		}
	}
}
