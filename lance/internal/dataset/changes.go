package dataset

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Since implements table.Snapshot.
func (s *Snapshot) Since(ctx context.Context, snapshot table.Snapshot) (c table.Changes, err error) {
	older := snapshot.(*Snapshot)
	if err := s.checkWhole(); err != nil {
		return c, err
	}
	c.Incompatible, err = s.incompatibleWith(ctx, older)
	if err != nil || c.Incompatible {
		return c, err
	}
	return s.changesFrom(older, func(_, _ *pb.DataFragment) bool { return true })
}

// changesFrom compares the fragments of two snapshots. The function same says whether
// two with one id are one fragment.
func (s *Snapshot) changesFrom(older *Snapshot, same func(old, f *pb.DataFragment) bool) (c table.Changes, err error) {
	c.Rewritten = map[uint64][]int{}
	for _, old := range older.Manifest.Fragments {
		if f := s.ByID[old.Id]; f == nil || !same(old, f) {
			c.Removed = append(c.Removed, old.Id)
		}
	}
	for _, f := range s.Manifest.Fragments {
		old := older.ByID[f.Id]
		if old == nil || !same(old, f) {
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
	if s.Version() < older.Version() || !s.hasLayoutOf(older) {
		return true, nil
	}
	if s.Version() == older.Version() {
		return !bytes.Equal(s.data, older.data), nil
	}
	var incompatible atomic.Bool
	err := pool.Run(ctx, historyAtOnce, int(s.Version()-older.Version())+1, func(ctx context.Context, _, i int) (err error) {
		follows := false
		switch {
		case incompatible.Load():
		case i == 0:
			follows, err = table.Has(ctx, s.Table.Log(), older.Head())
		default:
			follows, err = s.keepsFragments(ctx, older.Version()+uint64(i))
		}
		if !follows {
			incompatible.Store(true)
		}
		return err
	})
	return incompatible.Load(), err
}

// hasLayoutOf says whether two snapshots have the same fields, file format and kind of row id.
func (s *Snapshot) hasLayoutOf(other *Snapshot) bool {
	sameField := func(a, b *pb.Field) bool { return proto.Equal(a, b) }
	return s.format == other.format && s.hasStableRowIDs() == other.hasStableRowIDs() && slices.EqualFunc(s.Manifest.Fields, other.Manifest.Fields, sameField)
}

// keepsFragments says whether a version, up to that of s, is known to be neither an
// overwrite nor a restore.
func (s *Snapshot) keepsFragments(ctx context.Context, version uint64) (_ bool, err error) {
	f := s.manifestFile
	if version < s.Version() {
		f, err = s.readManifest(ctx, version)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	t, err := s.transaction(ctx, f)
	return err == nil && t.GetOperation() != nil && t.GetOverwrite() == nil && t.GetRestore() == nil, err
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
