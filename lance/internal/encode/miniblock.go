package encode

import (
	"errors"
	"math/bits"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Package decode describes the layout of a mini-block page.
//
// Every chunk but the last holds a power of two of values, two or more. The last
// stores a logarithm of 0.
const (
	// Fetching one row reads one chunk, so its values are kept to about this much.
	chunkBytes  = 8 << 10
	chunkValues = 4096
	// These keep a chunk within the 32 KiB and the 16-bit counts of format 2.1.
	chunkLevels     = 1<<16 - 1
	chunkLevelBytes = 15 << 10

	// wideValue is the size from which values go in full-zip pages.
	wideValue = 256
)

// errTooManyLevels means that so many empty or NULL lists lie between two values that
// no chunk can hold their levels.
var errTooManyLevels = errors.New("too many levels for one chunk")

// chunker cuts values into chunks and encodes them.
type chunker interface {
	// describe returns the encoding and the number of buffers in a chunk.
	describe() (*pb.CompressiveEncoding, int)
	// fit returns how many values from start a chunk can hold, a power of two.
	fit(start int) int
	// append adds one buffer of the chunk of n values from start. The buffers of
	// a chunk are asked for in order.
	append(dst []byte, start, n, buffer int) []byte
}

// flatChunks hold a bitmap for each dimension of a vector that has NULL items,
// and then the values as they are.
type flatChunks struct {
	v        *values
	encoding *pb.CompressiveEncoding
	boolean  bool
	items    [][]byte
}

func plainChunks(n *node, v *values) chunker {
	c := flatChunks{v: v, encoding: describePlain(n, v.items), boolean: n.boolean}
	for _, valid := range v.items {
		if valid != nil {
			c.items = append(c.items, valid)
		}
	}
	return c
}

func (c flatChunks) describe() (*pb.CompressiveEncoding, int) { return c.encoding, 1 + len(c.items) }

func (c flatChunks) fit(int) int {
	size := 8 * c.v.width
	if c.boolean {
		size = c.v.width
	}
	for _, valid := range c.items {
		size += len(valid) / c.v.count
	}
	return floorPowerOfTwo(min(max(8*chunkBytes/size, 2), chunkValues))
}

func (c flatChunks) append(dst []byte, start, n, buffer int) []byte {
	if buffer < len(c.items) {
		each := len(c.items[buffer]) / c.v.count
		return column.AppendBits(dst, c.items[buffer][start*each:][:n*each])
	}
	if c.boolean {
		return column.AppendBits(dst, c.v.parts[0].data[start*c.v.width:][:n*c.v.width])
	}
	return c.v.appendWindow(dst, start, n)
}

func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// miniBlock is a page being assembled.
type miniBlock struct {
	*encoder
	levels   *levels
	rep, def levelCodec
	word     int
	chunks   []byte
}

// encodeMiniBlock lays out count values. size is a guess at their encoded size.
// If the scheme compresses, it is applied to the first buffer of each chunk.
func (e *encoder) encodeMiniBlock(l *levels, c chunker, count, size int, s scheme) (*pb.MiniBlockLayout, []buffer, error) {
	encoding, buffers := c.describe()
	layout := &pb.MiniBlockLayout{
		ValueCompression: describeGeneral(s, encoding), Layers: l.layers, NumBuffers: uint64(buffers),
		NumItems: uint64(count), HasLargeChunk: e.version >= file.V2_2,
	}
	m := miniBlock{encoder: e, levels: l, word: 2, chunks: e.pooled.take(size + size/32 + l.count/4 + 256)}
	if layout.HasLargeChunk {
		m.word = 4
	}
	group := min(min(c.fit(count/2), count)*l.count/count, chunkLevels)
	if l.rep != nil {
		m.rep = chooseLevelCodec(l.rep, group, e.version)
		layout.RepCompression, layout.RepetitionIndexDepth = m.rep.describe(), 1
	}
	if l.def != nil {
		m.def = chooseLevelCodec(l.def, group, e.version)
		layout.DefCompression = m.def.describe()
	}

	var table, index []byte
	for start, level := 0, 0; start < count; {
		at, n := len(m.chunks), min(c.fit(start), count-start)
		end := l.skip(level, n, start+n == count)
		for !m.beginChunk(level, end, buffers) {
			if _, whole := c.(packedChunks); whole || n <= 2 {
				return nil, nil, errTooManyLevels
			}
			m.chunks, n = m.chunks[:at], floorPowerOfTwo(n-1)
			end = l.skip(level, n, false)
		}
		sizes := at + m.levelHeaderSize()
		for b := range buffers {
			from := len(m.chunks)
			if b == 0 && s.compresses() {
				e.uncompressed = c.append(e.uncompressed[:0], start, n, b)
				m.chunks = e.compressor.append(s, m.chunks, e.uncompressed)
			} else {
				m.chunks = c.append(m.chunks, start, n, b)
			}
			m.endBuffer(from, sizes+b*m.word, m.word)
		}
		word := ((len(m.chunks)-at)/8 - 1) << 4
		start += n
		if start < count {
			word |= bits.TrailingZeros(uint(n))
		}
		table = appendUint(table, word, m.word)
		if l.rep != nil {
			index = l.appendRowCounts(index, level, end)
		}
		level = end
	}
	out := []buffer{{table}, {m.chunks}}
	if l.rep != nil {
		out = append(out, buffer{index})
	}
	return layout, out, nil
}

func (m *miniBlock) levelHeaderSize() int {
	return 2 + 2*min(len(m.levels.rep), 1) + 2*min(len(m.levels.def), 1)
}

// beginChunk appends a header and a range of levels, and reports whether they fit.
func (m *miniBlock) beginChunk(from, to, buffers int) bool {
	if to-from > chunkLevels {
		return false
	}
	at := len(m.chunks)
	m.chunks = append(m.chunks, make([]byte, (m.levelHeaderSize()+buffers*m.word+7)&^7)...)
	size := at + 2
	add := func(c levelCodec, levels []uint16) {
		if levels != nil {
			start := len(m.chunks)
			le.PutUint16(m.chunks[at:], uint16(to-from))
			m.chunks = c.append(m.chunks, levels[from:to], &m.scratch)
			m.endBuffer(start, size, 2)
			size += 2
		}
	}
	add(m.rep, m.levels.rep)
	add(m.def, m.levels.def)
	return len(m.chunks)-at <= chunkLevelBytes
}

// endBuffer stores in the header the size of the buffer that began at start, and pads it.
func (m *miniBlock) endBuffer(start, header, width int) {
	appendUint(m.chunks[:header], len(m.chunks)-start, width)
	m.chunks = append(m.chunks, make([]byte, -len(m.chunks)&7)...)
}

// skip returns the entry after the nth value from an entry. The last chunk also
// takes the entries that follow its values.
func (l *levels) skip(entry, n int, last bool) int {
	switch {
	case last:
		return l.count
	case l.rep == nil || l.def == nil:
		return entry + n
	}
	for ; n > 0; entry++ {
		if l.def[entry] <= l.maxVisible {
			n--
		}
	}
	return entry
}

// appendRowCounts appends the repetition index of the chunk with these entries.
func (l *levels) appendRowCounts(index []byte, from, to int) []byte {
	ended, begun := 0, from
	for i := from + 1; i <= to; i++ {
		if i == l.count || l.rep[i] == l.maxRep {
			ended, begun = ended+1, i
		}
	}
	return le.AppendUint64(le.AppendUint64(index, uint64(ended)), uint64(to-begun))
}
