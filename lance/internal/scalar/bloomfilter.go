package scalar

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/bloom"
)

// bloomTakes is true of the types that Lance hashes. It hashes a value's bytes as Arrow has them.
func bloomTakes(t arrow.DataType) bool {
	others := []arrow.Type{arrow.FLOAT32, arrow.FLOAT64, arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP}
	return arrow.IsInteger(t.ID()) || arrow.IsBaseBinary(t.ID()) || slices.Contains(others, t.ID())
}

// bloomSummary is the summarizer of a Bloom filter index. A summary is whether a value is NULL,
// and a filter of the others.
type bloomSummary struct {
	size    int
	filter  []byte // nil until the zone has a row
	hasNull bool
}

func newBloomSummary(spec ZoneSpec) *bloomSummary {
	return &bloomSummary{size: bloom.Size(spec.Rows, spec.Probability)}
}

func (*bloomSummary) fields() []arrow.Field {
	return []arrow.Field{{Name: "has_null", Type: arrow.FixedWidthTypes.Boolean}, {Name: "bloom_filter_data", Type: arrow.BinaryTypes.Binary}}
}

func (s *bloomSummary) add(values arrow.Array) {
	if s.filter == nil {
		s.filter = make([]byte, s.size)
	}
	bytes, valid := column.ByteValuesOf(values), column.Validity(values)
	s.hasNull = s.hasNull || valid != nil
	for i := range values.Len() {
		if valid == nil || valid[i/8]>>(i%8)&1 == 1 {
			bloom.Add(s.filter, bytes.At(i))
		}
	}
}

func (s *bloomSummary) finish() []arrow.Array {
	hasNull := column.New(arrow.FixedWidthTypes.Boolean, 1, nil, column.Bitmap(1, s.hasNull))
	filter := column.New(arrow.BinaryTypes.Binary, 1, nil, arrow.GetBytes([]int32{0, int32(len(s.filter))}), s.filter)
	s.filter, s.hasNull = nil, false
	return []arrow.Array{hasNull, filter}
}

func (*bloomSummary) admits(summary []arrow.Array, values arrow.Array) bool {
	stored := summary[1].(*array.Binary).Value(0)
	if len(stored) == 0 || len(stored)%bloom.BlockBytes != 0 {
		return false
	}
	both := bloomSummary{filter: slices.Clone(stored)}
	both.add(values)
	return slices.Equal(both.filter, stored) && (!both.hasNull || summary[0].(*array.Boolean).Value(0))
}
