package encode

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

var le = binary.LittleEndian

// values are the leaf values of a page, NULLs included. Without NULLs they stay
// in the caller's buffers. Otherwise they are copied to one part, in which a NULL
// is empty, zero or a repeat of its neighbour, whatever lay under it.
type values struct {
	count int
	width int // bytes of a value, or 0 if it varies
	size  int // bytes of all
	parts []part
	valid []byte   // 1 or 0 for each value; nil if none is NULL
	items [][]byte // the same for the items of each dimension of a vector
}

type part struct {
	first, count int
	data         []byte
	offsets      []int32 // count+1 of them if the width varies
}

func fixedValues(data []byte, width int) *values {
	v := &values{width: width}
	v.add(len(data)/width, data, nil)
	return v
}

func variableValues(data []byte, offsets []int32) *values {
	v := &values{}
	v.add(len(offsets)-1, data, offsets)
	return v
}

func (v *values) add(count int, data []byte, offsets []int32) {
	v.parts = append(v.parts, part{v.count, count, data, offsets})
	v.count += count
	v.size += len(v.parts[len(v.parts)-1].bytes())
}

func (p *part) bytes() []byte {
	if p.offsets == nil {
		return p.data
	}
	return p.data[p.offsets[0]:p.offsets[p.count]]
}

// bounds returns where value i of the part lies in its data.
func (p *part) bounds(i, width int) (start, end int) {
	if p.offsets == nil {
		return i * width, (i + 1) * width
	}
	return int(p.offsets[i]), int(p.offsets[i+1])
}

func (v *values) isNull(i int) bool { return v.valid != nil && v.valid[i] == 0 }

// present returns the number of values that are not NULL.
func (v *values) present() int { return v.count - bytes.Count(v.valid, []byte{0}) }

func (v *values) partOf(i int) int {
	return sort.Search(len(v.parts)-1, func(k int) bool { return v.parts[k+1].first > i })
}

// cursor finds values in ascending order.
type cursor struct {
	parts []part
	width int
}

func (v *values) cursor() cursor { return cursor{v.parts, v.width} }

func (c *cursor) at(i int) []byte {
	for i >= c.parts[0].first+c.parts[0].count {
		c.parts = c.parts[1:]
	}
	p := &c.parts[0]
	start, end := p.bounds(i-p.first, c.width)
	return p.data[start:end]
}

// appendWindow appends n fixed-width values from start.
func (v *values) appendWindow(dst []byte, start, n int) []byte {
	for k := v.partOf(start); n > 0; k++ {
		p := &v.parts[k]
		take := min(n, p.first+p.count-start)
		dst = append(dst, p.data[(start-p.first)*v.width:][:take*v.width]...)
		start, n = start+take, n-take
	}
	return dst
}

// window returns n fixed-width values from start, copied to *scratch only if
// they are in several parts.
func (v *values) window(start, n int, scratch *[]byte) []byte {
	if p := &v.parts[v.partOf(start)]; start+n <= p.first+p.count {
		return p.data[(start-p.first)*v.width:][:n*v.width]
	}
	*scratch = v.appendWindow((*scratch)[:0], start, n)
	return *scratch
}

// buffer returns the bytes of all values without copying them.
func (v *values) buffer() buffer {
	b := make(buffer, len(v.parts))
	for i := range v.parts {
		b[i] = v.parts[i].bytes()
	}
	return b
}

func (v *values) longest() int {
	var longest int32
	for _, p := range v.parts {
		for i := 1; i < len(p.offsets); i++ {
			longest = max(longest, p.offsets[i]-p.offsets[i-1])
		}
	}
	return int(longest)
}

// validity returns a byte for each row, or nil if none is NULL.
func (e *encoder) validity(spans []span) []byte {
	if !slices.ContainsFunc(spans, span.hasNulls) {
		return nil
	}
	valid := e.pooled.take(countSpans(spans))
	for _, s := range spans {
		valid = valid[:len(valid)+s.len()]
		if b, own := validityOf(s.data), valid[len(valid)-s.len():]; b.bits != nil {
			b.expand(own, s.from)
		} else {
			fill(own, 1)
		}
	}
	return valid
}

func fill[T any](s []T, value T) {
	for i := range s {
		s[i] = value
	}
}

