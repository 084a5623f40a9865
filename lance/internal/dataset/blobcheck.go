package dataset

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// checkBlobs decodes every descriptor of a column, and checks that each file of the table has
// all the bytes that they name. Payloads have no checksum, so reading them would prove no more.
// It never looks at an external object.
func (v *FragmentChecker) checkBlobs(ctx context.Context, r *fragmentReader, c int) error {
	decoder, err := r.column(c)
	if err != nil {
		return err
	}
	decoder.Limit = verifyBytes
	external := false
	ends := map[string]*blob.Range{} // the payload that ends last in each file
	note := func(field *schema.Field, values []blob.Value) error {
		for i := range values {
			switch value := &values[i]; value.Kind {
			case blob.External:
				external = true
				if _, err := value.AbsoluteURI(v.basePath); err != nil {
					return fault.Wrap(fmt.Sprintf("fragment %d, column %q", r.fragment.Id, field.Path()), err)
				}
			case blob.Stored:
				if last := ends[value.Object.Name]; last == nil || last.Position+last.Size < value.Position+value.Size {
					ends[value.Object.Name] = new(value.Range)
				}
			}
		}
		return ctx.Err()
	}
	decode := func(from, to int) (arrow.Array, error) { return decoder.Borrow(int64(from), to-from) }
	err = column.InBatches(int(r.fragment.PhysicalRows), verifyRows, decode, func(stored arrow.Array) error { return r.eachBlob(stored, c, note) })
	if err != nil {
		return err
	}
	var last []*blob.Range
	for _, payload := range ends {
		last = append(last, payload)
	}
	err = pool.Each(ctx, store.Requests(), last, func(ctx context.Context, payload *blob.Range) error {
		size, err := payload.Object.Stat(ctx)
		if end := payload.Position + payload.Size; err == nil && size < end {
			err = payload.Object.ErrShort(size, end)
		}
		return v.Report(err)
	})
	if err == nil && external {
		return fault.Unsupported("column %q has external blobs, whose objects graft does not open", v.FieldTree.Fields[c].Name)
	}
	return err
}
