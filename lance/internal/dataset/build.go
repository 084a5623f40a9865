package dataset

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// segmentPlan says what a new segment is made of. A new index has only fragments,
// an optimize has fragments and the old segments that it folds, and a compaction
// has one old segment and moves.
type segmentPlan struct {
	template  *pb.IndexMetadata // gives the name, field, type and version
	old       []coveringSegment // segments whose live entries are copied
	fragments *roaring.Bitmap   // fragments whose rows are read and indexed, or nil
	moves     map[uint64]uint64 // new addresses for the entries of old; see liveRows
	settings  any               // passed from a kind's planNew or planRebuild to its write
}

// segmentJob is a plan, with all that a kind of index needs to carry it out.
type segmentJob struct {
	segmentPlan
	table.Resources
	snapshot *Snapshot
	// create starts a file of the new segment.
	create func(name string) (store.Writer, error)
	// counter starts a progress report, and written reports the entries written.
	counter func(stage string, total int64) func(more int64)
	written func(more int64)
}

// build writes a segment from the head. The caller commits it. The plan's template
// must be of a known kind.
func (u *upkeep) build(ctx context.Context, plan segmentPlan) (_ *pb.IndexMetadata, err error) {
	s, covered := u.head, roaring.New()
	for _, old := range plan.old {
		covered.Or(old.covered)
	}
	if plan.fragments != nil {
		covered.Or(plan.fragments)
	}
	segment := newSegment(s, plan.template, covered)
	create := func(name string) (store.Writer, error) {
		name = segmentPath(segment, name)
		u.written.Add(name)
		return s.store.Create(ctx, name)
	}
	written := u.counter("writing "+segment.Name, table.LiveRows(s.fragmentsIn(covered)))
	segment.Files, err = kindOf(segment).write(ctx, segmentJob{plan, u.Resources, s, create, u.counter, written})
	if err != nil {
		return nil, err
	}
	return segment, nil
}

// listFiles pairs the names of a segment's files with their sizes.
func listFiles(names []string, sizes []int64) (files []*pb.IndexFile) {
	for i, size := range sizes {
		files = append(files, &pb.IndexFile{Path: names[i], SizeBytes: uint64(size)})
	}
	return files
}

// segmentError marks the failure to read an old segment, as opposed to the table.
type segmentError struct{ error }

func (e segmentError) Unwrap() error { return e.error }

// asSegmentError makes a segmentError of damage or of a refusal, and leaves other errors.
func asSegmentError(err error) error {
	if unreadable(err) {
		return segmentError{err}
	}
	return err
}

// newSegment describes a segment that has no files yet.
func newSegment(s *Snapshot, template *pb.IndexMetadata, covered *roaring.Bitmap) *pb.IndexMetadata {
	segment, id := proto.CloneOf(template), uuid.New()
	segment.Uuid, segment.BaseId, segment.Files = &pb.UUID{Uuid: id[:]}, nil, nil
	segment.DatasetVersion = s.Version()
	segment.CreatedAt = new(uint64(time.Now().UnixMilli()))
	segment.FragmentBitmap = bitmapBytes(covered)
	return segment
}

// segmentPath is the path, within the table, of a file of a segment that newSegment made.
func segmentPath(segment *pb.IndexMetadata, name string) string {
	return indicesDir + "/" + uuid.UUID(segment.Uuid.Uuid).String() + "/" + name
}

// filesOf names the files of segments that graft has just written.
func filesOf(segments ...*pb.IndexMetadata) (names []string) {
	for _, segment := range segments {
		for _, f := range segment.Files {
			names = append(names, segmentPath(segment, f.Path))
		}
	}
	return names
}

// structChild returns a struct's child, NULL wherever a struct above it is.
func structChild(a arrow.Array, children []int) arrow.Array {
	for _, i := range children {
		parent := a
		a = parent.(*array.Struct).Field(i)
		if parent.NullN() == 0 {
			continue
		}
		d := a.Data()
		valid, buffers := make([]byte, (d.Offset()+d.Len()+7)/8), slices.Clone(d.Buffers())
		for row := range d.Len() {
			bitutil.SetBitTo(valid, d.Offset()+row, parent.IsValid(row) && a.IsValid(row))
		}
		buffers[0] = memory.NewBufferBytes(valid)
		a = array.MakeFromData(array.NewData(d.DataType(), d.Len(), buffers, d.Children(), array.UnknownNullCount, d.Offset()))
	}
	return a
}

// errTooFewVectors means that a column has too few vectors to train an index on. A kind's
// write returns it, and the index then stays untrained.
var errTooFewVectors = errors.New("too few vectors")
