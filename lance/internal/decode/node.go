package decode

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// node reads one field of the tree. A node with no sources is in no file.
type node struct {
	field    *schema.Field
	parent   *node
	children []*node
	values   *vector

	stored  *storedColumn   // the field's own column: a leaf's, or a 2.0 list's
	sources []*storedColumn // for each file, the first leaf at or under this node
	inner   []span          // the selection for the children
	other   *vector         // the shape according to another file
}

// newNode builds the tree under a field. rows is how many rows its columns must
// have in format 2.1 and later.
func newNode(field *schema.Field, parent *node, rows int64, locate Locator) (n *node, err error) {
	n = &node{field: field, parent: parent}
	if len(field.Children) == 0 || field.IsPacked() {
		if f, index, ok := locate(field.ID); ok {
			return n, n.openLeaf(f, index, rows, locate)
		}
	}
	n.values = shallowVector(field.Plain().Type)
	if n.values.kind == kindFixedList {
		rows = min(rows, 1<<31) * int64(n.values.width)
	}
	for _, childField := range field.Children {
		child, err := newNode(childField, n, rows, locate)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
		for _, source := range child.sources {
			if !slices.ContainsFunc(n.sources, func(s *storedColumn) bool { return s.file == source.file }) {
				n.sources = append(n.sources, source)
			}
		}
	}
	if n.values.kind != kindStruct && slices.ContainsFunc(n.sources, (*storedColumn).isV20) {
		err = n.openOffsets(rows, locate)
	}
	return n, err
}

func (n *node) openLeaf(f *file.Reader, index int, rows int64, locate Locator) (err error) {
	n.values = newVector(n.field)
	for _, part := range n.field.Tree()[1:] {
		if elsewhere, _, ok := locate(part.ID); ok && elsewhere != f {
			return explain(unsupported("a packed struct with a child in another file"), f, 0, n.field.Path())
		}
	}
	n.stored, err = newStoredColumn(n, f, index, rows)
	n.sources = []*storedColumn{n.stored}
	return err
}

// openOffsets finds the column of a list in format 2.0.
func (n *node) openOffsets(rows int64, locate Locator) (err error) {
	f, index, ok := locate(n.field.ID)
	if !ok || f.Version() != file.V2_0 || n.values.kind != kindList ||
		slices.ContainsFunc(n.sources, func(s *storedColumn) bool { return !s.isV20() }) {
		return n.explain(unsupported("a list that is only partly in format 2.0"))
	}
	n.stored, err = newStoredColumn(n, f, index, rows)
	return err
}

func (n *node) explain(err error) error {
	return explain(err, n.sources[0].file, n.sources[0].at, n.field.Path())
}

func (n *node) storedBytes() (size int64) {
	if n.stored != nil {
		size = n.stored.column.Bytes
	}
	for _, child := range n.children {
		size += child.storedBytes()
	}
	return size
}

func (n *node) release() {
	if n.stored != nil {
		n.stored.release()
	}
	for _, child := range n.children {
		child.release()
	}
}

// read has every column under n decode the selected rows.
func (n *node) read(sel []span, sequential bool, limit int) error {
	if len(n.sources) == 0 {
		return nil
	}
	n.values.reset()
	n.values.limit = limit
	if n.stored != nil {
		if err := n.stored.read(sel, sequential); err != nil {
			return err
		}
		sel = n.stored.items
	} else if n.values.kind == kindFixedList {
		n.inner = scale(n.inner, sel, n.values.width)
		sel = n.inner
	}
	for _, child := range n.children {
		if err := child.read(sel, sequential, limit); err != nil {
			return err
		}
	}
	return nil
}

// finish assembles what was read into an array that must have this length.
func (n *node) finish(length int, borrow bool) (arrow.ArrayData, error) {
	if len(n.sources) == 0 {
		return column.Nulls(n.field.Plain().Type, length).Data(), nil
	}
	v := n.values
	if err := n.shape(length); err != nil {
		return nil, n.explain(err)
	}
	if len(n.children) == 0 {
		data, err := v.export(borrow)
		return data, n.explain(err)
	}
	switch v.kind {
	case kindList:
		length = int(v.offsets[v.n])
	case kindFixedList:
		length *= v.width
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		var err error
		children[i], err = child.finish(length, borrow)
		if err != nil {
			return nil, err
		}
	}
	data, err := v.exportWith(children, borrow)
	return data, n.explain(err)
}

// shape gives the vector its nulls and list offsets. Where files disagree on a
// struct, it is NULL only if all of them say so.
func (n *node) shape(length int) error {
	v := n.values
	for i, source := range n.sources {
		target := v
		if i > 0 {
			if n.other == nil {
				n.other = v.blank()
			}
			target = n.other
			target.reset()
		}
		slots := length
		switch {
		case !source.isV20():
			slots = source.levels.unravel(n, target)
		case n.stored != nil:
			slots = v.n
		}
		if slots != length || n.stored != nil && v.n != length {
			return errLevels
		}
		if n.stored != nil {
			return nil
		}
		target.n = length
		if i > 0 {
			if !slices.Equal(v.offsets, target.offsets) {
				return malformed("its files disagree on the lengths of lists")
			}
			v.nulls = v.nulls[:min(len(v.nulls), len(target.nulls))]
			for j := range v.nulls {
				v.nulls[j] &= target.nulls[j]
			}
		}
	}
	return nil
}