// gather collects the values of a leaf. valid says which count as NULL.
func (e *encoder) gather(n *node, spans []span, valid []byte) (v *values, err error) {
	switch n.kind {
	case kindBytes:
		v, err = e.gatherBytes(n, spans, valid)
	case kindVector:
		v = e.gatherVectors(n, spans, valid)
	case kindPacked:
		v, err = e.gatherPacked(n, spans, valid)
	default:
		v = e.gatherFixed(spans, n.width, n.boolean, valid != nil)
		if valid != nil {
			fillNulls(v.parts[0].data, n.width, valid)
		}
	}
	if err != nil {
		return nil, err
	}
	v.valid = valid
	return v, nil
}

// scattered reports whether spans are so short that one copy is cheaper to work on.
func scattered(spans []span, size int) bool { return len(spans) > 1 && size/len(spans) < 4<<10 }

func (e *encoder) gatherFixed(spans []span, width int, boolean, mustCopy bool) *values {
	size := countSpans(spans) * width
	if !boolean && !mustCopy && !scattered(spans, size) {
		v := &values{width: width}
		for _, s := range spans {
			v.add(s.len(), column.Values(s.data)[s.from*width:s.to*width], nil)
		}
		return v
	}
	data := e.pooled.take(size)
	for _, s := range spans {
		if boolean {
			data = data[:len(data)+s.len()]
			bitmap{s.data.Buffers()[1].Bytes(), s.data.Offset()}.expand(data[len(data)-s.len():], s.from)
		} else {
			data = append(data, column.Values(s.data)[s.from*width:s.to*width]...)
		}
	}
	return fixedValues(data, width)
}

// fillNulls gives each NULL number the value of a neighbour, so that it breaks
// no run and widens no block. Other NULLs are zeroed.
func fillNulls(data []byte, width int, valid []byte) {
	switch width {
	case 1:
		repeatIntoNulls(data, valid)
	case 2:
		repeatIntoNulls(arrow.GetData[uint16](data), valid)
	case 4:
		repeatIntoNulls(arrow.GetData[uint32](data), valid)
	case 8:
		repeatIntoNulls(arrow.GetData[uint64](data), valid)
	default:
		zeroNulls(data, valid)
	}
}

func repeatIntoNulls[T word](data []T, valid []byte) {
	var previous T
	if first := bytes.IndexByte(valid, 1); first >= 0 {
		previous = data[first]
	}
	for i, flag := range valid {
		keep := -T(flag)
		previous = data[i]&keep | previous&^keep
		data[i] = previous
	}
}

func zeroNulls(data, valid []byte) {
	width := len(data) / len(valid)
	for i, flag := range valid {
		if flag == 0 {
			clear(data[i*width:][:width])
		}
	}
}

func (e *encoder) gatherVectors(n *node, spans []span, valid []byte) *values {
	// live is the finest validity so far. What it marks NULL is ignored below.
	live, itemWidth := valid, n.width
	items := make([][]byte, len(n.dimensions))
	for depth, dimension := range n.dimensions {
		spans, itemWidth = childSpans(spans, 0), itemWidth/dimension
		if own := e.validity(spans); own != nil && hasLiveNull(own, live) {
			if live != nil {
				zeroNulls(own, live)
			}
			items[depth], live = own, own
		}
	}
	flat := e.gatherFixed(spans, itemWidth, n.boolean, live != nil)
	if live != nil {
		zeroNulls(flat.parts[0].data, live)
	}
	v := &values{width: n.width, items: items}
	for _, p := range flat.parts {
		v.add(len(p.data)/n.width, p.data, nil)
	}
	return v
}

// hasLiveNull reports whether an item is NULL whose parent is not.
func hasLiveNull(items, parents []byte) bool {
	for i, flag := range parents {
		if each := len(items) / len(parents); flag != 0 && bytes.IndexByte(items[i*each:][:each], 0) >= 0 {
			return true
		}
	}
	return parents == nil
}

