package lance

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/table"
)

// input is the batches given to a transaction, bound to columns of the table.
type input struct {
	source  feed.Feed
	plan    *plan.Plan
	fields  []arrow.Field // all of the table's
	columns []int
	lacking string // the first column that the batches do not have
}

// bind binds rows to all of the table's columns, or just to those that it has.
func (x *Transaction) bind(rows array.RecordReader, partial bool) (*input, error) {
	if rows == nil {
		return nil, fault.Input("the reader of the rows is nil")
	}
	in := &input{source: files.OpenReader(rows), fields: x.snapshot.Schema().Fields()}
	pairs, err := names.Pair(names.Of(in.fields), names.Of(in.source.Schema().Fields()))
	if err != nil {
		return nil, err
	}
	var target []arrow.Field
	paired := map[int]bool{}
	for c, f := range in.fields {
		paired[pairs[c]] = true
		if pairs[c] < 0 {
			in.lacking = cmp.Or(in.lacking, f.Name)
		}
		if pairs[c] >= 0 || !partial {
			in.columns = append(in.columns, c)
			target = append(target, f)
		}
	}
	for i, f := range in.source.Schema().Fields() {
		if !paired[i] {
			return nil, fault.Input("the table has no column %q%s", f.Name, names.Hint(names.Of(in.fields), f.Name))
		}
	}
	if in.source.Schema().NumFields() == 0 {
		return nil, fault.Input("the rows have no columns")
	}
	if err := x.snapshot.CheckWrite(in.columns); err != nil {
		return nil, err
	}
	request := plan.InsertAll()
	request.KeepEmbeddings = true // a transaction writes just what it is given
	in.plan, err = plan.Bind(request, arrow.NewSchema(target, nil), x.snapshot.Traits(), plan.Source{Schema: in.source.Schema()})
	return in, err
}

// patch copies the bound columns of a fragment of so many rows from r to w, with
// the input's rows in place of those at the ascending offsets.
func (in *input) patch(ctx context.Context, r table.Reader, w table.Writer, rows int64, offsets []uint32) error {
	const batchRows, batchBytes = 32 << 10, 4 << 20
	columns := table.AllByReference(in.fields, in.columns)
	size, err := table.RowBytes(r, in.fields, rows, columns)
	if err != nil {
		return err
	}
	p := table.NewPatcher(r, w, columns, int(min(batchRows, 1+batchBytes/max(size, 1))))
	left := offsets
	err = in.plan.ReadInserts(ctx, in.source, 0, feed.ReadLimit{}, func(values []arrow.Array) error {
		n := values[0].Len()
		if n > len(left) {
			return fault.Input("there are more rows of values than the %d offsets", len(offsets))
		}
		changed := left[:n]
		left = left[n:]
		return p.CopyUpTo(ctx, int64(changed[n-1])+1, changed, values)
	})
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return fault.Input("there are %d rows of values for %d offsets", len(offsets)-len(left), len(offsets))
	}
	return p.CopyUpTo(ctx, rows, nil, nil)
}
