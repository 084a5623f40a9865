package index

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// scalarKind is the indexKind of BTREE indexes, or of bitmap indexes.
type scalarKind struct {
	name    string
	typeURL string // of a segment's details
	format  scalar.Kind
}

var _ keyFinder = scalarKind{}

func (k scalarKind) names() (stored string, creatable []string) { return k.name, []string{k.name} }

func (k scalarKind) traits(*pb.IndexMetadata) Traits {
	return Traits{typeName: k.name, Updatable: true, OldLanceNeedsOneSegment: true}
}

func (k scalarKind) field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error) {
	field, err := segmentField(s, segment, 1, k.format.Files(), "its files are partitioned")
	if err == nil && (field == nil || insideList(field) || !keys.Supported(field.Plain().Type) || field.IsJSON()) {
		return nil, cannotRead("its column is not one value of a key type for each row")
	}
	return field, err
}

func (scalarKind) open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error) {
	return openScalar(ctx, s, segment)
}

// openScalar opens a BTREE or bitmap segment, until done is called.
func openScalar(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ scalar.Segment, done func(), _ error) {
	k, ok := kindOf(segment).(scalarKind)
	if !ok {
		return nil, nil, cannotReadType(segment)
	}
	field, err := k.field(s, segment)
	if err != nil {
		return nil, nil, err
	}
	return openFiles(ctx, s, segment, func(open fileOpener) (scalar.Segment, error) {
		return scalar.Open(ctx, k.format, field.Plain().Type, open)
	})
}

func (k scalarKind) planNew(s *dataset.Snapshot, options Options, f *schema.Field, _ int64) (Plan, error) {
	switch _, vectors := vectorColumnOf(s, f); {
	case vectors:
		return Plan{}, fault.Input("column %q holds vectors; choose --type %s", f.Path(), alternatives(vectorTypeNames))
	case options.Metric != "" || options.Partitions != 0 || options.SubVectors != 0:
		return Plan{}, fault.Input("--metric, --partitions and --sub-vectors go only with the types of vector index")
	case !keys.Supported(f.Plain().Type) || f.IsJSON() || f.IsBlob() || f.Declared().Type.ID() == arrow.DICTIONARY:
		return Plan{}, fault.Unsupported("column %q cannot be indexed: BTREE and bitmap indexes take booleans, numbers, strings, binary values and times, but no nested, dictionary, JSON or blob column", f.Path())
	}
	// Every release of Lance knows version 0, which stores row ids. One that does
	// not know a segment's version drops the segment at its next commit.
	return Plan{Template: &pb.IndexMetadata{IndexDetails: &pb.IndexDetails{TypeUrl: k.typeURL}, IndexVersion: new(int32(0))}}, nil
}

func (k scalarKind) planRebuild(_ context.Context, _ *dataset.Snapshot, _ *pb.IndexMetadata, plan *Plan) error {
	plan.Template.IndexDetails = &pb.IndexDetails{TypeUrl: k.typeURL}
	return nil
}

func (k scalarKind) write(ctx context.Context, job segmentJob) ([]*pb.IndexFile, error) {
	s := job.Head
	field, by := s.FieldTree.ByID(job.Template.Fields[0]), s.ReferenceOf(job.Template)
	b := scalar.NewBuilder(k.format, field.Plain().Type, job.Memory, job.TempDir)
	defer b.Close()
	var oldFiles []*pb.IndexMetadata
	for _, old := range job.Old {
		oldFiles = append(oldFiles, old.IndexMetadata)
	}
	defer prefetchFooters(ctx, s, oldFiles...)()
	for _, old := range job.Old {
		live, err := liveRows(ctx, s, old.Covered, by, job.Moves)
		if err != nil {
			return nil, err
		}
		segment, done, err := openScalar(ctx, s, old.IndexMetadata)
		if err != nil {
			return nil, asSegmentError(err)
		}
		defer done()
		if err := b.AddSegment(segment, live.remap); err != nil {
			return nil, asSegmentError(err)
		}
	}
	if job.Fragments != nil {
		if err := sortRows(ctx, job, b, field, by); err != nil {
			return nil, err
		}
	}
	sizes, err := b.Write(ctx, s.Format(), job.create, job.advance)
	return listFiles(k.format.Files(), sizes), asSegmentError(err)
}

