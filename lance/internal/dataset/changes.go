package dataset

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Since implements table.Snapshot.
func (s *Snapshot) Since(ctx context.Context, snapshot table.Snapshot) (c table.Changes, err error) {
	older := snapshot.(*Snapshot)
	c.Incompatible, err = s.incompatibleWith(ctx, older)
	if err != nil || c.Incompatible {
		return c, err
	}
	c.Rewritten = map[uint64][]int{}
	for _, old := range older.Manifest.Fragments {
		if s.ByID[old.Id] == nil {
			c.Removed = append(c.Removed, old.Id)
		}
	}
	for _, f := range s.Manifest.Fragments {
		old := older.ByID[f.Id]
		if old == nil {
			c.Added = append(c.Added, f.Id)
			continue
		}
		if f.PhysicalRows != old.PhysicalRows {
			return table.Changes{Incompatible: true}, nil
		}
		if !proto.Equal(f.DeletionFile, old.DeletionFile) {
			c.NewDeletions = append(c.NewDeletions, f.Id)
		}
		columns, err := s.rewrittenColumns(old, f)
		if err != nil {
			return c, err
		}
		if len(columns) > 0 {
			c.Rewritten[f.Id] = columns
		}
	}
	return c, nil
}

// incompatibleWith says whether the schema has changed, the table may be another one,
// or a version in between may have reused fragment ids or brought deleted rows back.
func (s *Snapshot) incompatibleWith(ctx context.Context, older *Snapshot) (bool, error) {
	sameField := func(a, b *pb.Field) bool { return proto.Equal(a, b) }
	if s.Version() < older.Version() || s.format != older.format || s.hasStableRowIDs() != older.hasStableRowIDs() || !slices.EqualFunc(s.Manifest.Fields, older.Manifest.Fields, sameField) {
		return true, nil
	}
	if s.Version() == older.Version() {
		return !bytes.Equal(s.data, older.data), nil
	}
	if descends, err := table.Has(ctx, s.Table.Log(), older.Head()); err != nil || !descends {
		return true, err
	}
	for version := s.Version(); version > older.Version(); version-- {
		f, err := s.manifestFile, error(nil)
		if version < s.Version() {
			f, err = s.readManifest(ctx, version)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
		t, err := s.transaction(ctx, f)
		if err != nil || t.GetOperation() == nil || t.GetOverwrite() != nil || t.GetRestore() != nil {
			return true, err
		}
	}
	return false, nil
}

func (s *Snapshot) rewrittenColumns(old, f *pb.DataFragment) (columns []int, err error) {
	if slices.EqualFunc(old.Files, f.Files, func(a, b *pb.DataFile) bool { return a.Path == b.Path && slices.Equal(a.Fields, b.Fields) }) {
		return nil, nil
	}
	before, err := s.fieldPlaces(old)
	if err != nil {
		return nil, err
	}
	after, err := s.fieldPlaces(f)
	if err != nil {
		return nil, err
	}
	moved := func(field *schema.Field) bool {
		a, had := before[field.ID]
		b, has := after[field.ID]
		return had != has || has && old.Files[a.file].Path != f.Files[b.file].Path
	}
	for c, top := range s.FieldTree.Fields {
		if slices.ContainsFunc(top.Tree(), moved) {
			columns = append(columns, c)
		}
	}
	return columns, nil
}
