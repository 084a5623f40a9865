package fulltext

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// The builders here keep their memory, and give out copies of just the size that is needed.

// binaries builds an array of binary values. An encoder may append a value's bytes to data itself.
type binaries struct {
	data []byte
	ends []int64
}

func (b *binaries) len() int { return len(b.ends) }

// start returns where value i starts, which may be the one being written.
func (b *binaries) start(i int) int64 {
	if i == 0 {
		return 0
	}
	return b.ends[i-1]
}

func (b *binaries) at(i int) []byte { return b.data[b.start(i):b.ends[i]] }

// endValue makes a value of the bytes since the last one, and returns their number.
func (b *binaries) endValue() int64 {
	size := int64(len(b.data)) - b.start(b.len())
	b.ends = append(b.ends, int64(len(b.data)))
	return size
}

func (b *binaries) add(value []byte) {
	b.data = append(b.data, value...)
	b.endValue()
}

func (b *binaries) reset() { b.data, b.ends = b.data[:0], b.ends[:0] }

// take returns the values, and empties b.
func (b *binaries) take() arrow.Array {
	defer b.reset()
	return column.New(binaryType, b.len(), nil, arrow.GetBytes(slices.Concat([]int64{0}, b.ends)), slices.Clone(b.data))
}

// takeNumbers returns some numbers as an array, and empties their slice.
func takeNumbers[T uint32 | float32](t arrow.DataType, values *[]T) arrow.Array {
	a := column.FromValues(t, slices.Clone(*values))
	*values = (*values)[:0]
	return a
}

// listEnds builds an array of lists. It has, for each list, the number of items up to its end.
type listEnds []int32

func (l *listEnds) endList(items int) { *l = append(*l, int32(items)) }

// take returns the lists, and empties l.
func (l *listEnds) take(items arrow.Array) arrow.Array {
	offsets := slices.Concat([]int32{0}, *l)
	*l = (*l)[:0]
	return column.NewNested(arrow.ListOf(items.DataType()), len(offsets)-1, nil, []arrow.ArrayData{items.Data()}, arrow.GetBytes(offsets))
}
