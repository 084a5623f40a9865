package parquet

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/feed"
)

// Rows is the number of rows in the file.
func (f *File) Rows() (rows int64) {
	for _, g := range f.groups {
		rows += g.rows
	}
	return rows
}

// Size is about the memory that the parsed footer takes.
func (f *File) Size() int64 {
	const perChunk = 256
	size := 4 * perChunk * len(f.columns)
	for _, g := range f.groups {
		for _, c := range g.chunks {
			size += perChunk
			if s := c.statistics; s.low != nil {
				size += len(s.low.value) + len(s.high.value)
			}
		}
	}
	return int64(size)
}

// ColumnBytes is the size of a column's pages before compression.
func (f *File) ColumnBytes(c int) (size int64) {
	for _, leaf := range f.columns[c].leaves(nil) {
		for _, g := range f.groups {
			size += max(g.chunks[leaf.leaf].uncompressed, 0)
		}
	}
	return size
}

// Cursor reads runs of rows of one column, for one goroutine. Moving forward
// passes over row groups, and over the pages of a column without lists, unread.
// Moving back starts again from the row group's first page.
type Cursor struct {
	// Limit, if above zero, is the size at which a read that has rows left gives up,
	// with column.ErrTooLarge.
	Limit int

	file   *File
	r      io.ReaderAt
	column int
	scan   *scan
}

// Cursor starts to read a column of the file behind r.
func (f *File) Cursor(r io.ReaderAt, column int) *Cursor {
	return &Cursor{file: f, r: r, column: column}
}

// Position is the row after the last that was read.
func (c *Cursor) Position() int64 {
	if c.scan == nil {
		return 0
	}
	return c.scan.row
}

// Close frees the cursor's buffers. It can still be used.
func (c *Cursor) Close() {
	if c.scan != nil {
		c.scan.release()
		c.scan = nil
	}
}

// Read returns n rows from start, at least one, in memory that is the caller's.
func (c *Cursor) Read(start int64, n int) (arrow.Array, error) {
	var parts []arrow.Array
	var size int64
	for err := c.seek(start, n); ; {
		var batch arrow.RecordBatch
		if err == nil {
			c.scan.rows = n
			batch, err = c.scan.next()
		}
		if err != nil {
			c.Close()
			return nil, classify(err)
		}
		parts, n = append(parts, batch.Column(0)), n-int(batch.NumRows())
		if n == 0 {
			break
		}
		size += column.BatchSize(batch)
		if c.Limit > 0 && size > int64(c.Limit) {
			return nil, column.ErrTooLarge
		}
	}

	return column.Concat(parts)
}

func (c *Cursor) seek(start int64, n int) error {
	rest := Split{Rows: c.file.Rows(), to: len(c.file.groups)}
	if start < 0 || n <= 0 || start+int64(n) > rest.Rows {
		return errRows
	}
	for _, g := range c.file.groups {
		if rest.FirstRow+g.rows > start {
			break
		}
		rest.FirstRow, rest.Rows, rest.from = rest.FirstRow+g.rows, rest.Rows-g.rows, rest.from+1
	}
	if c.scan == nil || c.scan.row > start || c.scan.row < rest.FirstRow {
		c.Close()
		c.scan = c.file.newScan(c.r, rest, []int{c.column}, 1, feed.ReadLimit{})
	}
	return c.scan.skip(start - c.scan.row)
}

// skip passes over rows, which must not be the scan's last.
func (s *scan) skip(rows int64) error {
	for _, l := range s.all {
		if err := l.skip(int(rows)); err != nil {
			return err
		}
	}
	s.row += rows
	s.left -= rows
	return nil
}

// skip passes over rows, which must not be the leaf's last.
func (l *leafReader) skip(rows int) (err error) {
	for flat := l.node.rep == 0; rows > 0 && err == nil; {
		switch {
		case l.ready.rows > 0:
			rows -= l.ready.cut(l.node, min(rows, l.ready.rows)).rows
		case flat && l.pageLeft == 0:
			var more bool
			l.unwanted = rows
			more, err = l.nextPage()
			if err == nil && !more {
				err = errRows
			}
			rows, l.unwanted = l.unwanted, 0
		case flat && l.pageLeft <= rows:
			rows, l.chunk.rows, l.pageLeft = rows-l.pageLeft, l.chunk.rows-int64(l.pageLeft), 0
		default:
			err = l.fill(min(rows, stepEntries), false)
		}
	}
	return err
}

// skipPage moves past a page without reading it.
func (p *pageReader) skipPage(h *pageHeader) {
	held := min(h.size, len(p.ahead))
	p.ahead, p.next = p.ahead[held:], p.next+int64(h.size-held)
}
