package index

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Segment is a segment with the live fragments that it covers.
type Segment struct {
	*pb.IndexMetadata
	Covered *roaring.Bitmap
	rows    int64 // of those fragments, deleted ones included
}

// Covering finds the live fragments that a segment covers. With an error, it covers none.
func Covering(s *dataset.Snapshot, segment *pb.IndexMetadata) (Segment, error) {
	c := Segment{IndexMetadata: segment, Covered: roaring.New()}
	claimed, err := s.Coverage(segment)
	if err != nil {
		return c, err
	}
	for _, f := range s.Fragments() {
		if claimed.Contains(uint32(f.ID)) {
			c.Covered.Add(uint32(f.ID))
			c.rows += f.Rows
		}
	}
	return c, nil
}

// Summary describes an index: the segments that share a name. Its fields are those of
// lance.Index, and count only live rows and fragments.
type Summary struct {
	Name, Type                           string
	Columns                              []string
	Segments                             int
	IndexedRows, UnindexedRows           int64
	IndexedFragments, UnindexedFragments int
}

// Names lists the table's indexes, without Lance's own entries.
func Names(s *dataset.Snapshot) (list []string) {
	for _, segment := range s.Segments {
		if segment.Name != dataset.MemWALIndex && segment.Name != dataset.FragmentReuseIndex && !slices.Contains(list, segment.Name) {
			list = append(list, segment.Name)
		}
	}
	return list
}

// Describe summarises the index with one of the Names.
func Describe(s *dataset.Snapshot, name string) Summary {
	segments := s.SegmentsOf(name)
	summary := Summary{Name: name, Type: TraitsOf(s, segments[0]).typeName, Segments: len(segments)}
	for _, id := range segments[0].Fields {
		if field := s.FieldTree.ByID(id); field != nil {
			summary.Columns = append(summary.Columns, field.Path())
		}
	}
	for _, segment := range segments {
		c, _ := Covering(s, segment) // one that cannot be read covers nothing
		summary.IndexedFragments += int(c.Covered.GetCardinality())
		summary.IndexedRows += table.LiveRows(s.FragmentsIn(c.Covered))
	}
	summary.UnindexedFragments = len(s.Fragments()) - summary.IndexedFragments
	summary.UnindexedRows = table.LiveRows(s.Fragments()) - summary.IndexedRows
	return summary
}

func cannotRead(why string) error { return fault.Unsupported("%s, which graft cannot read", why) }

func cannotReadType(segment *pb.IndexMetadata) error {
	return cannotRead(fmt.Sprintf("it is of the type %q", dataset.IndexType(segment)))
}

// segmentField makes the checks that every kind's field method needs: that a segment
// has at most the newest version, one column, and the files that the kind expects.
// otherFiles explains a segment that lacks one. The field is nil if it was dropped.
func segmentField(s *dataset.Snapshot, segment *pb.IndexMetadata, newest int32, files []string, otherFiles string) (*schema.Field, error) {
	unlisted := func(name string) bool { return len(segment.Files) > 0 && listedFile(segment, name) == nil }
	switch {
	case segment.GetIndexVersion() > newest:
		return nil, cannotRead(fmt.Sprintf("it has format version %d", segment.GetIndexVersion()))
	case s.HasIndex(dataset.FragmentReuseIndex):
		return nil, cannotRead("a compaction has deferred its remapping")
	case len(segment.Fields) != 1 || len(segment.CoveringFields) > 0:
		return nil, cannotRead("it has several columns")
	case slices.ContainsFunc(files, unlisted):
		return nil, cannotRead(otherFiles)
	}
	return s.FieldTree.ByID(segment.Fields[0]), nil
}

// checkField says why graft cannot read a segment on a field, if it cannot. takes describes
// the types that fit.
func checkField(field *schema.Field, takes string, fits func(arrow.DataType) bool) error {
	switch {
	case field == nil:
		return cannotRead("its column was dropped")
	case insideList(field):
		return cannotRead("its column is inside a list")
	case !isPlain(field):
		return cannotRead("its column is a dictionary, JSON or a blob")
	case !fits(field.Plain().Type):
		return cannotRead("its column has other values than " + takes)
	}
	return nil
}

// listedFile returns what the manifest says of a segment's file, or nil.
func listedFile(segment *pb.IndexMetadata, name string) *pb.IndexFile {
	if i := slices.IndexFunc(segment.Files, func(f *pb.IndexFile) bool { return f.Path == name }); i >= 0 {
		return segment.Files[i]
	}
	return nil
}

