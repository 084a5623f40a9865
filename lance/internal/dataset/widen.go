package dataset

import (
	"cmp"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var _ table.Widenable = (*Snapshot)(nil)

// WithColumns implements table.Widenable. A field that no file of a fragment
// holds is NULL there.
func (s *Snapshot) WithColumns(fields []arrow.Field, extended map[int]arrow.DataType) (table.Snapshot, error) {
	first := s.lastFieldID() + 1
	w := &widener{format: s.format, next: first}
	for c, field := range s.FieldTree.Fields {
		if err := w.extend(field, cmp.Or(extended[c], field.Plain().Type)); err != nil {
			return nil, err
		}
	}
	if err := w.add(fields, -1); err != nil {
		return nil, err
	}
	stored := *s.manifestFile
	stored.Manifest = shallowCopy(s.Manifest)
	stored.Manifest.Fields = w.list
	wide := &Snapshot{Table: s.Table, Store: s.Store, manifestFile: &stored, firstNewField: int32(first), unwidened: s, excerpt: s.excerpt}
	err := wide.load()
	wide.fragments = s.fragments
	wide.blobs = s.blobs
	return wide, err
}

// widener lists the fields of a schema that gains some, parents first.
type widener struct {
	format file.Version
	next   int64 // the id of the next new field
	list   []*pb.Field
}

// extend lists a field, and gives it the children that only t has.
func (w *widener) extend(field *schema.Field, t arrow.DataType) error {
	if arrow.TypeEqual(t, field.Plain().Type) {
		for _, f := range field.Tree() {
			w.list = append(w.list, f.Proto())
		}
		return nil
	}
	if field.IsBlob() || field.IsPacked() {
		return fault.Unsupported("--add-columns cannot add a child to %q, whose children are fixed by how it is stored; make the child a column of its own with --select", field.Path())
	}
	w.list = append(w.list, field.Proto())
	children := column.Children(t)
	for i, child := range field.Children {
		if err := w.extend(child, children[i].Type); err != nil {
			return err
		}
	}
	return w.add(children[len(field.Children):], field.ID)
}

// add lists new fields under a parent, or at the top for -1.
func (w *widener) add(fields []arrow.Field, parent int32) error {
	if len(fields) == 0 {
		return nil
	}
	added, err := schema.FromArrow(arrow.NewSchema(inFormat(fields, w.format), nil))
	if err != nil {
		return err
	}
	for _, field := range added.Fields {
		if err := encode.Check(field, w.format); err != nil {
			return err
		}
	}
	list := added.Proto()
	if w.next+int64(len(list)) > math.MaxInt32 {
		return fault.Unsupported("the table has used up its field ids; copy it to a new table")
	}
	for _, field := range list {
		field.Id += int32(w.next)
		if field.ParentId >= 0 {
			field.ParentId += int32(w.next)
		} else {
			field.ParentId = parent
		}
	}
	w.next += int64(len(list))
	w.list = append(w.list, list...)
	return nil
}

// lastFieldID counts the fields of dropped columns too, while a file holds them.
func (s *Snapshot) lastFieldID() int64 {
	if s.excerpt != nil {
		return s.excerpt.LastFieldID
	}
	var last int32
	for _, field := range s.Manifest.Fields {
		last = max(last, field.Id)
	}
	for _, f := range s.Manifest.Fragments {
		for _, data := range f.Files {
			for _, id := range data.Fields {
				last = max(last, id)
			}
		}
	}
	return int64(last)
}

// replacesOldColumns says whether a commit that adds columns also replaces others.
// The operation that adds columns cannot name those, so a Lance index build that
// began before it would go on to cover their old values.
func (u *update) replacesOldColumns() bool {
	for _, c := range u.columns {
		if slices.ContainsFunc(c.Fields, func(id int32) bool { return id < u.base.firstNewField }) {
			return true
		}
	}
	return false
}

// addColumns returns the operation of a commit that adds columns, which lists all fragments anew.
func (u *update) addColumns() *pb.Transaction_AddColumns {
	m := u.Manifest
	return &pb.Transaction_AddColumns{AddColumns: &pb.AddColumns{
		Fragments: m.Fragments, Schema: m.Fields, SchemaMetadata: m.SchemaMetadata, PreservesNullability: true,
	}}
}
