package dataset

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/paimon/internal/row"
)

// eachPartitionRun visits the runs of rows that are in one partition, given all columns of
// at least one row. The key of the partition lasts only for the visit.
func (s *Snapshot) eachPartitionRun(columns []arrow.Array, visit func(key []byte, from, to int)) {
	rows, types := columns[0].Len(), s.schema.PartitionTypes()
	if len(types) == 0 {
		visit(row.Empty, 0, rows)
		return
	}
	var key []byte
	values, before := make([]row.Value, len(types)), make([]row.Value, len(types))
	from := 0
	for i := range rows {
		for k, c := range s.schema.Partition {
			values[k] = row.At(columns[c], i, types[k])
		}
		if i > 0 && slices.EqualFunc(values, before, row.Value.Equals) {
			continue
		}
		if i > 0 {
			visit(key, from, i)
		}
		key = row.Append(key[:0], types, values)
		from = i
		values, before = before, values
	}
	visit(key, from, rows)
}