func (e *encoder) gatherBytes(n *node, spans []span, valid []byte) (*values, error) {
	size := 0
	for _, s := range spans {
		o := offsetsOf(s.data)
		size += o.at(s.to) - o.at(s.from)
	}
	if valid == nil && n.offsetWidth == 4 && size <= math.MaxInt32 && !scattered(spans, size) {
		v := &values{}
		for _, s := range spans {
			v.add(s.len(), column.Bytes(s.data), column.Offsets[int32](s.data)[s.from:s.to+1])
		}
		return v, nil
	}
	data, ends := e.pooled.take(size), e.takeOffsets(countSpans(spans))
	for _, s := range spans {
		var own []byte
		if valid != nil {
			own = valid[len(ends)-1:][:s.len()]
		}
		if n.field.IsJSON() {
			var err error
			data, ends, err = e.appendJSON(n, data, ends, s, own)
			if err != nil {
				return nil, err
			}
		} else if o := offsetsOf(s.data); o.wide != nil {
			data, ends = appendBytes(data, ends, column.Bytes(s.data), o.wide[s.from:s.to+1], own)
		} else {
			data, ends = appendBytes(data, ends, column.Bytes(s.data), o.narrow[s.from:s.to+1], own)
		}
	}
	return variableValues(data, ends), n.checkSize(len(data))
}

// takeOffsets returns the first offset, with room for those of count values.
func (e *encoder) takeOffsets(count int) []int32 {
	size := 4 * (count + 1)
	return append(arrow.GetData[int32](e.pooled.take(size)[:size])[:0], 0)
}

// checkSize guards 32-bit offsets. Only a page of one row can be that large.
func (n *node) checkSize(size int) error {
	if size > math.MaxInt32 {
		return fault.Unsupported("column %q: a row holds more than 2 GiB", n.field.Path())
	}
	return nil
}

// appendBytes copies whole stretches, broken only by NULLs that hide bytes.
func appendBytes[O int32 | int64](data []byte, ends []int32, src []byte, offsets []O, valid []byte) ([]byte, []int32) {
	start, previous := offsets[0], offsets[0]
	for i, end := range offsets[1:] {
		if valid != nil && (end-previous)&(O(valid[i])-1) != 0 {
			data, start = append(data, src[start:previous]...), end
		}
		ends, previous = append(ends, int32(len(data))+int32(end-start)), end
	}
	return append(data, src[start:previous]...), ends
}

func (e *encoder) appendJSON(n *node, data []byte, ends []int32, s span, valid []byte) ([]byte, []int32, error) {
	o, src := offsetsOf(s.data), column.Bytes(s.data)
	for i := range s.len() {
		if valid == nil || valid[i] != 0 {
			text := src[o.at(s.from+i):o.at(s.from+i+1)]
			var err error
			data, err = e.json.Append(data, text)
			if err != nil {
				return nil, nil, fault.Input("column %q, value %.60q: %w", n.field.Path(), text, err)
			}
		}
		ends = append(ends, int32(len(data)))
	}
	return data, ends, nil
}

// gatherPacked joins the children of each row. One of varying width follows its length.
func (e *encoder) gatherPacked(n *node, spans []span, valid []byte) (*values, error) {
	count, size := countSpans(spans), 0
	cursors := make([]cursor, len(n.children))
	for i, child := range n.children {
		own := childSpans(spans, i)
		v, err := e.gather(child, own, valid)
		if err != nil {
			return nil, err
		}
		if nulls := e.validity(own); nulls != nil && hasLiveNull(nulls, valid) || v.hasItemNulls() {
			return nil, fault.Input("column %q has a NULL, which a packed struct cannot hold; fill it or unpack the struct", child.field.Path())
		}
		cursors[i], size = v.cursor(), size+v.size+count*child.offsetWidth
	}
	data, ends := e.pooled.take(size), e.takeOffsets(count)
	for row := range count {
		if n.width > 0 || valid == nil || valid[row] != 0 {
			for i, child := range n.children {
				value := cursors[i].at(row)
				data = append(appendUint(data, len(value), child.offsetWidth), value...)
			}
		}
		ends = append(ends, int32(len(data)))
	}
	if n.width > 0 {
		return fixedValues(data, n.width), nil
	}
	return variableValues(data, ends), n.checkSize(len(data))
}

func (v *values) hasItemNulls() bool {
	return slices.ContainsFunc(v.items, func(valid []byte) bool { return valid != nil })
}

// appendUint appends an integer of 0, 1, 2, 4 or 8 bytes.
func appendUint(dst []byte, value, width int) []byte {
	switch width {
	case 1:
		return append(dst, byte(value))
	case 2:
		return le.AppendUint16(dst, uint16(value))
	case 4:
		return le.AppendUint32(dst, uint32(value))
	case 8:
		return le.AppendUint64(dst, uint64(value))
	}
	return dst
}
