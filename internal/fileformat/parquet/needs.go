package parquet

import (
	"io"

	"github.com/lakegraft/graft/internal/store"
)

// Needs lists the parts of the file behind r that a Cursor reads for some rows of a column.
// It walks from page to page, so those start where a row group's chunk does.
func (f *File) Needs(r io.ReaderAt, column int, rows store.Selection) (needs []store.Need) {
	leaves := f.columns[column].leaves(nil)
	var start int64
	for _, g := range f.groups {
		end := start + g.rows
		if rows.HasAny(start, end) {
			walked := store.Selection{Start: start, End: rows.End}
			for _, leaf := range leaves {
				c := g.chunks[leaf.leaf]
				needs = append(needs, walked.Pieces(r, store.Range{Start: c.offset, End: c.offset + c.size}, start, end)...)
			}
		}
		start = end
	}
	return needs
}
