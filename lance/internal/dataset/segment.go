package dataset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// indexType names the type of a segment: "btree", "bitmap", "vector" and so on.
func indexType(segment *pb.IndexMetadata) string {
	url := segment.IndexDetails.GetTypeUrl()
	return strings.ToLower(strings.TrimSuffix(url[strings.LastIndexByte(url, '.')+1:], "IndexDetails"))
}

// vectorType is the indexType of every kind of vector index.
const vectorType = "vector"

// scalarKind is 0 for the types that package scalar does not know.
func scalarKind(indexType string) scalar.Kind {
	switch indexType {
	case "btree":
		return scalar.BTree
	case "bitmap":
		return scalar.Bitmap
	}
	return 0
}

// reference is how the entries of a segment refer to rows.
type reference uint8

const (
	byUnknown reference = iota
	byAddress
	byRowID
)

// column is the one that has each row's reference.
func (r reference) column() int {
	if r == byRowID {
		return table.RowID
	}
	return addressColumn
}

func (s *Snapshot) referenceOf(segment *pb.IndexMetadata) reference {
	if !s.stable() {
		return byAddress
	}
	switch kind, version := indexType(segment), segment.GetIndexVersion(); {
	case kind == "zonemap", kind == "bloomfilter", kind == "fm":
		return byAddress
	case version == 0 && (kind == "btree" || kind == "bitmap" || kind == "ngram"):
		return byRowID
	case version <= 1 && (kind == "labellist" || kind == vectorType), version <= 2 && kind == "inverted":
		return byRowID
	case kind == "btree", kind == "bitmap", kind == "ngram", kind == "labellist":
		return byAddress
	}
	return byUnknown
}

// segmentsOf returns the segments of an index, oldest first.
func (s *Snapshot) segmentsOf(name string) []*pb.IndexMetadata {
	return slices.DeleteFunc(slices.Clone(s.indices), func(segment *pb.IndexMetadata) bool { return segment.Name != name })
}

// scalarField returns the field of a BTREE or bitmap segment, or says why graft
// cannot read the segment. It looks at the manifest alone.
func (s *Snapshot) scalarField(segment *pb.IndexMetadata) (*schema.Field, error) {
	kind := scalarKind(indexType(segment))
	if kind == 0 {
		return nil, cannotRead(fmt.Sprintf("it is of the type %q", indexType(segment)))
	}
	field, err := s.fieldOf(segment, kind.Files())
	if err == nil && (field == nil || insideList(field) || !keys.Supported(field.Plain().Type) || field.IsJSON()) {
		return nil, cannotRead("its column is not one value of a key type for each row")
	}
	return field, err
}

// insideList is true of a field that has anything but structs above it.
func insideList(field *schema.Field) bool {
	return field.Parent != nil && (field.Parent.Plain().Type.ID() != arrow.STRUCT || insideList(field.Parent))
}

// vectorField is scalarField for a vector segment.
func (s *Snapshot) vectorField(segment *pb.IndexMetadata) (vectorColumn, error) {
	if _, err := vector.SpecOf(segment.IndexDetails); err != nil {
		return vectorColumn{}, err
	}
	field, err := s.fieldOf(segment, vector.Files())
	c, ok := s.vectorColumnOf(field)
	if err == nil && !ok {
		return c, cannotRead("its column is not one vector of floats for each row")
	}
	return c, err
}

// checkReadable is scalarField or vectorField, whichever fits.
func (s *Snapshot) checkReadable(segment *pb.IndexMetadata) (err error) {
	if indexType(segment) == vectorType {
		_, err = s.vectorField(segment)
	} else {
		_, err = s.scalarField(segment)
	}
	return err
}

func cannotRead(why string) error { return fault.Unsupported("%s, which graft cannot read", why) }

// fieldOf returns the field, which may be gone, of a segment that should have some files.
func (s *Snapshot) fieldOf(segment *pb.IndexMetadata, files []string) (*schema.Field, error) {
	unlisted := func(name string) bool {
		return len(segment.Files) > 0 && !slices.ContainsFunc(segment.Files, func(f *pb.IndexFile) bool { return f.Path == name })
	}
	switch {
	case segment.GetIndexVersion() > 1:
		return nil, cannotRead(fmt.Sprintf("it has format version %d", segment.GetIndexVersion()))
	case s.hasIndex(fragmentReuseIndex):
		return nil, cannotRead("a compaction has deferred its remapping")
	case len(segment.Fields) != 1 || len(segment.CoveringFields) > 0:
		return nil, cannotRead("it has several columns")
	case slices.ContainsFunc(files, unlisted) && indexType(segment) == vectorType:
		return nil, cannotRead("it has the files of an early release")
	case slices.ContainsFunc(files, unlisted):
		return nil, cannotRead("its files are partitioned")
	}
	return s.schema.ByID(segment.Fields[0]), nil
}

