package dataset

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// coverage returns the fragments that a segment claims, some of which may be gone.
func (s *Snapshot) coverage(segment *pb.IndexMetadata) (*roaring.Bitmap, error) {
	if len(segment.FragmentBitmap) == 0 {
		return nil, fault.Unsupported("index %q does not record which fragments it covers; build it again", segment.Name)
	}
	covered, err := parseBitmap(segment.FragmentBitmap)
	if err != nil {
		return nil, fault.Damaged("%s is damaged: the fragments of index %q cannot be read (%w); restore it from a backup", s.name, segment.Name, err)
	}
	return covered, nil
}

// IndexSummary describes the segments that share a name.
type IndexSummary struct {
	Name, Type string
	Columns    []string
	Segments   int
	// Fragments and Rows count what is live and covered.
	Fragments int
	Rows      int64
}

// Indexes describes the table's indexes, without Lance's own entries.
func (s *Snapshot) Indexes() (list []IndexSummary) {
	at := map[string]int{}
	for _, segment := range s.indices {
		if segment.Name == memWALIndex || segment.Name == fragmentReuseIndex {
			continue
		}
		if _, ok := at[segment.Name]; !ok {
			at[segment.Name], list = len(list), append(list, s.describeIndex(segment))
		}
		summary := &list[at[segment.Name]]
		summary.Segments++
		covered, err := s.coverage(segment)
		for _, f := range s.fragments {
			if err == nil && covered.Contains(uint32(f.ID)) {
				summary.Fragments, summary.Rows = summary.Fragments+1, summary.Rows+f.Rows-f.Deleted
			}
		}
	}
	return list
}

func (s *Snapshot) describeIndex(segment *pb.IndexMetadata) IndexSummary {
	summary := IndexSummary{Name: segment.Name, Type: typeName(segment)}
	for _, id := range segment.Fields {
		if field := s.schema.ByID(id); field != nil {
			summary.Columns = append(summary.Columns, field.Path())
		}
	}
	return summary
}
