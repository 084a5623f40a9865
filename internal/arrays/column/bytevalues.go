package column

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// ByteValues reads the bytes of each row of a string, binary or fixed-width array.
type ByteValues struct {
	data   []byte
	narrow []int32
	wide   []int64
	width  int
}

// ByteValuesOf shares the memory of a.
func ByteValuesOf(a arrow.Array) *ByteValues {
	switch d := a.Data(); d.DataType().ID() {
	case arrow.STRING, arrow.BINARY:
		return &ByteValues{data: Bytes(d), narrow: Offsets[int32](d)}
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return &ByteValues{data: Bytes(d), wide: Offsets[int64](d)}
	default:
		return &ByteValues{data: Values(d), width: Width(d.DataType())}
	}
}

// At returns the bytes of row i.
func (c *ByteValues) At(i int) []byte {
	if c.narrow != nil {
		return c.data[c.narrow[i]:c.narrow[i+1]]
	}
	if c.wide != nil {
		return c.data[c.wide[i]:c.wide[i+1]]
	}
	return c.data[i*c.width : (i+1)*c.width]
}
