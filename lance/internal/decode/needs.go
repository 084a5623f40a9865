package decode

import (
	"cmp"
	"slices"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/file"
)

// Needs lists the parts of files that hold some rows, for store.Prefetch. It reads nothing.
func (c *Column) Needs(rows store.Selection) (needs []store.Need) {
	var finds []store.Need
	for _, s := range c.root.storedColumns(nil) {
		var own []store.Need
		for i := range s.column.Pages {
			ranges, find := c.pageNeeds(s, &s.column.Pages[i], rows)
			needs = append(needs, ranges...)
			own = append(own, find...)
		}
		// A Find reads all leaves, so one leaf's are enough.
		if len(own) > len(finds) {
			finds = own
		}
	}
	return append(needs, finds...)
}

// pageNeeds returns the ranges to fetch of a page. If the rows are few, it leaves out the
// main buffer: only the other buffers say where in it they are, so a Find reads them.
func (c *Column) pageNeeds(s *storedColumn, p *file.Page, rows store.Selection) (ranges, find []store.Need) {
	if len(p.Buffers) == 0 || p.Rows == 0 {
		return nil, nil
	}
	start, end := p.FirstRow, p.FirstRow+p.Rows
	if s.column.Rows != c.rows { // its rows are the items of a list
		scale := float64(c.rows) / float64(s.column.Rows)
		start = int64(float64(start) * scale)
		end = int64(float64(end)*scale) + 1
	}
	if !rows.HasAny(start, end) {
		return nil, nil
	}
	source := s.file.Source()
	main := slices.MaxFunc(p.Buffers, func(a, b file.Span) int { return cmp.Compare(a.Size, b.Size) })
	values := store.Range{Start: main.Offset, End: main.End()}
	wanted := store.TotalBytes(rows.Pieces(source, values, start, end))
	dense := rows.Offsets == nil || main.Size <= smallPage || 2*wanted >= main.Size
	for _, b := range p.Buffers {
		if b != main && (dense || b.Size <= store.RequestBytes) {
			ranges = append(ranges, store.Need{Row: start, End: end, Bytes: b.Size, File: source, Offset: b.Offset})
		}
	}
	if dense {
		all := store.Selection{Start: rows.Start, End: rows.End}
		return append(ranges, all.Pieces(source, values, start, end)...), nil
	}
	take := func() {
		own, err := NewColumn(c.field, c.rows, c.locate)
		if err == nil {
			own.Limit = int(main.Size)
			_, _ = own.Take(rows.Between(start, end))
			own.Release()
		}
	}
	return ranges, []store.Need{{Row: start, Bytes: wanted, Find: take}}
}

// storedColumns appends the columns of files that hold the field and its children.
func (n *node) storedColumns(columns []*storedColumn) []*storedColumn {
	if n.stored != nil {
		columns = append(columns, n.stored)
	}
	for _, child := range n.children {
		columns = child.storedColumns(columns)
	}
	return columns
}
