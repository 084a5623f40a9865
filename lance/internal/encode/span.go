package encode

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// span is a range of the rows of an array.
type span struct {
	data     arrow.ArrayData
	from, to int
}

func (s span) len() int { return s.to - s.from }

// child returns what the rows cover in a child array.
func (s span) child(i int) span {
	from, to := s.data.Offset()+s.from, s.data.Offset()+s.to
	switch t := s.data.DataType(); t.ID() {
	case arrow.STRUCT:
	case arrow.FIXED_SIZE_LIST:
		from, to = from*vectorLen(t), to*vectorLen(t)
	default:
		o := offsetsOf(s.data)
		from, to = o.at(s.from), o.at(s.to)
	}
	return span{s.data.Children()[i], from, to}
}

func childSpans(spans []span, i int) []span {
	children := make([]span, len(spans))
	for k, s := range spans {
		children[k] = s.child(i)
	}
	return children
}

// appendSpan drops an empty span and joins adjacent ones.
func appendSpan(spans []span, s span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].to == s.from && spans[last].data == s.data {
		spans[last].to = s.to
	} else if s.len() > 0 {
		spans = append(spans, s)
	}
	return spans
}

func countSpans(spans []span) (rows int) {
	for _, s := range spans {
		rows += s.len()
	}
	return rows
}

// splitSpans separates the first n rows from the rest.
func splitSpans(spans []span, n int) (head, tail []span) {
	for _, s := range spans {
		middle := s.from + min(n, s.len())
		n -= middle - s.from
		head, tail = appendSpan(head, span{s.data, s.from, middle}), appendSpan(tail, span{s.data, middle, s.to})
	}
	return head, tail
}

// offsets are those of a string, binary or list array, in either width.
type offsets struct {
	narrow []int32
	wide   []int64
}

func offsetsOf(d arrow.ArrayData) offsets {
	if column.IsLarge(d.DataType()) {
		return offsets{wide: column.Offsets[int64](d)}
	}
	return offsets{narrow: column.Offsets[int32](d)}
}

func (o *offsets) at(i int) int {
	if o.wide != nil {
		return int(o.wide[i])
	}
	return int(o.narrow[i])
}

// bitmap is a buffer of an array, addressed by row.
type bitmap struct {
	bits   []byte
	offset int
}

// validityOf returns a bitmap without bits if the array is known to have no NULL.
func validityOf(d arrow.ArrayData) bitmap {
	if buffers := d.Buffers(); d.NullN() != 0 && len(buffers) > 0 && buffers[0] != nil && buffers[0].Len() > 0 {
		return bitmap{buffers[0].Bytes(), d.Offset()}
	}
	return bitmap{}
}

func (b bitmap) bit(row int) byte {
	at := uint(b.offset + row)
	return b.bits[at/8] >> (at % 8) & 1
}

func (b bitmap) isNull(row int) bool { return b.bits != nil && b.bit(row) == 0 }

// expand stores the bits of rows from start, one to a byte.
func (b bitmap) expand(dst []byte, start int) {
	for i := range dst {
		dst[i] = b.bit(start + i)
	}
}

func (s span) hasNulls() bool {
	b := validityOf(s.data)
	return b.bits != nil && bitutil.CountSetBits(b.bits, b.offset+s.from, s.len()) < s.len()
}
