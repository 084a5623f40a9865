package decode

import (
	"cmp"
	"iter"
	"slices"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/file"
)

// The decoders read a little at a time. They tell a remote file beforehand what
// they will read, so that it can join the reads and run ahead of them.

// smallPage is the size up to which a scan fetches all buffers of a page together.
const smallPage = 1 << 20

// expectPages announces a scan. Of a large page only the main buffer is read in
// order, so the other buffers of such pages make a series of their own.
func (w *window) expectPages(pages []file.Page) {
	if w.scanning || w.announced || !w.file.Remote() {
		return
	}
	var ranges, others []store.Range
	for _, p := range pages {
		if len(p.Buffers) == 0 {
			continue
		}
		all := store.Range{Start: p.Offset(), End: p.Offset()}
		for _, b := range p.Buffers {
			all = store.Range{Start: min(all.Start, b.Offset), End: max(all.End, b.End())}
		}
		if all.End-all.Start > smallPage {
			main := slices.MaxFunc(p.Buffers, func(a, b file.Span) int { return cmp.Compare(a.Size, b.Size) })
			all = store.Range{Start: main.Offset, End: main.End()}
			for _, b := range p.Buffers {
				if b != main && b.Size <= smallPage {
					others = append(others, store.Range{Start: b.Offset, End: b.End()})
				}
			}
		}
		ranges = append(ranges, all)
	}
	slices.SortFunc(others, func(a, b store.Range) int { return cmp.Compare(a.Start, b.Start) })
	w.file.Expect(others)
	w.file.Expect(ranges)
	w.scanning = true
}

// expectValues announces the reads of a gather.
func (w *window) expectValues(buffer file.Span, width int, sel []span) {
	if len(sel) < 2 || !w.file.Remote() {
		return
	}
	ranges := make([]store.Range, len(sel))
	for i, s := range sel {
		ranges[i] = store.Range{Start: buffer.Offset + int64(s.lo*width), End: buffer.Offset + int64(s.hi*width)}
	}
	w.file.Expect(ranges)
}

// expectChunks announces the reads of a selection that is no part of a scan.
func (m *miniBlock) expectChunks(sel []span) {
	if !m.sequential && !m.announced && m.file.Remote() {
		m.file.Expect(m.chunkRanges(nil, sel))
	}
}

func (m *miniBlock) chunkRanges(ranges []store.Range, sel []span) []store.Range {
	for i := m.find(0, sel[0].lo); len(sel) > 0; i, sel = m.next(i, sel) {
		ranges = append(ranges, store.Range{Start: m.chunks[i].offset, End: m.chunks[i+1].offset})
	}
	return ranges
}

// Expect says that many small reads will fall within some ascending ranges of rows. It
// iterates over the ranges only if the file is remote. It reports no error, since those
// reads will meet the same one.
func (c *Column) Expect(rows iter.Seq2[int, int]) {
	s := c.root.stored
	if s == nil || !s.file.Remote() {
		return
	}
	var sel []span
	for lo, hi := range rows {
		sel = addSpan(sel, lo, hi)
	}
	var ranges []store.Range
	for i, p := range s.column.Pages {
		first := int(p.FirstRow)
		sel = after(sel, first)
		if len(sel) == 0 || int64(sel[0].lo-first) >= p.Rows || p.Rows == 0 {
			continue
		}
		opened, err := s.open(i)
		m, ok := opened.(*miniBlock)
		if err != nil || !ok {
			return
		}
		s.pages[i], ranges = m, m.chunkRanges(ranges, clip(nil, sel, first, first+int(p.Rows)))
	}
	s.file.Expect(ranges)
	s.announced = true
}
