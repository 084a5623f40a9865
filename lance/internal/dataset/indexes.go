package dataset

import (
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Coverage returns the fragments that a segment lists. Some may have left the table.
func (s *Snapshot) Coverage(segment *pb.IndexMetadata) (*roaring.Bitmap, error) {
	if len(segment.FragmentBitmap) == 0 {
		return nil, fault.Unsupported("index %q does not record which fragments it covers; build it again", segment.Name)
	}
	covered, err := parseBitmap(segment.FragmentBitmap)
	if err != nil {
		return nil, fault.Damaged("%s is damaged: the fragments of index %q cannot be read (%w); restore it from a backup", s.name, segment.Name, err)
	}
	return covered, nil
}

// IndexType names the type of a segment: "btree", "bitmap", "vector" and so on.
func IndexType(segment *pb.IndexMetadata) string {
	url := segment.IndexDetails.GetTypeUrl()
	return strings.ToLower(strings.TrimSuffix(url[strings.LastIndexByte(url, '.')+1:], "IndexDetails"))
}

// VectorType is the IndexType of every vector index.
const VectorType = "vector"

// IsInternal is true of Lance's own entries among the indexes.
func IsInternal(segment *pb.IndexMetadata) bool { return strings.HasPrefix(segment.Name, "__lance_") }

// SegmentsOf returns the segments of an index, oldest first.
func (s *Snapshot) SegmentsOf(name string) []*pb.IndexMetadata {
	return slices.DeleteFunc(slices.Clone(s.Segments), func(segment *pb.IndexMetadata) bool { return segment.Name != name })
}

// Reference is how the entries of a segment refer to rows.
type Reference uint8

// The values of Reference.
const (
	ByUnknown Reference = iota
	ByAddress
	ByRowID
)

// Column returns the extra column that has these ids.
func (r Reference) Column() int {
	if r == ByRowID {
		return table.RowID
	}
	return AddressColumn
}

// ReferenceOf says how a segment refers to rows. That follows from Lance's type and
// version, and a commit must know it of the types that graft cannot read as well.
func (s *Snapshot) ReferenceOf(segment *pb.IndexMetadata) Reference {
	if !s.hasStableRowIDs() {
		return ByAddress
	}
	switch kind, version := IndexType(segment), segment.GetIndexVersion(); {
	case kind == "zonemap", kind == "bloomfilter", kind == "fm":
		return ByAddress
	case version == 0 && (kind == "btree" || kind == "bitmap" || kind == "ngram"):
		return ByRowID
	case version <= 1 && (kind == "labellist" || kind == VectorType), version <= 3 && kind == "inverted":
		return ByRowID
	case kind == "btree", kind == "bitmap", kind == "ngram", kind == "labellist":
		return ByAddress
	}
	return ByUnknown
}

// FragmentsIn returns those of the fragments that have one of the ids, in table order.
func (s *Snapshot) FragmentsIn(ids *roaring.Bitmap) []table.Fragment {
	return slices.DeleteFunc(slices.Clone(s.fragments), func(f table.Fragment) bool { return !ids.Contains(uint32(f.ID)) })
}

// FragmentIDs returns the ids of all fragments, in a bitmap that is the caller's own.
func (s *Snapshot) FragmentIDs() *roaring.Bitmap {
	ids := roaring.New()
	for _, f := range s.fragments {
		ids.Add(uint32(f.ID))
	}
	return ids
}

// ColumnOf returns the top-level column that contains a field, and the positions of the
// struct children that lead from there to the field.
func (s *Snapshot) ColumnOf(field *schema.Field) (column int, children []int) {
	if field.Parent == nil {
		return slices.Index(s.FieldTree.Fields, field), nil
	}
	column, children = s.ColumnOf(field.Parent)
	return column, append(children, slices.Index(field.Parent.Children, field))
}

// SegmentFolder returns the name of the folder, in IndicesDir, with a segment's files.
func SegmentFolder(segment *pb.IndexMetadata) (string, error) {
	id, err := uuid.FromBytes(segment.Uuid.GetUuid())
	if err != nil {
		return "", fault.Damaged("a segment of index %q has no valid id", segment.Name)
	}
	return id.String(), nil
}

// Untrained is true of a segment of a vector index that has no files. It only records
// how the index is to be built, once there are enough rows to train it on.
func (s *Snapshot) Untrained(segment *pb.IndexMetadata) bool {
	covered, err := s.Coverage(segment)
	return IndexType(segment) == VectorType && len(segment.Files) == 0 && err == nil && covered.IsEmpty()
}

var _ table.Indexed = (*Snapshot)(nil)

// Index implements table.Indexed.
func (s *Snapshot) Index(column int, children []int) table.Index {
	if s.Table.indexer.Find == nil {
		return nil
	}
	if s.excerpt != nil && !s.excerpt.HasIndexes {
		return table.OmittedIndex{}
	}
	return s.Table.indexer.Find(s, column, children)
}
