package decode

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/lance/internal/schema"
)

type kind uint8

const (
	kindNull kind = iota
	kindBit
	kindFixed
	kindVariable
	kindList // also maps
	kindFixedList
	kindStruct
)

// maxBytes is the most that 32-bit offsets can address.
const maxBytes = math.MaxInt32

// vector is an Arrow array under construction.
type vector struct {
	typ      arrow.DataType // nil in scratch vectors
	kind     kind
	width    int  // bytes of a fixed value, or items of a fixed list
	large    bool // Arrow offsets have 64 bits
	json     bool // the values are JSONB
	children []*vector

	// limit, if above zero, is the size of data at which a read gives up.
	limit int

	n       int
	data    []byte
	offsets []int64 // n+1 of them in variable and list vectors
	nulls   []byte  // a set bit is a NULL; ends with the last such byte

	narrow   []int32 // offsets as lent to Arrow
	lastSize int     // of data handed over to Arrow
}

// shallowVector makes a vector with no children.
func shallowVector(t arrow.DataType) *vector {
	v := &vector{typ: t}
	switch t := t.(type) {
	case *arrow.NullType:
	case *arrow.BooleanType:
		v.kind = kindBit
	case arrow.FixedWidthDataType:
		v.kind, v.width = kindFixed, t.Bytes()
	case arrow.BinaryDataType:
		v.kind, v.large = kindVariable, arrow.IsLargeBinaryLike(t.ID())
	case *arrow.FixedSizeListType:
		v.kind, v.width = kindFixedList, int(t.Len())
	case *arrow.StructType:
		v.kind = kindStruct
	default:
		v.kind, v.large = kindList, t.ID() == arrow.LARGE_LIST
	}
	v.reset()
	return v
}

// newVector makes the vector of a field that one column holds whole.
func newVector(field *schema.Field) *vector {
	v := shallowVector(field.Plain().Type)
	v.json = field.IsJSON()
	for _, child := range field.Children {
		v.children = append(v.children, newVector(child))
	}
	for list := v; list.kind == kindFixedList && list.children == nil; list = list.children[0] {
		list.children = []*vector{shallowVector(column.Children(list.typ)[0].Type)}
	}
	return v
}

func fixedVector(width int) *vector { return &vector{kind: kindFixed, width: width} }

func variableVector() *vector {
	return &vector{kind: kindVariable, large: true, offsets: []int64{0}}
}

// blank returns an empty vector of the same shape.
func (v *vector) blank() *vector {
	b := &vector{typ: v.typ, kind: v.kind, width: v.width, large: v.large}
	for _, child := range v.children {
		b.children = append(b.children, child.blank())
	}
	b.reset()
	return b
}

// checkRoom fails if so many more bytes would pass the limit, or overflow the offsets.
func (v *vector) checkRoom(more int) error {
	size := len(v.data) + more
	if v.limit > 0 && size > v.limit || v.kind == kindVariable && !v.large && size > maxBytes {
		return column.ErrTooLarge
	}
	return nil
}

func (v *vector) hasOffsets() bool { return v.kind == kindVariable || v.kind == kindList }

func (v *vector) reset() {
	if v.data == nil && v.lastSize > 0 {
		// Batches tend to be alike, so this usually saves growing.
		size := min(v.lastSize, 64<<20)
		if v.kind == kindVariable {
			size += size / 16
		}
		v.data = column.Allocate((size + 15) &^ 15)
	}
	v.n = 0
	v.data, v.nulls, v.narrow = poison.Reuse(v.data), poison.Reuse(v.nulls), poison.Reuse(v.narrow)
	if v.hasOffsets() {
		v.offsets = append(poison.Reuse(v.offsets), 0)
	}
	for _, child := range v.children {
		child.reset()
	}
}

// slotBytes returns the bytes that a value takes even when it is NULL. It is a
// float so that nested dimensions cannot overflow.
func (v *vector) slotBytes() (size float64) {
	for _, child := range v.children {
		size += child.slotBytes()
	}
	switch v.kind {
	case kindFixed:
		return float64(v.width)
	case kindFixedList:
		return max(size, 0.125) * float64(v.width)
	}
	return size
}

