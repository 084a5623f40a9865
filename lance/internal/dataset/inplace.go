package dataset

import (
	"fmt"
	"slices"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var _ table.MoveAdvisor = (*Snapshot)(nil)

// ReasonToMove implements table.MoveAdvisor.
func (s *Snapshot) ReasonToMove(updated map[uint64]int64, columns []int) string {
	for _, segment := range s.Segments {
		if !s.MayFindStaleValues(segment) || !s.dependsOn(segment, columns) {
			continue
		}
		covered, err := s.Coverage(segment)
		for id := range updated {
			if err != nil || covered.Contains(uint32(id)) {
				return fmt.Sprintf("older releases of Lance and LanceDB would find the former values in index %q", segment.Name)
			}
		}
	}
	for id, rows := range updated {
		f := s.ByID[id]
		for _, c := range s.AbsentStructs(f) {
			field := s.FieldTree.Fields[c]
			added := s.firstNewField != 0 && field.ID >= s.firstNewField
			if !added && slices.Contains(columns, c) && uint64(rows) < f.PhysicalRows {
				return fmt.Sprintf("a file of format 2.0 could not hold the NULL structs that other rows have in column %q", field.Path())
			}
		}
	}
	return ""
}

// MayFindStaleValues says whether a release of Lance that may use the table would
// find rows by values that a segment holds and that were since replaced in place.
func (s *Snapshot) MayFindStaleValues(segment *pb.IndexMetadata) bool {
	first := lanceDropsReplacedValues
	if kind := IndexType(segment); kind == "zonemap" || kind == "bloomfilter" {
		first = lanceDropsReplacedNulls
	}
	return searchesIgnoreCoverage(segment) || s.SharedWithLanceBefore(first)
}

// filterIndexTypes are the types whose hits every release of Lance checks against
// the fragments that the index covers.
var filterIndexTypes = []string{"btree", "bitmap", "labellist", "ngram", "zonemap", "bloomfilter"}

// searchesIgnoreCoverage is true of vector and full-text indexes, and of any type
// that may behave like them. Older releases search all their entries and drop only
// those of deleted rows. If a fragment leaves such an index and stays in the table,
// they find its rows twice, once by their former values.
func searchesIgnoreCoverage(segment *pb.IndexMetadata) bool {
	return !IsInternal(segment) && !slices.Contains(filterIndexTypes, IndexType(segment))
}

// dependsOn says whether a segment holds values of any of the columns.
func (s *Snapshot) dependsOn(segment *pb.IndexMetadata, columns []int) bool {
	return slices.ContainsFunc(columns, func(c int) bool {
		return slices.ContainsFunc(s.FieldTree.Fields[c].Tree(), func(f *schema.Field) bool { return slices.Contains(segment.Fields, f.ID) })
	})
}