// isPlain is false of a field with values that Lance stores or indexes in another form than
// graft reads them in.
func isPlain(field *schema.Field) bool {
	return !slices.ContainsFunc(field.Tree(), func(f *schema.Field) bool {
		return f.IsJSON() || f.IsBlob() || f.Declared().Type.ID() == arrow.DICTIONARY
	})
}

// cannotIndex refuses a column for a type of index that takes only other columns.
func cannotIndex(field *schema.Field, typeName, takes string) error {
	return fault.Unsupported("column %q cannot be indexed: the type %s takes %s, and no dictionary, JSON or blob column; choose another --type", field.Path(), typeName, takes)
}

// damaged reports a segment that has been opened, and differs from the rows that it covers.
func (c Segment) damaged(format string, args ...any) error {
	folder, _ := dataset.SegmentFolder(c.IndexMetadata)
	return fault.Damaged("index %q is damaged: segment %s %s; drop it and build it again", c.Name, folder, fmt.Sprintf(format, args...))
}

// insideList is true of a field that has anything but structs above it.
func insideList(field *schema.Field) bool {
	return field.Parent != nil && (field.Parent.Plain().Type.ID() != arrow.STRUCT || insideList(field.Parent))
}

// openFiles lets read open the files of a segment, and returns what it makes of
// them. The files stay open until done is called, or are closed if read fails.
func openFiles[T any](ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata, read func(indexfile.Opener) (T, error)) (result T, done func(), err error) {
	folder, err := dataset.SegmentFolder(segment)
	if err != nil {
		return result, nil, err
	}
	defer prefetchFooters(ctx, s, segment)()
	var files dataset.OpenFiles
	done = func() { _ = files.Close() } // they were only read
	result, err = read(func(name string) (*file.Reader, error) {
		return files.Open(ctx, s, segment.BaseId, dataset.IndicesDir, folder+"/"+name, listedFile(segment, name).GetSizeBytes())
	})
	if err != nil {
		done()
	}
	return result, done, err
}

// prefetchFooters opens the files of segments side by side, if they are on an object store.
func prefetchFooters(ctx context.Context, s *dataset.Snapshot, segments ...*pb.IndexMetadata) (wait func()) {
	if !store.IsRemote(s.Store) {
		return func() {}
	}
	var needs []store.Need
	for _, segment := range segments {
		folder, err := dataset.SegmentFolder(segment)
		for i := 0; i < len(segment.Files) && err == nil; i++ {
			f := segment.Files[i]
			needs = append(needs, s.Opening(ctx, segment.BaseId, dataset.IndicesDir, folder+"/"+f.Path, f.SizeBytes))
		}
	}
	needs, _ = store.Earliest(needs, store.CurrentLimits().ReadBytes/4)
	return store.Prefetch(ctx, needs)
}

// Unreadable says whether an error is due to the content of a file, which is damaged or
// unsupported, rather than to the storage or an interrupt.
func Unreadable(err error) bool {
	return errors.Is(err, fault.ErrDamaged) || errors.Is(err, fault.ErrUnsupported)
}

// reachableFields lists the columns, and then the children of their structs.
func reachableFields(s *dataset.Snapshot) []*schema.Field {
	fields := append([]*schema.Field{}, s.FieldTree.Fields...)
	for i := 0; i < len(fields); i++ {
		if f := fields[i]; f.Plain().Type.ID() == arrow.STRUCT && !f.IsBlob() {
			fields = append(fields, f.Children...)
		}
	}
	return fields
}

// findField finds a column, or a struct's child by a path with dots.
func findField(s *dataset.Snapshot, path string) (*schema.Field, error) {
	fields := reachableFields(s)
	paths := make([]string, len(fields))
	for i, f := range fields {
		paths[i] = f.Path()
	}
	i, err := names.Find(paths, path)
	if err != nil {
		return nil, err
	}
	if i < 0 {
		return nil, fault.Input("the table has no column %q%s", path, names.Hint(paths, path))
	}
	return fields[i], nil
}

// VerifySegment compares the content of a segment with the rows that it covers. It passes
// over a segment whose list of fragments cannot be read, which the caller checks apart.
func VerifySegment(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) error {
	c, err := Covering(s, segment)
	if err != nil || dataset.IsInternal(segment) || s.Untrained(segment) {
		return nil //nolint:nilerr // see above
	}
	kind, err := readableKind(s, segment)
	if err != nil {
		return fault.Wrap(fmt.Sprintf("the content of index %q", segment.Name), err)
	}
	return kind.verify(ctx, s, c)
}
