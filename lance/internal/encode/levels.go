package encode

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/lance/internal/fastlanes"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// levels describe the nesting and the NULLs above a leaf's values. There is one
// entry for each value, and one for each list that is NULL or empty.
//
// The repetition level is the number of lists that begin at the entry. The
// definition level is 0 for a value, and otherwise says which layer is NULL or
// empty, numbered from the leaf outward among the cases that the page declares.
//
// A fixed-size list of structs repeats every entry of the layers above it once
// for each of its items, levels and all. It thereby multiplies the page's rows.
type levels struct {
	count      int
	rep, def   []uint16 // nil without lists, and without NULLs or empty lists
	maxRep     uint16
	maxVisible uint16 // entries defined above this have no value
	layers     []pb.RepDefLayer
}

func (l *levels) visible(i int) bool { return l.def == nil || l.def[i] <= l.maxVisible }

// layer is a field on the path from a top-level field to a leaf.
type layer struct {
	*node
	child int    // which child the path goes on to
	rep   uint16 // lists from here down
	times int    // product of the sizes of the fixed-size lists of structs from here down
	null  uint16 // definition level of a NULL if every case were declared; of an empty list, one more

	data    arrow.ArrayData // the array being walked
	valid   bitmap
	offsets offsets
}

// shredder computes levels. Its results last until the next call.
type shredder struct {
	path     []layer
	used     []bool // by undeclared definition level
	rep, def []uint16
	count    int
	leaf     []span
	err      error
}

// shred returns the levels of rows and the spans of the leaf that they cover.
func (s *shredder) shred(path []layer, rows []span) (*levels, []span, error) {
	*s = shredder{path: path, rep: poison.Reuse(s.rep), def: poison.Reuse(s.def)}
	rep, def, times := uint16(0), uint16(1), 1
	for i := len(path) - 1; i >= 0; i-- {
		path[i].null = def
		def++
		if path[i].kind == kindList {
			rep, def = rep+1, def+1
		}
		if path[i].kind == kindRepeat {
			times *= vectorLen(path[i].field.Plain().Type)
		}
		path[i].rep, path[i].times = rep, times
	}
	s.used = make([]bool, def)
	for _, r := range rows {
		data := r.data
		for i := range path {
			l := &path[i]
			l.data, l.valid = data, validityOf(data)
			if l.kind == kindList {
				l.offsets = offsetsOf(data)
			}
			if i < len(path)-1 {
				data = data.Children()[l.child]
			}
		}
		s.walk(0, r.from, r.to, rep, 0)
	}
	l, leaf := s.declare(), s.leaf
	s.path, s.leaf = nil, nil
	return l, leaf, s.err
}

// walk adds elements of one layer. The first has the repetition level rep. If
// def is not 0, a layer above is NULL for all of them.
func (s *shredder) walk(depth, from, to int, rep, def uint16) {
	l := &s.path[depth]
	if def != 0 {
		s.used[l.null] = true // as Lance's own writer does, which its reader relies on
	}
	switch {
	case depth == len(s.path)-1:
		s.walkLeaf(l, from, to, rep, def)
	case l.kind == kindList && def != 0:
		s.emit(l.times, rep, rep, def)
		s.emit((to-from-1)*l.times, l.rep, l.rep, def)
	case l.kind == kindList:
		for i := from; i < to; i, rep = i+1, l.rep {
			if l.valid.isNull(i) {
				s.emit(l.times, rep, rep, s.null(l))
			} else if start, end := l.offsets.at(i), l.offsets.at(i+1); start < end {
				s.walk(depth+1, start, end, rep, 0)
			} else {
				s.used[l.null+1] = true
				s.emit(l.times, rep, rep, l.null+1)
			}
		}
	default:
		offset, each := l.data.Offset(), max(vectorLen(l.data.DataType()), 1)
		for ; from < to; rep = l.rep {
			end, own := to, def
			if def == 0 && l.valid.bits != nil {
				for end = from + 1; end < to && l.valid.bit(end) == l.valid.bit(from); {
					end++
				}
				if l.valid.isNull(from) {
					own = s.null(l)
				}
			}
			item := (offset + from) * each
			for last := item + each - 1; rep != l.rep && item < last; item++ {
				s.walk(depth+1, item, item+1, rep, own)
			}
			s.walk(depth+1, item, (offset+end)*each, rep, own)
			from = end
		}
	}
}

func (s *shredder) walkLeaf(l *layer, from, to int, rep, def uint16) {
	s.leaf = appendSpan(s.leaf, span{l.data, from, to})
	if def == 0 && l.kind == kindNull {
		def, s.used[l.null] = l.null, true
	}
	s.emit(to-from, rep, 0, def)
	if def != 0 || l.valid.bits == nil {
		return
	}
	s.padDef(s.count)
	var seen uint16
	own := s.def[s.count-(to-from):]
	for i := range own {
		own[i] = uint16(l.valid.bit(from+i) ^ 1)
		seen |= own[i]
	}
	if seen != 0 {
		s.null(l)
	}
}

