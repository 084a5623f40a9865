package vector

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Shape is the type of a column of vectors. All arithmetic is in 32 bits.
type Shape struct {
	Dim  int
	size int // of a float, in bytes
}

var floatTypes = map[int]arrow.DataType{2: arrow.FixedWidthTypes.Float16, 4: arrow.PrimitiveTypes.Float32, 8: arrow.PrimitiveTypes.Float64}

// ShapeOf reports false unless a plain type is a fixed-size list of floats.
func ShapeOf(t arrow.DataType) (Shape, bool) {
	list, ok := t.(*arrow.FixedSizeListType)
	if !ok || !arrow.IsFloating(list.Elem().ID()) || list.Len() == 0 {
		return Shape{}, false
	}
	return Shape{int(list.Len()), column.Width(list.Elem())}, true
}

// Bytes is the stored size of a vector.
func (s Shape) Bytes() int { return s.Dim * s.size }

// listBytes returns the rows of a fixed-size list of numbers.
func listBytes(a arrow.Array) []byte {
	items := a.Data().Children()[0]
	width := int(a.DataType().(*arrow.FixedSizeListType).Len()) * column.Width(items.DataType())
	return column.Values(items)[a.Data().Offset()*width:][:a.Len()*width]
}

// decode converts stored floats.
func (s Shape) decode(out []float32, stored []byte) {
	switch s.size {
	case 2:
		for i, x := range arrow.GetData[uint16](stored) {
			out[i] = fromHalf(x)
		}
	case 4:
		copy(arrow.GetBytes(out), stored)
	default:
		for i, x := range arrow.GetData[float64](stored) {
			out[i] = float32(x)
		}
	}
}

// encode is the reverse of decode.
func (s Shape) encode(out []byte, values []float32) {
	switch s.size {
	case 2:
		halves := arrow.GetData[uint16](out)
		for i, x := range values {
			halves[i] = toHalf(x)
		}
	case 4:
		copy(out, arrow.GetBytes(values))
	default:
		doubles := arrow.GetData[float64](out)
		for i, x := range values {
			doubles[i] = float64(x)
		}
	}
}

// The conversions of package float16 lose subnormal numbers, which are common in
// unit vectors. A factor of 2¹¹² moves between the exponents' biases.

func fromHalf(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	return math.Float32frombits(sign|rest) * 0x1p112
}

// toHalf gives the nearest finite half.
func toHalf(x float32) uint16 {
	bits := math.Float32bits(x * 0x1p-112)
	return uint16(bits>>16)&0x8000 | uint16(min((bits&0x7fffffff+1<<12)>>13, 0x7bff))
}

// prepare reports whether a vector has a distance under the metric: it must be finite
// and, for Cosine, not zero. For Cosine it also scales the vector to length 1.
func (m Metric) prepare(v []float32) bool {
	length := float64(product(v, v))
	if !(length < math.MaxFloat32) {
		length = 0
		for _, x := range v {
			length += float64(x) * float64(x)
		}
	}
	if !(length < math.MaxFloat64) || m == Cosine && length == 0 {
		return false
	}
	if m == Cosine {
		scale := float32(1 / math.Sqrt(length))
		for i := range v {
			v[i] *= scale
		}
	}
	return true
}

// distance takes vectors that prepare has accepted.
func (m Metric) distance(a, b []float32) float32 {
	switch m {
	case Dot:
		return 1 - product(a, b)
	case Cosine:
		return squares(a, b) / 2
	}
	return squares(a, b)
}

// eachValid calls use for each row that is not Dropped or NULL and that prepare
// accepts. It decodes each vector into the slice that buffer returns.
func (s Shape) eachValid(m Metric, values arrow.Array, ids []uint64, buffer func() []float32, use func(row int, v []float32)) {
	stored, nulls := listBytes(values), values.NullN() > 0
	for row, id := range ids {
		if id == indexfile.Dropped || nulls && values.IsNull(row) {
			continue
		}
		v := buffer()[:s.Dim]
		s.decode(v, stored[row*s.Bytes():][:s.Bytes()])
		if m.prepare(v) {
			use(row, v)
		}
	}
}

// Indexable calls use for each id whose vector must have an entry in an index of the
// metric. It leaves out vectors whose squared length is near overflow, since Lance and
// graft may differ on those.
func (s Shape) Indexable(m Metric, values arrow.Array, ids []uint64, use func(id uint64)) {
	buffer := make([]float32, s.Dim)
	s.eachValid(m, values, ids, func() []float32 { return buffer }, func(row int, v []float32) {
		if product(v, v) < math.MaxFloat32/16 {
			use(ids[row])
		}
	})
}
