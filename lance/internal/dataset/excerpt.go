package dataset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"slices"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// excerpt is a manifest with only some fragments (see table.Wanted), and what a task would
// otherwise have to find out from all of them.
type excerpt struct {
	File     string
	Manifest []byte
	// Whole lists the fragments that can be read, in ascending order.
	Whole []uint64
	// HasIndexes says that the manifest has its segments, and not just their names. It then has
	// the other fragments too, with nothing but their row ids.
	HasIndexes bool

	LastFieldID   int64
	LackedStructs []int
	PhysicalRows  int64
}

// Excerpter implements table.Snapshot.
func (s *Snapshot) Excerpter() table.Excerpter {
	stored := cmp.Or(s.unwidened, s)
	common := excerpt{File: s.file, LastFieldID: stored.lastFieldID(), LackedStructs: s.lackedStructs(), PhysicalRows: s.physicalRows}
	return func(wanted table.Wanted) (_ []byte, err error) {
		e := common
		e.Whole = slices.Compact(slices.Sorted(slices.Values(wanted.Fragments)))
		e.HasIndexes = len(wanted.Lookups) > 0
		m := shallowCopy(stored.Manifest)
		m.Fragments = e.fragmentsOf(stored)
		e.Manifest, err = encodeManifest(m, e.segmentsOf(stored), nil)
		if err != nil {
			return nil, err
		}
		var encoded bytes.Buffer
		err = gob.NewEncoder(&encoded).Encode(e)
		return encoded.Bytes(), err
	}
}

func (e *excerpt) hasWhole(fragment uint64) bool {
	_, found := slices.BinarySearch(e.Whole, fragment)
	return found
}

func (e *excerpt) fragmentsOf(s *Snapshot) (fragments []*pb.DataFragment) {
	for _, id := range e.Whole {
		if f := s.ByID[id]; f != nil {
			fragments = append(fragments, f)
		}
	}
	if !e.HasIndexes {
		return fragments
	}
	for _, f := range s.Manifest.Fragments {
		if !e.hasWhole(f.Id) {
			fragments = append(fragments, &pb.DataFragment{Id: f.Id, PhysicalRows: f.PhysicalRows, InlineRowIds: f.InlineRowIds, ExternalRowIds: f.ExternalRowIds})
		}
	}
	return fragments
}

func (e *excerpt) segmentsOf(s *Snapshot) (segments []*pb.IndexMetadata) {
	if e.HasIndexes {
		return s.Segments
	}
	for _, segment := range s.Segments {
		segments = append(segments, &pb.IndexMetadata{Name: segment.Name})
	}
	return segments
}

// OpenExcerpt implements table.Table. The table's caches are right for any version, since
// they know files by names that are never used again.
func (t *Table) OpenExcerpt(_ context.Context, encoded []byte) (table.Snapshot, error) {
	e := &excerpt{}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(e); err != nil {
		return nil, err
	}
	parsed, err := parseManifest(t.Store().Path(e.File), e.Manifest)
	if err != nil {
		return nil, err
	}
	parsed.file = e.File
	s := &Snapshot{Table: t, Store: t.Store(), manifestFile: parsed, excerpt: e}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// checkWhole refuses an excerpt.
func (s *Snapshot) checkWhole() error {
	if s.excerpt != nil {
		return table.NotInExcerpt("all fragments")
	}
	return nil
}
