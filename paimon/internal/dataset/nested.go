package dataset

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// With the option below, a file may hold only some children of a ROW column. Each leaf then
// comes from the newest file that has it, and the ROW is NULL where it is in all those files.
// graft itself always writes whole columns.
const optionNested = "data-evolution.nested-field.enabled"

// provider is a file from which some leaves of a ROW column come.
type provider struct {
	file   dataFile
	at     int // the column's place in the file
	leaves []int
}

// providers returns the files of a group that a column is put together from, newest first.
// As in Paimon, the leaves that have been dropped since count too.
func (s *Snapshot) providers(g *group, f schema.Field) (providers []provider) {
	if f.Type.Name != "ROW" || len(g.files) == 1 || !s.schema.Enabled(optionNested) {
		return nil
	}
	var provided []int
	for _, d := range g.files {
		at := schema.WithID(d.fields, f.ID)
		if at < 0 {
			continue
		}
		leaves := slices.DeleteFunc(d.fields[at].Leaves(), func(id int) bool { return slices.Contains(provided, id) })
		if len(leaves) > 0 {
			provided = append(provided, leaves...)
			providers = append(providers, provider{d, at, leaves})
		}
	}
	return providers
}

// providersOf returns the places of those that have any of some leaves.
func providersOf(providers []provider, leaves []int) (places []int) {
	for i, p := range providers {
		if slices.ContainsFunc(p.leaves, func(id int) bool { return slices.Contains(leaves, id) }) {
			places = append(places, i)
		}
	}
	return places
}

// formerLeaves lists all the leaves that a child of the column has in any provider.
func formerLeaves(providers []provider, child schema.Field) (leaves []int) {
	for _, p := range providers {
		children := p.file.fields[p.at].Type.Children
		if at := schema.WithID(children, child.ID); at >= 0 {
			leaves = append(leaves, children[at].Leaves()...)
		}
	}
	return leaves
}

// splitColumn reads a ROW column from several files.
type splitColumn struct {
	field schema.Field
	// parts read the column from each provider, with NULL for the children that it lacks.
	parts []*columnReader
	// partOf has the part of each child.
	partOf []int
}

func (r *reader) openSplit(f schema.Field, providers []provider) (*splitColumn, error) {
	c := &splitColumn{field: f}
	for _, child := range f.Type.Children {
		places := providersOf(providers, child.Leaves())
		if len(places) == 0 {
			places = providersOf(providers, formerLeaves(providers, child))
		}
		if len(places) > 1 {
			return nil, fault.Unsupported("the children of %q are spread over the files %s and %s (%s), which Paimon cannot read either; use the other columns, or restore an earlier version",
				f.Name+"."+child.Name, providers[places[0]].file.File.Name, providers[places[1]].file.File.Name, optionNested)
		}
		// A child that no file has is NULL in every part.
		c.partOf = append(c.partOf, append(places, 0)[0])
	}
	for _, p := range providers {
		part := &columnReader{field: f}
		if err := r.attach(part, p.file, p.at); err != nil {
			return nil, err
		}
		c.parts = append(c.parts, part)
	}
	return c, nil
}

// join reads n rows from each part, and puts them together.
func (c *splitColumn) join(n, limit int, read func(*columnReader) (arrow.Array, error)) (arrow.Array, error) {
	valid, children := column.Bitmap(n, false), make([]arrow.ArrayData, len(c.partOf))
	for i, part := range c.parts {
		part.limit = limit
		a, err := read(part)
		if err != nil {
			return nil, err
		}
		if a.NullN() == 0 {
			valid = column.Bitmap(n, true)
		} else {
			bitutil.BitmapOr(valid, a.NullBitmapBytes(), 0, int64(a.Data().Offset()), valid, 0, int64(n))
		}
		for k, from := range c.partOf {
			if from == i {
				children[k] = column.Child(a.(*array.Struct), k).Data()
			}
		}
	}
	return column.NewNested(c.field.Type.Arrow, n, valid, children), nil
}

func (c *splitColumn) read(start int64, n, limit int) (arrow.Array, error) {
	return c.join(n, limit, func(part *columnReader) (arrow.Array, error) { return part.read(start, n) })
}

func (c *splitColumn) take(offsets []uint32, rows int64, limit int) (arrow.Array, error) {
	return c.join(len(offsets), limit, func(part *columnReader) (arrow.Array, error) { return part.take(offsets, rows) })
}

func (c *splitColumn) bytes() (bytes int64) {
	for _, part := range c.parts {
		bytes += part.file.footer.ColumnBytes(part.index)
	}
	return bytes
}

func (c *splitColumn) needs(rows store.Selection) (needs []store.Need) {
	for _, part := range c.parts {
		needs = append(needs, part.file.footer.Needs(part.file.File, part.index, rows)...)
	}
	return needs
}

func (c *splitColumn) close() {
	for _, part := range c.parts {
		part.close()
	}
}

// hidesNulls says whether a new file of a whole column would leave an older file as the
// provider of a dropped child. Readers would then take a NULL in the new file for a ROW of NULLs.
func (s *Snapshot) hidesNulls(g *group, f schema.Field) bool {
	if f.Type.Name != "ROW" || !s.schema.Enabled(optionNested) {
		return false
	}
	current := f.Leaves()
	dropped := func(id int) bool { return !slices.Contains(current, id) }
	return slices.ContainsFunc(g.files, func(d dataFile) bool {
		at := schema.WithID(d.fields, f.ID)
		return at >= 0 && slices.ContainsFunc(d.fields[at].Leaves(), dropped)
	})
}

// checkNoHiddenNull refuses to set a ROW to NULL where that would not be read back. values are
// those of the group from the row start on.
func (w *columnsWriter) checkNoHiddenNull(f schema.Field, values arrow.Array, start int64) error {
	for row := range values.Len() {
		if values.IsNull(row) && (w.changed == nil || w.changed.Contains(uint32(start)+uint32(row))) {
			return fault.Unsupported("column %q cannot become NULL in the row with id %d: an older file has a child that was dropped since, and with %s readers would then see a ROW of NULLs; run graft compact --purge first",
				f.Name, w.group.first+start+int64(row), optionNested)
		}
	}
	return nil
}