// untrained is true of a vector segment that only records how the index is to be
// built, once there are enough rows.
func (s *Snapshot) untrained(segment *pb.IndexMetadata) bool {
	covered, err := s.coverage(segment)
	return indexType(segment) == vectorType && len(segment.Files) == 0 && err == nil && covered.IsEmpty()
}

func segmentFolder(segment *pb.IndexMetadata) (string, error) {
	id, err := uuid.FromBytes(segment.Uuid.GetUuid())
	if err != nil {
		return "", fault.Damaged("a segment of index %q has no valid id", segment.Name)
	}
	return id.String(), nil
}

// segmentFiles opens the files of a segment, and closes them together.
type segmentFiles struct {
	snapshot *Snapshot
	segment  *pb.IndexMetadata
	opened   []store.File
}

func (f *segmentFiles) open(ctx context.Context, name string) (*file.Reader, error) {
	folder, err := segmentFolder(f.segment)
	if err != nil {
		return nil, err
	}
	root, path, err := f.snapshot.locate(ctx, f.segment.BaseId, indicesDir, folder+"/"+name)
	if err != nil {
		return nil, err
	}
	var size int64
	if i := slices.IndexFunc(f.segment.Files, func(f *pb.IndexFile) bool { return f.Path == name }); i >= 0 {
		size = int64(f.segment.Files[i].SizeBytes)
	}
	opened, err := root.Open(ctx, path, size)
	if err != nil {
		return nil, missingIsDamage(root, path, err)
	}
	f.opened = append(f.opened, opened)
	return file.Open(opened, opened.Size(), root.Path(path))
}

func (f *segmentFiles) close() {
	for _, opened := range f.opened {
		_ = opened.Close() // it was only read
	}
}

// openScalar opens a BTREE or bitmap segment, which lasts until done is called.
func (s *Snapshot) openScalar(ctx context.Context, segment *pb.IndexMetadata) (_ scalar.Segment, done func(), err error) {
	field, err := s.scalarField(segment)
	if err != nil {
		return nil, nil, err
	}
	files := &segmentFiles{snapshot: s, segment: segment}
	opened, err := scalar.Open(scalarKind(indexType(segment)), field.Plain().Type, func(name string) (*file.Reader, error) { return files.open(ctx, name) })
	if err != nil {
		files.close()
		return nil, nil, err
	}
	return opened, files.close, nil
}

// openVector is openScalar for a vector segment.
func (s *Snapshot) openVector(ctx context.Context, segment *pb.IndexMetadata) (_ *vector.Segment, done func(), err error) {
	c, err := s.vectorField(segment)
	if err != nil {
		return nil, nil, err
	}
	files := &segmentFiles{snapshot: s, segment: segment}
	opened, err := vector.Open(c.Shape, func(name string) (*file.Reader, error) { return files.open(ctx, name) })
	if err != nil {
		files.close()
		return nil, nil, err
	}
	return opened, files.close, nil
}

// entryIDs is what segments of all types have in common.
type entryIDs interface {
	Holds(ctx context.Context, test func(ids []uint64) bool) (bool, error)
}

func (s *Snapshot) openSegment(ctx context.Context, segment *pb.IndexMetadata) (_ entryIDs, done func(), err error) {
	if indexType(segment) == vectorType {
		return s.openVector(ctx, segment)
	}
	return s.openScalar(ctx, segment)
}

// typeName is indexType, except that it tells the kinds of vector index apart.
func typeName(segment *pb.IndexMetadata) string {
	if indexType(segment) == vectorType {
		return strings.ToLower(cmp.Or(vector.TypeName(segment.IndexDetails), vectorType))
	}
	return indexType(segment)
}

// maintained says whether graft can update the type of a segment.
func maintained(segment *pb.IndexMetadata) bool {
	name := typeName(segment)
	return name == vectorType || vector.ParseKind(name) != 0 || scalarKind(name) != 0
}