// sortRows gives a builder the live rows of the job's fragments.
func sortRows(ctx context.Context, job segmentJob, b *scalar.Builder, field *schema.Field, by dataset.Reference) error {
	c, children := job.Head.ColumnOf(field)
	columns, fragments := []int{c, by.Column()}, job.Head.FragmentsIn(job.Fragments)
	rows, advance := scan.Of(job.Head, columns), job.Counter("sorting "+field.Path(), table.LiveRows(fragments))
	sorters := make([]*scalar.Sorter, min(Cores(), len(fragments)))
	rows, stop := rows.Prefetching(ctx, len(sorters), nil, fragments)
	defer stop()
	for i := range sorters {
		sorters[i] = b.NewSorter()
	}
	err := pool.Run(ctx, len(sorters), len(fragments), func(ctx context.Context, worker, i int) error {
		for batch, err := range rows.Fragments(ctx, fragments[i]) {
			if err != nil {
				return err
			}
			if err := sorters[worker].Add(ctx, structChild(batch.Column(0), children), batch.Column(1).(*array.Uint64).Values()); err != nil {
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

// The costs of the parts of a lookup. The unit is the time in which a scan gets through
// one key. Those of a BTREE are right within a factor of two for integers and for
// strings.
const (
	costOfOpening   = 20_000
	rowsPerOpening  = 128   // reading the list of pages costs 1 for so many entries
	costOfLoneProbe = 1_500 // a value that needs a read of its own
	costOfProbe     = 30    // sorting a value, and fetching and sorting its hit
	costOfEntry     = 1     // in a page that is read whole
	costOfBitmapKey = 8
	// bitmapKeyBytes is about the least that a key takes in a bitmap index.
	bitmapKeyBytes = 16
)

func (k scalarKind) lookupCost(c Segment, values int64) int64 {
	cost := costOfOpening + values*costOfProbe
	if k.format == scalar.BTree {
		return cost + c.rows/rowsPerOpening + min(values*costOfLoneProbe, c.rows*costOfEntry)
	}
	distinct := c.rows
	if len(c.Files) == 1 {
		distinct = min(distinct, int64(c.Files[0].SizeBytes/bitmapKeyBytes))
	}
	return cost + distinct*costOfBitmapKey + min(values, distinct)*costOfLoneProbe/10
}

func (scalarKind) lookup(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata, q table.Query, visit func(ids []uint64) error) error {
	opened, done, err := openScalar(ctx, s, segment)
	if err != nil {
		return err
	}
	defer done()
	return opened.Lookup(ctx, q, visit)
}

// verify compares two checksums: of the live rows that a segment covers, and of its
// entries for those rows. So it sorts nothing, and keeps only the rows' ids in memory.
func (scalarKind) verify(ctx context.Context, s *dataset.Snapshot, c Segment) error {
	opened, done, err := openScalar(ctx, s, c.IndexMetadata)
	if err != nil {
		return err
	}
	defer done()
	rows, ids, err := sumRows(ctx, s, c)
	if err != nil {
		return err
	}
	entries, err := scalar.Verify(ctx, opened, ids.Contains)
	if err != nil || entries == rows {
		return err
	}
	what := "has other values than the rows that it covers"
	if entries.Entries != rows.Entries {
		what = fmt.Sprintf("has %d entries for the %d live rows that it covers", entries.Entries, rows.Entries)
	}
	folder, _ := dataset.SegmentFolder(c.IndexMetadata) // it has been opened
	return fault.Damaged("index %q is damaged: segment %s %s; drop it and build it again", c.Name, folder, what)
}

// sumRows returns the checksum and the ids of the entries that a segment should have.
func sumRows(ctx context.Context, s *dataset.Snapshot, c Segment) (sum scalar.Checksum, ids *roaring64.Bitmap, err error) {
	ids = roaring64.New()
	top, children := s.ColumnOf(s.FieldTree.ByID(c.Fields[0]))
	for batch, err := range scan.Of(s, []int{top, s.ReferenceOf(c.IndexMetadata).Column()}).Fragments(ctx, s.FragmentsIn(c.Covered)...) {
		if err != nil {
			return sum, nil, err
		}
		values, rows := batch.Column(0), rowid.Offsets(0, int(batch.NumRows()))
		for _, child := range children {
			parent := values.(*array.Struct)
			// The format leaves open what an index holds under a NULL struct.
			rows = slices.DeleteFunc(rows, func(row uint32) bool { return parent.IsNull(int(row)) })
			values = parent.Field(child)
		}
		all, kept := batch.Column(1).(*array.Uint64).Values(), make([]uint64, len(rows))
		for i, row := range rows {
			kept[i] = all[row]
		}
		if len(rows) == 0 {
			continue
		}
		ids.AddMany(kept)
		values, err = column.Take(values, rows)
		if err == nil {
			err = sum.Add(values, kept)
		}
		if err != nil {
			return sum, nil, err
		}
	}
	return sum, ids, nil
}
