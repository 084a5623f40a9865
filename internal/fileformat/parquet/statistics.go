package parquet

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// longestBound is the size at which the bound of a byte array is cut.
const longestBound = 256

// statistics describe the entries of a leaf outside all lists.
type statistics struct {
	// known says that nulls is counted.
	known bool
	nulls int64
	// low and high are nil if there are only NULLs, or if unbounded is set.
	low, high *bound
	// unbounded says that there are values, and no bounds for them.
	unbounded bool
}

// bound is a value in the plain encoding, but a byte array without its size.
type bound struct {
	value []byte
	// exact says that the value is one of the column's.
	exact bool
}

// Statistics describe all rows of a column.
type Statistics struct {
	Nulls int64
	// Bounds has a lower and an upper bound, in the type that the file stores. Those of a
	// long string are not values of the column. It is nil if there are only NULLs, or if
	// Unbounded is set.
	Bounds arrow.Array
	// Unbounded says that the values have no bounds, as when one is NaN.
	Unbounded bool
}

// Statistics returns those of a column without children, once the Writer is closed.
func (w *Writer) Statistics(c int) Statistics {
	l := w.columns[c][0]
	at := slices.Index(w.leaves, l)
	var all statistics
	for _, g := range w.meta.groups {
		all.merge(g.chunks[at].statistics, l.order)
	}
	s := Statistics{Nulls: all.nulls, Unbounded: all.unbounded}
	if all.low != nil {
		s.Bounds = l.pair(all.low.value, all.high.value)
	}
	return s
}

// pair makes an array of two bounds.
func (l *leafWriter) pair(low, high []byte) arrow.Array {
	data := slices.Concat(low, high)
	switch {
	case l.element.physical == typeBool:
		data = column.AppendBits(nil, data)
	case l.element.physical == typeBytes && arrow.IsLargeBinaryLike(l.stored.ID()):
		return column.New(l.stored, 2, nil, arrow.GetBytes([]int64{0, int64(len(low)), int64(len(data))}), data)
	case l.element.physical == typeBytes:
		return column.New(l.stored, 2, nil, arrow.GetBytes([]int32{0, int32(len(low)), int32(len(data))}), data)
	case l.element.physical == typeFixed && l.element.logical.kind == logicalDecimal:
		slices.Reverse(data[:len(low)])
		slices.Reverse(data[len(low):])
	}
	return column.New(l.stored, 2, nil, data)
}

func (s *statistics) merge(other statistics, o order) {
	s.nulls += other.nulls
	switch {
	case s.unbounded || other.unbounded:
		s.low, s.high, s.unbounded = nil, nil, true
	case other.low == nil:
	case s.low == nil:
		s.low, s.high = other.low, other.high
	default:
		if o.compare(other.low.value, s.low.value) < 0 {
			s.low = other.low
		}
		if o.compare(other.high.value, s.high.value) > 0 {
			s.high = other.high
		}
	}
}

// observe widens the bounds of the open chunk to hold some values in the plain encoding.
func (l *leafWriter) observe(plain []byte) {
	s := &l.chunk.statistics
	if len(plain) == 0 || s.unbounded || l.top.rep > 0 {
		return
	}
	var found statistics
	if l.order.extremes != nil {
		if low, high, ok := l.order.extremes(plain); ok {
			isText := l.element.logical.kind == logicalString
			found.low, found.high = lowerBound(low, isText), upperBound(high, isText)
		}
	}
	found.unbounded = found.high == nil
	s.merge(found, l.order)
}

// head returns at most longestBound bytes of a longer value, and no part of a character.
func head(value []byte, isText bool) []byte {
	n := longestBound
	for isText && n > 0 && !utf8.RuneStart(value[n]) {
		n--
	}
	return bytes.Clone(value[:n])
}

func lowerBound(value []byte, isText bool) *bound {
	if len(value) <= longestBound {
		return &bound{bytes.Clone(value), true}
	}
	return &bound{value: head(value, isText)}
}

// upperBound cuts a long value, and raises the last character or byte that can be raised.
// It returns nil if there is none.
func upperBound(value []byte, isText bool) *bound {
	if len(value) <= longestBound {
		return &bound{bytes.Clone(value), true}
	}
	for cut := head(value, isText); len(cut) > 0; {
		last, size := rune(cut[len(cut)-1]), 1
		if isText {
			last, size = utf8.DecodeLastRune(cut)
		}
		cut = cut[:len(cut)-size]
		switch {
		case !isText && last < 0xff:
			return &bound{value: append(cut, byte(last+1))}
		case isText && last != utf8.RuneError && utf8.ValidRune(last+1):
			return &bound{value: utf8.AppendRune(cut, last+1)}
		}
	}
	return nil
}

// canKeep says whether a chunk of another file has the statistics that l would give it.
func (l *leafWriter) canKeep(c chunk) bool {
	s := c.statistics
	if l.top.rep > 0 {
		return !s.known
	}
	if s.low == nil {
		return s.known
	}
	width := l.element.width()
	return s.known && l.order.compare != nil && (width == 0 || len(s.low.value) == width && len(s.high.value) == width)
}

func readStatistics(r *thriftReader) (s statistics) {
	var bounds [2]bound
	found := 0
	r.fields(func(id int) {
		switch id {
		case 3:
			s.nulls, s.known = r.int64(), true
		case 5, 6:
			// A longer one is not graft's, and only graft's are used.
			if value := r.bytes(); len(value) <= longestBound+utf8.UTFMax {
				bounds[6-id].value = bytes.Clone(value)
				found |= 1 << (6 - id)
			}
		case 7, 8:
			bounds[8-id].exact = r.bool()
		}
	})
	if found == 3 {
		s.low, s.high = &bounds[0], &bounds[1]
	}
	return s
}

func (s statistics) write(w *thriftWriter) {
	w.int64(3, s.nulls)
	if s.low != nil {
		w.string(5, string(s.high.value))
		w.string(6, string(s.low.value))
		w.bool(7, s.high.exact)
		w.bool(8, s.low.exact)
	}
}
