package decode

import (
	"errors"
	"sort"

	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// maxChunkItems is far above the 2^15 values that a chunk table word can state.
const maxChunkItems = 1 << 18

// maxChunkLevels bounds the levels of a chunk, and so its rows. A NULL or empty list
// has a level and no value.
const maxChunkLevels = 1 << 21

// miniBlock reads a mini-block page, whose layout is in the package comment.
type miniBlock struct {
	*storedColumn
	chunks    []chunk // with one more that marks the end
	wordSize  int
	defLevels levelMap

	rep, def         *levelDecoder // nil if absent
	values           codec
	entries, indices *vector // nil without a dictionary

	buffers                 [][]byte
	rowSel, levelSel, items []span
}

type chunk struct {
	offset    int64
	firstItem int
	firstRow  int // the row of its first entry
	begun     int // rows that start in earlier chunks
}

func openMiniBlock(s *storedColumn, p *file.Page, layout *pb.MiniBlockLayout) (_ page, err error) {
	m := &miniBlock{storedColumn: s, wordSize: 2}
	if layout.GetHasLargeChunk() {
		m.wordSize = 4
	}
	m.defLevels, err = s.levels.newLevelMap(layout.GetLayers())
	if err != nil {
		return nil, err
	}
	m.rep, err = newLevelDecoder(layout.GetRepCompression())
	if err != nil {
		return nil, err
	}
	m.def, err = newLevelDecoder(layout.GetDefCompression())
	if err != nil {
		return nil, err
	}
	buffers := 2
	if layout.GetDictionary() != nil {
		buffers++
	}
	if m.rep != nil {
		buffers++
	}
	if len(p.Buffers) != buffers || (m.rep != nil) != s.levels.underList() {
		return nil, errBuffers
	}
	shape := s.node.values
	if layout.GetDictionary() != nil {
		if err := m.loadDictionary(p.Buffers[2], layout); err != nil {
			return nil, err
		}
		shape = m.indices
	}
	m.values, err = newCodec(layout.GetValueCompression(), shape, inChunk)
	if err != nil {
		return nil, err
	}
	if layout.GetNumBuffers() != uint64(m.values.buffers()) {
		return nil, errBuffers
	}
	m.buffers = make([][]byte, 2+m.values.buffers())
	if err := m.loadChunks(p, layout.GetNumItems()); err != nil {
		return nil, err
	}
	if m.rep != nil {
		if err := m.loadRows(p.Buffers[buffers-1], int(layout.GetRepetitionIndexDepth())+1); err != nil {
			return nil, err
		}
	}
	if end := m.chunks[len(m.chunks)-1]; int64(end.firstRow) != p.Rows || end.begun != end.firstRow {
		return nil, malformed("a page's chunks do not add up to its rows")
	}
	return m, nil
}

func (m *miniBlock) loadDictionary(buffer file.Span, layout *pb.MiniBlockLayout) error {
	m.entries, m.indices = m.node.values.blank(), fixedVector(valueBits(layout.GetValueCompression())/8)
	if !isWordSize(m.indices.width) {
		return errType
	}
	data, err := m.file.Bytes(buffer)
	if err != nil {
		return err
	}
	c, err := newCodec(layout.GetDictionary(), m.entries, inBlock)
	if err != nil {
		return err
	}
	return decodeBlock(c, m.entries, data, layout.GetNumDictionaryItems())
}

func (m *miniBlock) loadChunks(p *file.Page, items uint64) error {
	table, err := m.file.Bytes(p.Buffers[0])
	if err != nil {
		return err
	}
	count := len(table) / m.wordSize
	m.chunks = make([]chunk, count+1)
	offset, item := p.Buffers[1].Offset, 0
	for i := range count {
		m.chunks[i] = chunk{offset, item, item, item}
		word := uintAt(table[i*m.wordSize:], m.wordSize)
		offset += int64(word>>4+1) * 8
		if i < count-1 {
			item += 1 << (word & 15)
		}
	}
	if offset > p.Buffers[1].End() || count == 0 || items-uint64(item) > maxChunkItems {
		return malformed("a chunk table does not fit its page")
	}
	m.chunks[count] = chunk{offset, int(items), int(items), int(items)}
	return nil
}

func (m *miniBlock) loadRows(buffer file.Span, stride int) error {
	data, err := m.file.Bytes(buffer)
	if err != nil {
		return err
	}
	index := view[uint64](data)
	if stride < 2 || len(index) != (len(m.chunks)-1)*stride {
		return errShort
	}
	for i := 1; i < len(m.chunks); i, index = i+1, index[stride:] {
		if index[0] > maxChunkLevels {
			return errCount
		}
		c := &m.chunks[i]
		c.firstRow = m.chunks[i-1].firstRow + int(index[0])
		c.begun = c.firstRow + int(min(index[1], 1))
		if c.begun <= m.chunks[i-1].firstRow {
			return errCount
		}
	}
	return nil
}

// find returns the first chunk from i on that has a part of the row or a later one.
func (m *miniBlock) find(i, row int) int {
	if i+1 >= len(m.chunks) || m.chunks[i+1].begun > row {
		return i
	}
	rest := m.chunks[i+1:]
	return i + sort.Search(len(rest), func(j int) bool { return rest[j].begun > row })
}

// next moves on from chunk i to the next that the selection needs, if any is left.
func (m *miniBlock) next(i int, sel []span) (int, []span) {
	sel = after(sel, m.chunks[i+1].firstRow)
	if len(sel) == 0 {
		return i, nil
	}
	return m.find(i+1, sel[0].lo), sel
}

func (m *miniBlock) read(dst *vector, sel []span) error {
	m.expectChunks(sel)
	for i := m.find(0, sel[0].lo); len(sel) > 0; i, sel = m.next(i, sel) {
		c, end := &m.chunks[i], &m.chunks[i+1]
		m.at = c.offset
		data, ok := m.get(c.offset, end.offset)
		if !ok {
			if err := m.load(c.offset, m.readEnd(i, sel)); err != nil {
				return err
			}
			data = m.bytes[:end.offset-c.offset]
		}
		m.rowSel = clip(m.rowSel, sel, c.firstRow, end.begun)
		if err := m.readChunk(dst, data, c, end); err != nil {
			return err
		}
		if err := dst.checkRoom(0); err != nil {
			return err
		}
	}
	return nil
}

// readEnd decides how far a read that starts at chunk i should go.
func (m *miniBlock) readEnd(i int, sel []span) int64 {
	limit, end := m.chunks[i].offset+maxRead, m.chunks[i+1].offset
	if m.sequential {
		return max(end, min(limit, m.chunks[len(m.chunks)-1].offset))
	}
	for {
		i, sel = m.next(i, sel)
		if len(sel) == 0 || m.chunks[i].offset-end > maxGap || m.chunks[i+1].offset > limit {
			return end
		}
		end = m.chunks[i+1].offset
	}
}

// split cuts a chunk into m.buffers (repetition, definition, values) and returns
// its number of levels.
func (m *miniBlock) split(data []byte) (int, error) {
	widths, header := [2]int{}, 2+m.wordSize*(len(m.buffers)-2)
	if m.rep != nil {
		widths[0], header = 2, header+2
	}
	if m.def != nil {
		widths[1], header = 2, header+2
	}
	if header > len(data) {
		return 0, errShort
	}
	sizes, at := data[2:], header
	for i := range m.buffers {
		width := m.wordSize
		if i < 2 {
			width = widths[i]
		}
		size := int(uintAt(sizes, width))
		at = (at + 7) &^ 7
		if at+size > len(data) {
			return 0, errShort
		}
		m.buffers[i], sizes, at = data[at:at+size], sizes[width:], at+size
	}
	return int(le.Uint16(data)), nil
}

// trueLevelCount returns the true number of levels of the chunk in m.buffers. Older writers
// let a long run of NULL or empty lists overflow the 16 bits of the count, but stored
// all levels. No buffer has room for 2^16 levels beyond its own.
func (m *miniBlock) trueLevelCount(count int) int {
	const wrap = 1 << 16
	for m.rep != nil && count+wrap <= maxChunkLevels {
		if _, err := m.rep.decode(m.buffers[0], uint64(count+wrap)); err != nil {
			break
		}
		count += wrap
	}
	return count
}

func (m *miniBlock) readChunk(dst *vector, data []byte, c, end *chunk) error {
	count, err := m.split(data)
	if err != nil {
		return err
	}
	count = m.trueLevelCount(count)
	rep, err := m.rep.decode(m.buffers[0], uint64(count))
	if err != nil {
		return err
	}
	def, err := m.def.decode(m.buffers[1], uint64(count))
	if err != nil {
		return err
	}
	if err := m.defLevels.translate(def); err != nil {
		return err
	}
	n, levelSel, items := end.firstItem-c.firstItem, m.rowSel, m.rowSel
	if m.rep != nil {
		if err := m.selectEntries(rep, def, n, c, end); err != nil {
			return err
		}
		levelSel, items = m.levelSel, m.items
	} else if m.def != nil && count != n {
		return errLevels
	}
	firstLevel := m.levels.count
	m.levels.add(rep, def, levelSel...)
	if len(items) == 0 {
		return nil
	}
	if m.entries == nil {
		return m.values.decode(dst, m.buffers[2:], n, items)
	}
	m.indices.reset()
	if err := m.values.decode(m.indices, m.buffers[2:], n, items); err != nil {
		return err
	}
	if err := dst.lookUp(m.entries, m.indices); !errors.Is(err, errIndex) || m.def == nil {
		return err
	}
	m.clearNullIndices(m.levels.def[firstLevel:])
	return dst.lookUp(m.entries, m.indices)
}

// clearNullIndices zeroes the indices of NULL values, which may be anything.
func (m *miniBlock) clearNullIndices(def []uint16) {
	if m.entries.n == 0 {
		m.entries.appendNulls(1)
	}
	indices := m.indices.data
	for _, level := range def {
		if level < m.levels.visible {
			if level != 0 {
				clear(indices[:m.indices.width])
			}
			indices = indices[m.indices.width:]
		}
	}
}

// selectEntries turns the selected rows of a chunk under lists into selections
// of its levels and of its n values.
func (m *miniBlock) selectEntries(rep, def []uint16, n int, c, end *chunk) error {
	maxRep, visible := m.levels.maxRep, m.levels.visible
	if len(rep) == 0 || (rep[0] == maxRep) != (c.begun == c.firstRow) {
		return errLevels
	}
	m.levelSel, m.items = m.levelSel[:0], m.items[:0]
	sel, row, item := m.rowSel, 0, 0
	for lo := 0; lo < len(rep); row++ {
		hi := lo + 1
		for hi < len(rep) && rep[hi] != maxRep {
			hi++
		}
		values := hi - lo
		if len(def) > 0 {
			values = countBelow(def[lo:hi], visible)
		}
		sel = after(sel, row)
		if len(sel) > 0 && sel[0].lo <= row {
			m.levelSel, m.items = addSpan(m.levelSel, lo, hi), addSpan(m.items, item, item+values)
		}
		lo, item = hi, item+values
	}
	if item != n || row != end.begun-c.firstRow {
		return errLevels
	}
	return nil
}

func countBelow(def []uint16, limit uint16) (n int) {
	for _, level := range def {
		if level < limit {
			n++
		}
	}
	return n
}
