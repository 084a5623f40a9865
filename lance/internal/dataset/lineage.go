package dataset

import (
	"cmp"
	"context"
	"io/fs"
	"slices"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

func addresses(f *pb.DataFragment) *rowid.Sequence {
	return rowid.Range(f.Id<<32, int64(f.PhysicalRows))
}

// rowIDs returns a fragment's stable row ids, or its addresses if the table has none.
func (s *Snapshot) rowIDs(ctx context.Context, f *pb.DataFragment) (*rowid.Sequence, error) {
	if !s.stable() {
		return addresses(f), nil
	}
	data, err := s.sequenceBytes(ctx, f, f.InlineRowIds, f.ExternalRowIds)
	if err != nil {
		return nil, err
	}
	ids, err := rowid.Parse(data)
	if err != nil || ids.Len() != int64(f.PhysicalRows) {
		return nil, s.damaged(f, "does not have one row id for each row")
	}
	return ids, nil
}

func (s *Snapshot) createdVersions(ctx context.Context, f *pb.DataFragment) (*rowid.Versions, error) {
	return s.rowVersions(ctx, f, f.InlineCreatedAtVersions, f.ExternalCreatedAtVersions)
}

func (s *Snapshot) updatedVersions(ctx context.Context, f *pb.DataFragment) (*rowid.Versions, error) {
	return s.rowVersions(ctx, f, f.InlineLastUpdatedAtVersions, f.ExternalLastUpdatedAtVersions)
}

// rowVersions reads a fragment that records none as version 1, as Lance does.
func (s *Snapshot) rowVersions(ctx context.Context, f *pb.DataFragment, inline []byte, external *pb.ExternalFile) (*rowid.Versions, error) {
	data, err := s.sequenceBytes(ctx, f, inline, external)
	if err != nil || len(data) == 0 {
		return rowid.Uniform(int64(f.PhysicalRows), 1), err
	}
	versions, err := rowid.ParseVersions(data)
	if err != nil || versions.Len() != int64(f.PhysicalRows) {
		return nil, s.damaged(f, "does not have one version for each row")
	}
	return versions, nil
}

func (s *Snapshot) sequenceBytes(ctx context.Context, f *pb.DataFragment, inline []byte, external *pb.ExternalFile) ([]byte, error) {
	if external == nil {
		return inline, nil
	}
	if !fs.ValidPath(external.Path) {
		return nil, s.damaged(f, "keeps row ids or versions outside the table")
	}
	data, err := store.ReadAll(ctx, s.store, external.Path)
	if err != nil {
		return nil, missingIsDamage(s.store, external.Path, err)
	}
	if size := uint64(len(data)); external.Offset > size || external.Size > size-external.Offset {
		return nil, s.damaged(f, "keeps row ids or versions past the end of "+external.Path)
	}
	return data[external.Offset:][:external.Size], nil
}

// released holds the rows that a commit deletes. Only their ids may be carried
// into its new fragments, and each once, so that no id is ever live twice.
type released struct {
	rows   []releasedRow
	sorted bool
	next   int // where the next claim most likely is
}

type releasedRow struct {
	id, created uint64 // created is 0 once the id is claimed
}

func (r *released) add(ctx context.Context, s *Snapshot, f *pb.DataFragment, offsets []uint32) error {
	ids, err := s.rowIDs(ctx, f)
	if err != nil {
		return err
	}
	versions, err := s.createdVersions(ctx, f)
	if err != nil {
		return err
	}
	created := versions.At(offsets)
	r.rows = slices.Grow(r.rows, len(offsets))
	for i, id := range ids.At(offsets) {
		r.rows = append(r.rows, releasedRow{id, max(created[i], 1)})
	}
	return nil
}

// claim returns the created versions of the rows with the given ids. A merge
// carries ids in the order in which it releases them, and then nothing needs
// sorting.
func (r *released) claim(ids []uint64) (*rowid.Versions, error) {
	versions, version, run := &rowid.Versions{}, uint64(0), int64(0)
	for _, id := range ids {
		at := r.next
		if at == len(r.rows) || r.rows[at].id != id {
			at = r.find(id)
		}
		if at < 0 {
			return nil, fault.Input("a new fragment carries row id %d, which is not the id of a live row that this commit deletes", id)
		}
		if r.rows[at].created == 0 {
			return nil, fault.Input("the new fragments carry row id %d twice", id)
		}
		if r.rows[at].created != version {
			versions.Append(run, version)
			version, run = r.rows[at].created, 0
		}
		r.rows[at].created, r.next, run = 0, at+1, run+1
	}
	versions.Append(run, version)
	return versions, nil
}

func (r *released) find(id uint64) int {
	for at := r.next; at < len(r.rows) && !r.sorted; at++ {
		if r.rows[at].id == id {
			return at
		}
	}
	if !r.sorted {
		slices.SortFunc(r.rows, func(a, b releasedRow) int { return cmp.Compare(a.id, b.id) })
		r.sorted = true
	}
	at, found := slices.BinarySearchFunc(r.rows, id, func(row releasedRow, id uint64) int { return cmp.Compare(row.id, id) })
	if !found {
		return -1
	}
	return at
}
