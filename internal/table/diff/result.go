package diff

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
)

func (d *differ) inserts(rows []arrow.Array) []arrow.Array { return d.result("insert", nil, rows) }

// deletes keeps the last values in the columns after too, so that a merge finds
// the row by any key.
func (d *differ) deletes(rows []arrow.Array) []arrow.Array { return d.result("delete", rows, rows) }

// result lays rows out as the schema says. Without old rows, their values are NULL.
func (d *differ) result(change string, old, rows []arrow.Array) []arrow.Array {
	n := rows[0].Len()
	changes := array.NewStringBuilder(memory.DefaultAllocator)
	changes.Reserve(n)
	changes.ReserveData(n * len(change))
	for range n {
		changes.Append(change)
	}
	out := []arrow.Array{changes.NewArray()}
	for _, c := range d.shown(after) {
		out = append(out, rows[c])
	}
	for _, c := range d.shown(before) {
		if old == nil {
			out = append(out, column.Nulls(d.columns[c].plain.Type, n))
		} else {
			out = append(out, old[c])
		}
	}
	return out
}
