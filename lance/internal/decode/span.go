package decode

import (
	"encoding/binary"
	"unsafe"

	"github.com/lakegraft/graft/internal/base/poison"
)

var le = binary.LittleEndian

// span is the range [lo, hi) of rows, items or bytes. A selection is a list of
// spans that ascend and are not empty.
type span struct{ lo, hi int }

func (s span) len() int { return s.hi - s.lo }

// addSpan extends a selection, joining spans that touch.
func addSpan(sel []span, lo, hi int) []span {
	if last := len(sel) - 1; last >= 0 && sel[last].hi == lo {
		sel[last].hi = hi
		return sel
	}
	if lo < hi {
		return append(sel, span{lo, hi})
	}
	return sel
}

func total(sel []span) (n int) {
	for _, s := range sel {
		n += s.len()
	}
	return n
}

func isAll(sel []span, n int) bool { return len(sel) == 1 && sel[0].len() == n }

// scale multiplies a selection by a factor, into dst.
func scale(dst, sel []span, factor int) []span {
	dst = dst[:0]
	for _, s := range sel {
		dst = append(dst, span{s.lo * factor, s.hi * factor})
	}
	return dst
}

// clip puts in dst the part of sel inside [lo, hi), counted from lo. No span of
// sel may end at or before lo.
func clip(dst, sel []span, lo, hi int) []span {
	dst = dst[:0]
	for _, s := range sel {
		if s.lo >= hi {
			break
		}
		dst = append(dst, span{max(s.lo, lo) - lo, min(s.hi, hi) - lo})
	}
	return dst
}

// after drops the spans that end at or before position.
func after(sel []span, position int) []span {
	for len(sel) > 0 && sel[0].hi <= position {
		sel = sel[1:]
	}
	return sel
}

// reserve makes room for n more elements. Unlike append it always doubles.
func reserve[T any](s []T, n int) []T {
	if cap(s)-len(s) >= n {
		return s
	}
	return append(make([]T, 0, (max(len(s)+n, 2*cap(s))+15)&^15), s...)
}

// extend lengthens *s by n elements of any content and returns them.
func extend[T any](s *[]T, n int) []T {
	old := len(*s)
	*s = reserve(*s, n)[:old+n]
	poison.Fill((*s)[old:])
	return (*s)[old:]
}

// resize gives *s the length n and any content.
func resize[T any](s *[]T, n int) []T {
	*s = poison.Reuse(*s)
	return extend(s, n)
}

type word interface {
	uint8 | uint16 | uint32 | uint64
}

// view reinterprets little-endian bytes, which need not be aligned.
func view[T word | [16]byte](b []byte) []T {
	var zero T
	size := int(unsafe.Sizeof(zero))
	if len(b) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/size)
}

// uintAt reads an integer of 0, 1, 2, 4 or 8 bytes.
func uintAt(b []byte, width int) uint64 {
	switch width {
	case 0:
		return 0
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(le.Uint16(b))
	case 4:
		return uint64(le.Uint32(b))
	}
	return le.Uint64(b)
}

func isWordSize(bytes int) bool { return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8 }

// pickFixed appends the selected values of src, whose first is number base.
func pickFixed(dst, src []byte, width int, sel []span, base int) []byte {
	out := extend(&dst, total(sel)*width)
	switch {
	case len(sel) > 1 && width == 8:
		pickWords(view[uint64](out), view[uint64](src), sel, base)
	case len(sel) > 1 && width == 4:
		pickWords(view[uint32](out), view[uint32](src), sel, base)
	default:
		for _, s := range sel {
			out = out[copy(out, src[(s.lo-base)*width:(s.hi-base)*width]):]
		}
	}
	return dst
}

func pickWords[T word](out, src []T, sel []span, base int) {
	at := 0
	for _, s := range sel {
		if s.len() == 1 {
			out[at] = src[s.lo-base]
			at++
		} else {
			at += copy(out[at:], src[s.lo-base:s.hi-base])
		}
	}
}
