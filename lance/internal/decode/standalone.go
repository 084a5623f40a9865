package decode

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// File is a Lance file read by its own schema, as the files of an index are.
// It may be shared between goroutines.
type File struct {
	Schema *schema.Schema
	Rows   int64
	Reader *file.Reader

	columns map[int32]int
}

// NewFile reads the file's schema and works out which column holds each field.
func NewFile(reader *file.Reader) (*File, error) {
	s, rows, err := reader.Describe()
	if err != nil {
		return nil, err
	}
	f := &File{Schema: s, Rows: rows, Reader: reader, columns: map[int32]int{}}
	f.number(s.Fields)
	if len(f.columns) != reader.NumColumns() {
		return nil, reader.Damaged(reader.Size(), "it has %d columns where its schema needs %d", reader.NumColumns(), len(f.columns))
	}
	return f, nil
}

func (f *File) number(fields []*schema.Field) {
	for _, field := range fields {
		whole := len(field.Children) == 0 || field.IsPacked() || field.IsBlob()
		if whole || f.Reader.Version() == file.V2_0 {
			f.columns[field.ID] = len(f.columns)
		}
		if !whole {
			f.number(field.Children)
		}
	}
}

// Column starts a reader of the top-level field with this name.
func (f *File) Column(name string) (*Column, error) {
	field := f.Schema.ByName(name)
	if field == nil {
		return nil, fault.Damaged("%s has no column %q", f.Reader.Name(), name)
	}
	return NewColumn(field, f.Rows, func(id int32) (*file.Reader, int, bool) {
		index, ok := f.columns[id]
		return f.Reader, index, ok
	})
}

// Prefetch asks an object store for some rows of all columns at once, or for as many of the
// first as the cache has room for. The file must stay open until wait has returned.
func (f *File) Prefetch(ctx context.Context, rows store.Selection) (wait func()) {
	if !f.Reader.Remote() {
		return func() {}
	}
	var needs []store.Need
	for _, field := range f.Schema.Fields {
		if c, err := f.Column(field.Name); err == nil {
			needs = append(needs, c.Needs(rows)...)
		}
	}
	needs, _ = store.Earliest(needs, store.CurrentLimits().ReadBytes/2)
	return store.Prefetch(ctx, needs)
}

// ReadAll returns every row of the top-level field with this name.
func (f *File) ReadAll(name string) (arrow.Array, error) {
	c, err := f.Column(name)
	if err != nil {
		return nil, err
	}
	return c.Read(0, int(f.Rows))
}

// Damaged reports what is wrong with the values in the file.
func (f *File) Damaged(what string) error {
	return fault.Damaged("%s is damaged: %s", f.Reader.Name(), what)
}