func (s *shredder) null(l *layer) uint16 {
	s.used[l.null] = true
	if !l.field.Nullable && s.err == nil {
		s.err = l.errNull()
	}
	return l.null
}

// emit adds n entries. Definition levels of 0 are left for padDef to add.
func (s *shredder) emit(n int, firstRep, rep, def uint16) {
	start := s.count
	s.count += n
	if s.path[0].rep > 0 && n > 0 {
		s.rep = slices.Grow(s.rep, n)[:s.count]
		fill(s.rep[start:], rep)
		s.rep[start] = firstRep
	}
	if def != 0 {
		s.padDef(s.count)
		fill(s.def[start:], def)
	}
}

func (s *shredder) padDef(n int) { s.def = append(s.def, make([]uint16, n-len(s.def))...) }

// declare describes the layers and renumbers the levels to the cases that occur.
func (s *shredder) declare() *levels {
	out := &levels{count: s.count, maxRep: s.path[0].rep}
	defined := slices.Contains(s.used, true)
	renumbered, next := make([]uint16, len(s.used)), uint16(0)
	declare := func(level uint16) {
		next++
		renumbered[level] = next
	}
	for _, l := range slices.Backward(s.path) {
		kind := pb.RepDefLayer_REPDEF_ALL_VALID_ITEM
		if s.used[l.null] {
			kind = pb.RepDefLayer_REPDEF_NULLABLE_ITEM
			declare(l.null)
		}
		switch {
		case l.rep == 0:
			out.maxVisible = next
		case l.kind != kindList:
		case !defined:
			kind = pb.RepDefLayer_REPDEF_ALL_VALID_LIST
		case !s.used[l.null]:
			// Some releases of Lance misread an all-valid list among definition levels.
			kind = pb.RepDefLayer_REPDEF_EMPTYABLE_LIST
			declare(l.null + 1)
		case s.used[l.null+1]:
			kind = pb.RepDefLayer_REPDEF_NULL_AND_EMPTY_LIST
			declare(l.null + 1)
		default:
			kind = pb.RepDefLayer_REPDEF_NULLABLE_LIST
		}
		out.layers = append(out.layers, kind)
	}
	if out.maxRep > 0 {
		out.rep = s.rep
	}
	if defined {
		s.padDef(s.count)
		out.def = s.def
		if len(s.path) > 1 {
			for i, level := range out.def {
				out.def[i] = renumbered[level]
			}
		}
	}
	return out
}

// appendValidity appends 1 for each value and 0 for each NULL in the place of one.
func (l *levels) appendValidity(dst []byte) []byte {
	for _, level := range l.def {
		if level <= l.maxVisible {
			dst = append(dst, byte((uint32(level)-1)>>31))
		}
	}
	return dst
}

// levelCodec stores levels bit-packed, as runs, or as they are.
type levelCodec struct {
	width int // bits of a packed level, or 16
	runs  bool
}

// chooseLevelCodec picks the smallest form for levels that are stored in
// groups of about the given length.
func chooseLevelCodec(levels []uint16, group int, version file.Version) levelCodec {
	group = max(min(group, len(levels)), 1)
	groups := ceilDiv(len(levels), group)
	c := levelCodec{width: max(bits.Len16(slices.Max(levels)), 1)}
	size := groups * c.packedSize(group)
	if size >= 2*len(levels) {
		c.width, size = 16, 2*len(levels)
	}
	c.runs = version >= file.V2_2 && 14*groups+3*countRuns(levels) < size
	return c
}

func (c levelCodec) packedSize(n int) int {
	block := fastlanes.PackedSize(c.width)
	return n/fastlanes.BlockLen*block + min(n%fastlanes.BlockLen*2, block)
}

func (c levelCodec) describe() *pb.CompressiveEncoding {
	switch {
	case c.runs:
		return describeRuns(16)
	case c.width == 16:
		return describeFlat(16)
	}
	return describeOutOfLine(16, c.width)
}

func (c levelCodec) append(dst []byte, levels []uint16, scratch *[]byte) []byte {
	if c.runs {
		start := len(dst)
		dst, *scratch = appendRuns(le.AppendUint64(dst, 0), (*scratch)[:0], levels)
		le.PutUint64(dst[start:], uint64(len(dst)-start-8))
		return append(dst, *scratch...)
	}
	// A short last block is left as it is unless padding it is smaller. A reader
	// tells the two apart by the size.
	for c.width < 16 && 2*len(levels) > fastlanes.PackedSize(c.width) {
		n := min(len(levels), fastlanes.BlockLen)
		dst, levels = appendPacked(dst, arrow.GetBytes(levels[:n]), 2, c.width, scratch), levels[n:]
	}
	return append(dst, arrow.GetBytes(levels)...)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