func (v *vector) value(i int) []byte { return v.data[v.offsets[i]:v.offsets[i+1]] }

// endValue closes a variable value made of the bytes appended since the last.
func (v *vector) endValue() {
	v.offsets = append(v.offsets, int64(len(v.data)))
	v.n++
}

func (v *vector) appendValue(value []byte) {
	copy(extend(&v.data, len(value)), value)
	v.endValue()
}

func bit(bitmap []byte, i int) bool { return bitmap[i>>3]>>(i&7)&1 != 0 }

func (v *vector) isNull(i int) bool { return i>>3 < len(v.nulls) && bit(v.nulls, i) }

func (v *vector) setNull(i int) {
	if missing := i>>3 + 1 - len(v.nulls); missing > 0 {
		clear(extend(&v.nulls, missing))
	}
	v.nulls[i>>3] |= 1 << (i & 7)
}

// applyValidity makes NULL the values from at on whose selected bits are clear.
func (v *vector) applyValidity(at int, valid []byte, sel ...span) {
	for _, s := range sel {
		for i := s.lo; i < s.hi; i++ {
			if valid[i>>3] == 0xff {
				i |= 7
			} else if !bit(valid, i) {
				v.setNull(at + i - s.lo)
			}
		}
		at += s.len()
	}
}

// appendBits appends the selected bits of src to a bit vector.
func (v *vector) appendBits(src []byte, sel ...span) {
	clear(extend(&v.data, (v.n+total(sel)+7)/8-len(v.data)))
	for _, s := range sel {
		for s.lo < s.hi {
			// Take as many bits as stay inside one byte on both sides.
			count := min(s.len(), 8-s.lo&7, 8-v.n&7)
			v.data[v.n>>3] |= src[s.lo>>3] >> (s.lo & 7) & byte(1<<count-1) << (v.n & 7)
			s.lo, v.n = s.lo+count, v.n+count
		}
	}
}

// appendZeros appends n valid values that are zero or empty.
func (v *vector) appendZeros(n int) {
	v.n += n
	switch v.kind {
	case kindBit:
		clear(extend(&v.data, (v.n+7)/8-len(v.data)))
	case kindFixed:
		clear(extend(&v.data, n*v.width))
	case kindVariable, kindList:
		end := v.offsets[len(v.offsets)-1]
		fill(extend(&v.offsets, n), end)
	case kindFixedList:
		v.children[0].appendZeros(n * v.width)
	case kindStruct:
		for _, child := range v.children {
			child.appendZeros(n)
		}
	}
}

func (v *vector) appendNulls(n int) {
	v.appendZeros(n)
	for i := v.n - n; i < v.n; i++ {
		v.setNull(i)
	}
}

func fill[T any](s []T, value T) {
	for i := range s {
		s[i] = value
	}
}

// appendFixed appends the selected values of a buffer that is long enough.
func (v *vector) appendFixed(src []byte, sel []span) {
	v.data = pickFixed(v.data, src, v.width, sel, 0)
	v.n += total(sel)
}

// appendVariable appends the selected values that offsets mark out in src.
func appendVariable[T uint32 | uint64](v *vector, src []byte, offsets []T, sel []span) error {
	ends := extend(&v.offsets, total(sel))
	v.n += len(ends)
	floor := T(0)
	for _, s := range sel {
		first, last := offsets[s.lo], offsets[s.hi]
		if first < floor || first > last || uint64(last) > uint64(len(src)) {
			return errOffsets
		}
		shift, previous := int64(len(v.data))-int64(first), first
		for i, end := range offsets[s.lo+1 : s.hi+1] {
			if end < previous {
				return errOffsets
			}
			ends[i], previous = int64(end)+shift, end
		}
		copy(extend(&v.data, int(last-first)), src[first:last])
		ends, floor = ends[s.len():], last
	}
	return nil
}
