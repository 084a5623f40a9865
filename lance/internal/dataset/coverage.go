package dataset

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var _ table.CoverageAdvisor = (*Snapshot)(nil)

// CoverageLosses implements table.CoverageAdvisor. It must agree with update.uncover.
func (s *Snapshot) CoverageLosses(updated map[uint64]int64, columns []int) (losses []table.CoverageLoss) {
	for _, segment := range s.Segments {
		covered, err := s.Coverage(segment)
		if err != nil || IsInternal(segment) { // no query can rely on it
			continue
		}
		i := slices.IndexFunc(losses, func(l table.CoverageLoss) bool { return l.Index == segment.Name })
		if i < 0 {
			i = len(losses)
			indexed := slices.DeleteFunc(table.AllColumns(s), func(c int) bool { return !s.dependsOn(segment, []int{c}) })
			losses = append(losses, table.CoverageLoss{Index: segment.Name, Columns: indexed})
		}
		replaced := s.dependsOn(segment, columns)
		for _, f := range s.FragmentsIn(covered) {
			losses[i].Moving += updated[f.ID]
			if replaced && updated[f.ID] > 0 {
				losses[i].Replacing += f.Rows - f.Deleted
			}
		}
	}
	return losses
}

// IsBeingFilled implements table.CoverageAdvisor. A fragment's first file is the one that it
// was written with, and a column of NULLs or of one value takes no bytes there.
func (s *Snapshot) IsBeingFilled(ctx context.Context, fragment uint64, columns []int) (bool, error) {
	reader, err := s.Open(ctx, fragment)
	if err != nil {
		return false, err
	}
	defer reader.Close()
	files := s.ByID[fragment].Files
	isOriginal := func(f *schema.Field) bool { return len(files) > 0 && slices.Contains(files[0].Fields, f.ID) }
	for _, c := range columns {
		field := s.FieldTree.Fields[c]
		if field.HasBlob() { // whose payloads are too large to write again and again
			return false, nil
		}
		if !slices.ContainsFunc(field.Tree(), isOriginal) {
			continue
		}
		if stored, err := reader.Bytes(c); err != nil || stored > 0 {
			return false, err
		}
	}
	return true, nil
}
