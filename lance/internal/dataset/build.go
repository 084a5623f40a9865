package dataset

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// recipe says what a new segment is made of.
type recipe struct {
	like  *pb.IndexMetadata // gives its name, field, type and version
	old   []coveringSegment // segments whose live entries it takes over
	fresh *roaring.Bitmap   // fragments whose rows it reads, or nil
	moves map[uint64]uint64 // see liveRows
	train *vector.Spec      // for a vector segment with a new model
}

// errSegment marks the failure to read an old segment, as opposed to the table.
type errSegment struct{ error }

func (e errSegment) Unwrap() error { return e.error }

func blameSegment(err error) error {
	if unreadable(err) {
		return errSegment{err}
	}
	return err
}

// build writes a segment from the head. The caller commits it.
func (u *upkeep) build(ctx context.Context, r recipe) (*pb.IndexMetadata, error) {
	s, covered := u.head, roaring.New()
	for _, old := range r.old {
		covered.Or(old.covered)
	}
	if r.fresh != nil {
		covered.Or(r.fresh)
	}
	segment := s.newSegment(r.like, covered)
	create := func(name string) (store.Writer, error) {
		name = segmentPath(segment, name)
		u.own(name)
		return s.store.Create(ctx, name)
	}
	write, files := u.writeScalar, scalarKind(indexType(r.like)).Files()
	if indexType(r.like) == vectorType {
		write, files = u.writeVector, vector.Files()
	}
	sizes, err := write(ctx, r, create, u.counter("writing "+segment.Name, table.LiveRows(s.fragmentsIn(covered))))
	if err != nil {
		return nil, err
	}
	for i, name := range files {
		segment.Files = append(segment.Files, &pb.IndexFile{Path: name, SizeBytes: uint64(sizes[i])})
	}
	return segment, nil
}

// newSegment describes a segment that has no files yet.
func (s *Snapshot) newSegment(like *pb.IndexMetadata, covered *roaring.Bitmap) *pb.IndexMetadata {
	segment, id := proto.CloneOf(like), uuid.New()
	segment.Uuid, segment.BaseId, segment.Files = &pb.UUID{Uuid: id[:]}, nil, nil
	segment.DatasetVersion, segment.CreatedAt, segment.FragmentBitmap = s.Version(), new(uint64(time.Now().UnixMilli())), bitmapBytes(covered)
	return segment
}

// writeScalar writes the files of a BTREE or bitmap segment.
func (u *upkeep) writeScalar(ctx context.Context, r recipe, create func(string) (store.Writer, error), advance func(int64)) ([]int64, error) {
	s := u.head
	field, by := s.schema.ByID(r.like.Fields[0]), s.referenceOf(r.like)
	b := scalar.NewBuilder(scalarKind(indexType(r.like)), field.Plain().Type, u.Memory, u.TempDir)
	defer b.Close()
	for _, old := range r.old {
		live, err := s.liveRows(ctx, old.covered, by, r.moves)
		if err != nil {
			return nil, err
		}
		segment, done, err := s.openScalar(ctx, old.IndexMetadata)
		if err != nil {
			return nil, blameSegment(err)
		}
		defer done()
		if err := b.AddSegment(segment, live.remap); err != nil {
			return nil, blameSegment(err)
		}
	}
	if r.fresh != nil {
		if err := u.sortRows(ctx, b, field, by, r.fresh); err != nil {
			return nil, err
		}
	}
	sizes, err := b.Write(ctx, s.format, create, advance)
	return sizes, blameSegment(err)
}

// segmentPath is where a file goes of a segment that newSegment made.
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

func (s *Snapshot) fragmentsIn(ids *roaring.Bitmap) []table.Fragment {
	return slices.DeleteFunc(slices.Clone(s.fragments), func(f table.Fragment) bool { return !ids.Contains(uint32(f.ID)) })
}

func (s *Snapshot) fragmentIDs() *roaring.Bitmap {
	ids := roaring.New()
	for _, f := range s.fragments {
		ids.Add(uint32(f.ID))
	}
	return ids
}

// place returns the column of a field, and the struct children that lead to it.
func (s *Snapshot) place(field *schema.Field) (column int, children []int) {
	if field.Parent == nil {
		return slices.Index(s.schema.Fields, field), nil
	}
	column, children = s.place(field.Parent)
	return column, append(children, slices.Index(field.Parent.Children, field))
}

// sortRows gives a builder the live rows of fragments.
func (u *upkeep) sortRows(ctx context.Context, b *scalar.Builder, field *schema.Field, by reference, ids *roaring.Bitmap) error {
	c, children := u.head.place(field)
	columns, fragments := []int{c, by.column()}, u.head.fragmentsIn(ids)
	rows, advance := scan.Of(u.head, columns), u.counter("sorting "+field.Path(), table.LiveRows(fragments))
	sorters := make([]*scalar.Sorter, min(cores(), len(fragments)))
	for i := range sorters {
		sorters[i] = b.NewSorter()
	}
	err := pool.Run(ctx, len(sorters), len(fragments), func(ctx context.Context, worker, i int) error {
		for batch, err := range rows.Fragments(ctx, fragments[i]) {
			if err != nil {
				return err
			}
			if err := sorters[worker].Add(ctx, descend(batch.Column(0), children), batch.Column(1).(*array.Uint64).Values()); err != nil {
				return err
			}
			advance(batch.NumRows())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return pool.Each(ctx, len(sorters), sorters, func(ctx context.Context, s *scalar.Sorter) error { return s.Flush(ctx) })
}

// descend returns a struct's child, NULL wherever a struct above it is.
func descend(a arrow.Array, children []int) arrow.Array {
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
