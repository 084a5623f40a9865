package parquet

import (
	"cmp"
	"fmt"
	"io"
	"slices"
)

// Original is a column of an older file, which a column of a Writer replaces.
type Original struct {
	File   *File
	Reader io.ReaderAt
	Column int
	// Name is that of the file, for errors.
	Name string
}

// keptGroup is a row group whose chunks are copied as they are stored.
type keptGroup struct {
	start, end int64
	chunks     []keptChunk // one for each leaf
}

type keptChunk struct {
	chunk
	of *Original
}

// Keep says that the rows to come are those of the originals, one for each column, except
// in the ranges for which changed is true. It must precede Write. A row group that all
// originals have, and in which nothing changes, is then copied with its statistics, and not
// encoded again.
func (w *Writer) Keep(originals []Original, changed func(start, end int64) bool) {
	groups := map[[2]int64][]keptChunk{}
	for i := range originals {
		o := &originals[i]
		leaves := o.File.columns[o.Column].leaves(nil)
		// The footer that a Writer makes can describe only its own kind of pages.
		if !o.File.byGraft || !slices.EqualFunc(w.columns[i], leaves, (*leafWriter).storesLike) {
			return
		}
		var start int64
		for _, g := range o.File.groups {
			rows := [2]int64{start, start + g.rows}
			for k, leaf := range leaves {
				if c := g.chunks[leaf.leaf]; c.codec == w.Codec.id && w.columns[i][k].canKeep(c) {
					groups[rows] = append(groups[rows], keptChunk{c, o})
				}
			}
			start += g.rows
		}
	}
	for rows, chunks := range groups {
		if len(chunks) == len(w.leaves) && !changed(rows[0], rows[1]) {
			w.kept = append(w.kept, keptGroup{rows[0], rows[1], chunks})
		}
	}
	slices.SortFunc(w.kept, func(a, b keptGroup) int { return cmp.Compare(a.start, b.start) })
}

func (l *leafWriter) storesLike(leaf *node) bool {
	a, b := l.element, leaf.element
	return a.physical == b.physical && a.length == b.length && a.logical == b.logical && l.top.rep == leaf.rep && l.top.def == leaf.def
}

func (w *Writer) copyGroup(kept keptGroup) error {
	if err := w.EndGroup(); err != nil {
		return err
	}
	block := chunkBlocks.Get().(*[chunkBlockBytes]byte)
	defer chunkBlocks.Put(block)
	group := rowGroup{rows: kept.end - kept.start}
	for _, c := range kept.chunks {
		copied := c.chunk
		copied.offset = w.written
		group.chunks = append(group.chunks, copied)
		for done := int64(0); done < c.size; done += chunkBlockBytes {
			data := block[:min(chunkBlockBytes, c.size-done)]
			if n, err := c.of.Reader.ReadAt(data, c.offset+done); n < len(data) {
				return fmt.Errorf("read %s: %w", c.of.Name, err)
			}
			if err := w.emit(data); err != nil {
				return err
			}
		}
	}
	w.meta.groups = append(w.meta.groups, group)
	return nil
}
