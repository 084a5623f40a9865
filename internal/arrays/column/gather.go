// Package column holds the kernels that move Arrow values about without looking
// at them: gather, take and concatenate, and the conversion to and from plain
// types. All results live in garbage-collected memory.
package column

import (
	"errors"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// ErrTooLarge means that the result would overflow 32-bit offsets, or pass a
// limit that the caller has set. The caller
// should ask for fewer rows.
var ErrTooLarge = errors.New("a batch would hold more than 2 GiB in one column")

// Pick names one row of one chunk.
type Pick struct{ Chunk, Row uint32 }

// span names consecutive rows of one chunk.
type span struct{ chunk, start, count int }

// Chunks is a list of arrays of one plain type, prepared for many gathers. It
// is safe for concurrent use.
type Chunks struct {
	typ      arrow.DataType
	width    int      // bytes of a fixed-width value, or items of a fixed-size list
	starts   []int    // each chunk's offset into its bitmaps and children
	valid    [][]byte // nil when no chunk has a NULL
	values   [][]byte
	narrow   [][]int32
	wide     [][]int64
	children []*Chunks
	// limit, unless it is 0, bounds the bytes or items that are copied for one array.
	limit int
}

// NewChunks prepares arrays, all of type typ.
func NewChunks(typ arrow.DataType, arrays []arrow.Array) *Chunks {
	data := make([]arrow.ArrayData, len(arrays))
	for i, a := range arrays {
		data[i] = a.Data()
	}
	return newChunks(typ, data)
}

func newChunks(typ arrow.DataType, data []arrow.ArrayData) *Chunks {
	c := &Chunks{typ: typ, starts: make([]int, len(data))}
	for i, d := range data {
		c.starts[i] = d.Offset()
		if bits := bufferOf(d, 0); d.NullN() != 0 && len(bits) > 0 {
			if c.valid == nil {
				c.valid = make([][]byte, len(data))
			}
			c.valid[i] = bits
		}
	}
	switch typ.ID() {
	case arrow.STRING, arrow.BINARY:
		c.narrow, c.values = offsetsOf[int32](data), buffersOf(data, 2, 0)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		c.wide, c.values = offsetsOf[int64](data), buffersOf(data, 2, 0)
	case arrow.LIST, arrow.MAP:
		c.narrow = offsetsOf[int32](data)
	case arrow.LARGE_LIST:
		c.wide = offsetsOf[int64](data)
	case arrow.FIXED_SIZE_LIST:
		c.width = int(typ.(*arrow.FixedSizeListType).Len())
	case arrow.STRUCT, arrow.NULL:
	default:
		c.width = Width(typ)
		c.values = buffersOf(data, 1, c.width)
	}
	for k, f := range Children(typ) {
		child := make([]arrow.ArrayData, len(data))
		for i, d := range data {
			child[i] = d.Children()[k]
		}
		c.children = append(c.children, newChunks(f.Type, child))
	}
	return c
}

func bufferOf(d arrow.ArrayData, i int) []byte {
	if buffers := d.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

func buffersOf(data []arrow.ArrayData, index, width int) [][]byte {
	buffers := make([][]byte, len(data))
	for i, d := range data {
		if d.Len() > 0 {
			buffers[i] = bufferOf(d, index)[d.Offset()*width:]
		}
	}
	return buffers
}

func offsetsOf[O int32 | int64](data []arrow.ArrayData) [][]O {
	offsets := make([][]O, len(data))
	for i, d := range data {
		offsets[i] = Offsets[O](d)
	}
	return offsets
}

// Gather returns the picked rows, in the order of picks.
func (c *Chunks) Gather(picks []Pick) (arrow.Array, error) {
	return toArray(c.gather(picks))
}

// GatherWithin is Gather, but fails with ErrTooLarge before it copies more than so many bytes of
// several rows for one array. A row that is picked again and again can be far larger than the mean.
// With 0 bytes there is no limit.
func (c *Chunks) GatherWithin(picks []Pick, bytes int) (arrow.Array, error) {
	if len(picks) < 2 {
		return c.Gather(picks)
	}
	return c.within(bytes).Gather(picks)
}

func (c *Chunks) within(bytes int) *Chunks {
	limited := *c
	limited.limit = bytes
	limited.children = make([]*Chunks, len(c.children))
	for i, child := range c.children {
		limited.children[i] = child.within(bytes)
	}
	return &limited
}

func toArray(d arrow.ArrayData, err error) (arrow.Array, error) {
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(d), nil
}

// gather serves the flat types row by row, and leaves the rest to copySpans.
func (c *Chunks) gather(picks []Pick) (arrow.ArrayData, error) {
	var body [][]byte
	var children []arrow.ArrayData
	var err error
	switch id := c.typ.ID(); {
	case id == arrow.STRUCT:
		children = make([]arrow.ArrayData, len(c.children))
		shifted := make([]Pick, len(picks))
		for i, p := range picks {
			shifted[i] = Pick{p.Chunk, p.Row + uint32(c.starts[p.Chunk])}
		}
		for k := 0; k < len(children) && err == nil; k++ {
			children[k], err = c.children[k].gather(shifted)
		}
	case id == arrow.BOOL:
		body = [][]byte{gatherBits(c.values, c.starts, picks)}
	case id == arrow.STRING || id == arrow.BINARY:
		body, err = gatherBytes(c.narrow, c.values, picks, c.limit)
	case id == arrow.LARGE_STRING || id == arrow.LARGE_BINARY:
		body, err = gatherBytes(c.wide, c.values, picks, c.limit)
	case c.values != nil && c.width == 8:
		body = [][]byte{gatherWords[uint64](c.values, picks)}
	case c.values != nil && c.width == 4:
		body = [][]byte{gatherWords[uint32](c.values, picks)}
	case c.values != nil && c.width == 2:
		body = [][]byte{gatherWords[uint16](c.values, picks)}
	case c.values != nil && c.width == 1:
		body = [][]byte{gatherWords[uint8](c.values, picks)}
	default:
		return c.copySpans(spansOf(picks), len(picks))
	}
	if err != nil {
		return nil, err
	}
	var valid []byte
	if c.valid != nil {
		valid = gatherBits(c.valid, c.starts, picks)
	}
	return newData(c.typ, len(picks), valid, body, children), nil
}

// gatherBits reads a chunk without a bitmap as all ones.
func gatherBits(bitmaps [][]byte, starts []int, picks []Pick) []byte {
	out := make([]byte, (len(picks)+7)/8)
	for i, p := range picks {
		bit := byte(1)
		if bits := bitmaps[p.Chunk]; bits != nil {
			at := starts[p.Chunk] + int(p.Row)
			bit = bits[at>>3] >> (at & 7) & 1
		}
		out[i>>3] |= bit << (i & 7)
	}
	return out
}

func gatherWords[W uint8 | uint16 | uint32 | uint64](values [][]byte, picks []Pick) []byte {
	words := make([][]W, len(values))
	for i, v := range values {
		words[i] = arrow.GetData[W](v)
	}
	out := arrow.GetData[W](Allocate(len(picks) * int(unsafe.Sizeof(W(0)))))[:len(picks)]
	var places [blockRows]*W
	for done := 0; done < len(picks); done += blockRows {
		some := picks[done:min(done+blockRows, len(picks))]
		for i, p := range some {
			places[i%blockRows] = &words[p.Chunk][p.Row]
		}
		load(out[done:], places[:len(some)])
	}
	return arrow.GetBytes(out)
}

// blockRows is how many addresses are worked out before any is read. The shorter a
// loop is, the more of its cache misses overlap.
const blockRows = 256

//go:noinline
func load[T any](out []T, places []*T) {
	out = out[:len(places)]
	for i, place := range places {
		out[i] = *place
	}
}

func fits[O int32 | int64](n int) bool { return n <= math.MaxInt32 || int(O(n)) == n }

func gatherBytes[O int32 | int64](offsets [][]O, values [][]byte, picks []Pick, limit int) ([][]byte, error) {
	ends, from, total := make([]O, len(picks)+1), make([]O, len(picks)), 0
	var places [blockRows]*[2]O
	var bounds [blockRows][2]O
	for done := 0; done < len(picks); done += blockRows {
		some := picks[done:min(done+blockRows, len(picks))]
		for i, p := range some {
			places[i%blockRows] = (*[2]O)(offsets[p.Chunk][p.Row:])
		}
		load(bounds[:], places[:len(some)])
		for i, b := range bounds[:len(some)] {
			total += int(b[1] - b[0])
			from[done+i], ends[done+i+1] = b[0], O(total)
		}
	}
	if !fits[O](total) || limit > 0 && total > limit {
		return nil, ErrTooLarge
	}
	out := Allocate(total + shortValue)
	for done := 0; done < len(picks); done += blockRows {
		end := min(done+blockRows, len(picks))
		copyBytes(out, ends[done:end+1], values, picks[done:end], from[done:end])
	}
	return [][]byte{arrow.GetBytes(ends), out[:total]}, nil
}

// shortValue is the size up to which two fixed moves beat a call.
const shortValue = 32

// copyBytes copies at most pass values. The next one overwrites the excess of a short one.
func copyBytes[O int32 | int64](out []byte, ends []O, values [][]byte, picks []Pick, from []O) {
	var places [blockRows]*[shortValue]byte
	var heads [blockRows][shortValue]byte
	for i, p := range picks {
		if src := values[p.Chunk][from[i]:]; len(src) >= shortValue {
			places[i%blockRows] = (*[shortValue]byte)(src)
		} else {
			places[i%blockRows] = &heads[i%blockRows]
			copy(heads[i%blockRows][:], src)
		}
	}
	for i, place := range places[:len(picks)] {
		*(*[16]byte)(heads[i][:]), *(*[16]byte)(heads[i][16:]) = [16]byte(place[:]), [16]byte(place[16:])
	}
	for i, p := range picks {
		if dst, n := out[ends[i]:], ends[i+1]-ends[i]; n <= shortValue {
			*(*[16]byte)(dst), *(*[16]byte)(dst[16:]) = [16]byte(heads[i%blockRows][:]), [16]byte(heads[i%blockRows][16:])
		} else {
			copy(dst, values[p.Chunk][from[i]:][:n])
		}
	}
}

func spansOf(picks []Pick) []span {
	spans := make([]span, 0, len(picks))
	for _, p := range picks {
		spans = appendSpan(spans, span{int(p.Chunk), int(p.Row), 1})
	}
	return spans
}

func appendSpan(spans []span, s span) []span {
	if s.count == 0 {
		return spans
	}
	if n := len(spans) - 1; n >= 0 && spans[n].chunk == s.chunk && spans[n].start+spans[n].count == s.start {
		spans[n].count += s.count
		return spans
	}
	return append(spans, s)
}

// copySpans joins spans of n rows in all.
func (c *Chunks) copySpans(spans []span, n int) (arrow.ArrayData, error) {
	var body [][]byte
	var inner []span // the same rows, in the children or in the value bytes
	var items int
	var err error
	switch id := c.typ.ID(); {
	case id == arrow.NULL:
		return array.NewNull(n).Data(), nil
	case id == arrow.BOOL:
		body = [][]byte{copyBits(c.values, c.starts, spans, n)}
	case id == arrow.STRUCT:
		inner, items = c.scale(spans, 1), n
	case id == arrow.FIXED_SIZE_LIST:
		inner, items = c.scale(spans, c.width), n*c.width
	case c.narrow != nil:
		body, inner, items, err = copyOffsets(c.narrow, spans, n)
	case c.wide != nil:
		body, inner, items, err = copyOffsets(c.wide, spans, n)
	case c.limit > 0 && n*c.width > c.limit:
		err = ErrTooLarge
	default:
		body = [][]byte{copyValues(c.values, spans, n, c.width)}
	}
	if c.limit > 0 && items > c.limit {
		err = ErrTooLarge
	}
	if err != nil {
		return nil, err
	}
	if arrow.IsBaseBinary(c.typ.ID()) {
		body = append(body, copyValues(c.values, inner, items, 1))
	}
	children := make([]arrow.ArrayData, len(c.children))
	for k, child := range c.children {
		children[k], err = child.copySpans(inner, items)
		if err != nil {
			return nil, err
		}
	}
	var valid []byte
	if c.valid != nil {
		valid = copyBits(c.valid, c.starts, spans, n)
	}
	return newData(c.typ, n, valid, body, children), nil
}

func (c *Chunks) scale(spans []span, by int) []span {
	scaled := make([]span, len(spans))
	for i, s := range spans {
		scaled[i] = span{s.chunk, (c.starts[s.chunk] + s.start) * by, s.count * by}
	}
	return scaled
}

func copyValues(values [][]byte, spans []span, n, width int) []byte {
	out := Allocate(n * width)[:0]
	for _, s := range spans {
		out = append(out, values[s.chunk][s.start*width:(s.start+s.count)*width]...)
	}
	return out
}

func copyBits(bitmaps [][]byte, starts []int, spans []span, n int) []byte {
	out, at := make([]byte, (n+7)/8), 0
	for _, s := range spans {
		switch bits := bitmaps[s.chunk]; {
		case bits == nil:
			bitutil.SetBitsTo(out, int64(at), int64(s.count), true)
		case s.count < 64:
			for i := range s.count {
				bitutil.SetBitTo(out, at+i, bitutil.BitIsSet(bits, starts[s.chunk]+s.start+i))
			}
		default:
			bitutil.CopyBitmap(bits, starts[s.chunk]+s.start, s.count, out, at)
		}
		at += s.count
	}
	return out
}

func copyOffsets[O int32 | int64](offsets [][]O, spans []span, n int) (body [][]byte, inner []span, items int, err error) {
	out := make([]O, 1, n+1)
	inner = make([]span, 0, len(spans))
	for _, s := range spans {
		o := offsets[s.chunk][s.start : s.start+s.count+1]
		for _, end := range o[1:] {
			out = append(out, O(items)+end-o[0])
		}
		count := int(o[s.count] - o[0])
		inner = appendSpan(inner, span{s.chunk, int(o[0]), count})
		items += count
	}
	if !fits[O](items) {
		return nil, nil, 0, ErrTooLarge
	}
	return [][]byte{arrow.GetBytes(out)}, inner, items, nil
}

// Gather returns the picked rows of chunks, which must not be empty.
func Gather(chunks []arrow.Array, picks []Pick) (arrow.Array, error) {
	return NewChunks(chunks[0].DataType(), chunks).Gather(picks)
}

// Take returns the given rows of a, in that order. Consecutive rows give a
// slice of a and no copy.
func Take(a arrow.Array, rows []uint32) (arrow.Array, error) {
	if consecutive(rows) {
		return array.NewSlice(a, int64(rows[0]), int64(rows[0])+int64(len(rows))), nil
	}
	picks := make([]Pick, len(rows))
	for i, row := range rows {
		picks[i].Row = row
	}
	return Gather([]arrow.Array{a}, picks)
}

func consecutive(rows []uint32) bool {
	for i, row := range rows {
		if row != rows[0]+uint32(i) {
			return false
		}
	}
	return len(rows) > 0
}

// TakeAll is Take for each of some columns.
func TakeAll(columns []arrow.Array, rows []uint32) (taken []arrow.Array, err error) {
	taken = make([]arrow.Array, len(columns))
	for i := 0; err == nil && i < len(columns); i++ {
		taken[i], err = Take(columns[i], rows)
	}
	return taken, err
}

// SliceAll returns the rows of each column from one row up to another, without copying them.
func SliceAll(columns []arrow.Array, from, to int) []arrow.Array {
	parts := make([]arrow.Array, len(columns))
	for i, a := range columns {
		parts[i] = array.NewSlice(a, int64(from), int64(to))
	}
	return parts
}

// DropNulls returns the rows of a that are not NULL.
func DropNulls(a arrow.Array) (arrow.Array, error) {
	if a.NullN() == 0 {
		return a, nil
	}
	valid := Validity(a)
	rows := make([]uint32, 0, a.Len()-a.NullN())
	for row := range a.Len() {
		if bitutil.BitIsSet(valid, row) {
			rows = append(rows, uint32(row))
		}
	}
	return Take(a, rows)
}

// Replace returns a copy of a that has values in place of the given rows.
func Replace(a arrow.Array, rows []uint32, values arrow.Array) (arrow.Array, error) {
	picks := make([]Pick, a.Len())
	for i := range picks {
		picks[i].Row = uint32(i)
	}
	for i, row := range rows {
		picks[row] = Pick{1, uint32(i)}
	}
	return Gather([]arrow.Array{a, values}, picks)
}

// Patch returns a with row i of values at rows[i], which ascend. It may overwrite a.
func Patch(a arrow.Array, rows []uint32, values arrow.Array) (arrow.Array, error) {
	width := Width(a.DataType())
	if inPlace := width > 0 && a.NullN() == 0 && values.NullN() == 0; !inPlace && len(rows) < a.Len()/8 {
		spans, next := make([]span, 0, 2*len(rows)+1), 0
		for i, row := range rows {
			spans, next = appendSpan(appendSpan(spans, span{0, next, int(row) - next}), span{1, i, 1}), int(row)+1
		}
		spans = appendSpan(spans, span{0, next, a.Len() - next})
		return toArray(NewChunks(a.DataType(), []arrow.Array{a, values}).copySpans(spans, a.Len()))
	} else if !inPlace {
		return Replace(a, rows, values)
	}
	out, from := Values(a.Data()), Values(values.Data())
	switch width {
	case 8:
		scatter(arrow.GetData[uint64](out), rows, arrow.GetData[uint64](from))
	case 4:
		scatter(arrow.GetData[uint32](out), rows, arrow.GetData[uint32](from))
	default:
		for i, row := range rows {
			copy(out[int(row)*width:], from[i*width:(i+1)*width])
		}
	}
	return a, nil
}

func scatter[W uint32 | uint64](out []W, rows []uint32, values []W) {
	for i, row := range rows {
		out[row] = values[i]
	}
}

// Concat joins arrays, which must not be empty, end to end.
func Concat(arrays []arrow.Array) (arrow.Array, error) {
	if len(arrays) == 1 {
		return arrays[0], nil
	}
	var spans []span
	n := 0
	for i, a := range arrays {
		spans = appendSpan(spans, span{i, 0, a.Len()})
		n += a.Len()
	}
	return toArray(NewChunks(arrays[0].DataType(), arrays).copySpans(spans, n))
}
