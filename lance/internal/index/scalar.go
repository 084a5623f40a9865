package index

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// scalarKind is the indexKind of an index whose entries are sorted by value.
type scalarKind struct {
	stored, creatable string // see indexKind.names
	typeURL           string // of a segment's details
	newest            int32  // version
	format            scalar.Kind
	takes             string // the columns that it can index, for messages
}

const keyColumns = "booleans, numbers, strings, binary values and times"

var (
	btreeKind   = scalarKind{"btree", "btree", "/lance.table.BTreeIndexDetails", 1, scalar.BTree, keyColumns}
	bitmapKind  = scalarKind{"bitmap", "bitmap", "/lance.table.BitmapIndexDetails", 1, scalar.Bitmap, keyColumns}
	labelKind   = scalarKind{"labellist", "label_list", "/lance.table.LabelListIndexDetails", 2, scalar.Labels, "lists of " + keyColumns}
	trigramKind = scalarKind{"ngram", "ngram", "/lance.table.NGramIndexDetails", 1, scalar.Trigrams, "strings"}
)

// lanceListsNullLabels is the first major version of Lance known to read version 1 of a label index.
const lanceListsNullLabels = 4

func (k scalarKind) names() (stored string, creatable []string) {
	return k.stored, []string{k.creatable}
}

func (k scalarKind) traits(*dataset.Snapshot, *pb.IndexMetadata) Traits {
	return Traits{typeName: k.stored, OldLanceNeedsOneSegment: true}
}

func (k scalarKind) field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error) {
	field, err := segmentField(s, segment, k.newest, k.format.Files(), "its files are partitioned")
	if err != nil {
		return nil, err
	}
	return field, checkField(field, k.takes, k.format.Takes)
}

func (k scalarKind) open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error) {
	return k.openScalar(ctx, s, segment)
}

// openScalar opens a segment, until done is called.
func (k scalarKind) openScalar(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ scalar.Segment, done func(), _ error) {
	if dataset.IndexType(segment) != k.stored {
		return nil, nil, cannotReadType(segment)
	}
	field, err := k.field(s, segment)
	if err != nil {
		return nil, nil, err
	}
	return openFiles(ctx, s, segment, func(open indexfile.Opener) (scalar.Segment, error) {
		return scalar.Open(ctx, k.format, field.Plain().Type, open)
	})
}

// checkEntriesAgree refuses to make entries that the table's Lance would not look for.
func (k scalarKind) checkEntriesAgree(s *dataset.Snapshot, field *schema.Field) error {
	if k.format != scalar.Trigrams {
		return nil
	}
	return checkTermsAgree(s, analyzer.TrigramSettings, field)
}

func (k scalarKind) planNew(s *dataset.Snapshot, _ Options, f *schema.Field, _ int64) (Plan, error) {
	if !isPlain(f) || !k.format.Takes(f.Plain().Type) {
		return Plan{}, cannotIndex(f, k.creatable, k.takes)
	}
	if err := k.checkEntriesAgree(s, f); err != nil {
		return Plan{}, fault.Unsupported("%w; have that release build the index", err)
	}
	// Every release of Lance knows version 0, which stores row ids. One that does
	// not know a segment's version drops the segment at its next commit.
	var version int32
	if k.format == scalar.Labels && !s.SharedWithLanceBefore(lanceListsNullLabels) {
		version = 1 // or Lance would warn that NOT may be wrong of a NULL list
	}
	return Plan{Template: &pb.IndexMetadata{IndexDetails: &pb.IndexDetails{TypeUrl: k.typeURL}, IndexVersion: &version}}, nil
}

func (k scalarKind) planRebuild(_ context.Context, s *dataset.Snapshot, old *pb.IndexMetadata, plan *Plan) error {
	plan.Template.IndexDetails = &pb.IndexDetails{TypeUrl: k.typeURL}
	return k.checkEntriesAgree(s, s.FieldTree.ByID(old.Fields[0]))
}

func (k scalarKind) write(ctx context.Context, job segmentJob) error {
	s := job.Head
	field := s.FieldTree.ByID(job.Template.Fields[0])
	if err := k.checkEntriesAgree(s, field); err != nil && !job.newFragments().IsEmpty() {
		return SegmentError{err}
	}
	b := scalar.NewBuilder(k.format, field.Plain().Type, job.Memory, job.TempDir)
	defer b.Close()
	defer prefetchFooters(ctx, s, metadataOf(job.Old)...)()
	for _, old := range job.Old {
		live, err := liveRows(ctx, s, old.Covered, s.ReferenceOf(job.Template), job.moves)
		if err != nil {
			return err
		}
		segment, done, err := k.openScalar(ctx, s, old.IndexMetadata)
		if err != nil {
			return asSegmentError(err)
		}
		defer done()
		if err := b.AddSegment(ctx, segment, live.remap); err != nil {
			return asSegmentError(err)
		}
	}
	_, done, err := openParts(ctx, job.Builder, job.Parts, func(open indexfile.Opener) (scalar.Segment, error) { return b.AddPart(ctx, open) })
	defer done()
	if err != nil {
		return err
	}
	if job.Fragments != nil {
		if err := sortRows(ctx, job, b, field); err != nil {
			return err
		}
	}
	return asSegmentError(b.Write(ctx, job.folder, job.advance))
}

// sortRows gives a builder the live rows of the job's fragments.
func sortRows(ctx context.Context, job segmentJob, b *scalar.Builder, field *schema.Field) error {
	fragments := job.Head.FragmentsIn(job.Fragments)
	rows, advance := rowsOf(job.Head, job.Template), job.Counter("sorting "+field.Path(), table.LiveRows(fragments))
	sorters := make([]*scalar.Sorter, min(Cores(), len(fragments)))
	var stop func()
	rows.Scan, stop = rows.Prefetching(ctx, len(sorters), nil, fragments)
	defer stop()
	for i := range sorters {
		sorters[i] = b.NewSorter()
	}
	err := pool.Run(ctx, len(sorters), len(fragments), func(ctx context.Context, worker, i int) error {
		for batch, err := range rows.in(ctx, fragments[i]) {
			if err != nil {
				return err
			}
			if err := sorters[worker].Add(ctx, batch.Values, batch.IDs); err != nil {
				return err
			}
			advance(int64(len(batch.IDs)))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return pool.Each(ctx, len(sorters), sorters, func(ctx context.Context, s *scalar.Sorter) error { return s.Flush(ctx) })
}

// verify compares two checksums: of the live rows that a segment covers, and of its
// entries for those rows. So it sorts nothing, and keeps only the rows' ids in memory.
func (k scalarKind) verify(ctx context.Context, s *dataset.Snapshot, c Segment) error {
	opened, done, err := k.openScalar(ctx, s, c.IndexMetadata)
	if err != nil {
		return err
	}
	defer done()
	if err := k.checkEntriesAgree(s, s.FieldTree.ByID(c.Fields[0])); err != nil {
		return fault.Unsupported("the content of index %q: %w", c.Name, err)
	}
	rows := scalar.NewSummer(k.format, opened)
	ids, err := sumRows(ctx, s, c, rows)
	if err != nil {
		return err
	}
	entries, err := scalar.Verify(ctx, opened, ids.Contains)
	if err != nil || entries == rows.Checksum {
		return err
	}
	if entries.Entries != rows.Entries {
		return c.damaged("has %d entries, and the live rows that it covers give %d", entries.Entries, rows.Entries)
	}
	return c.damaged("has other values than the rows that it covers")
}

// sumRows gives a summer the rows that a segment should have entries for, and returns their ids.
func sumRows(ctx context.Context, s *dataset.Snapshot, c Segment, sum *scalar.Summer) (*roaring64.Bitmap, error) {
	ids := roaring64.New()
	top, children := s.ColumnOf(s.FieldTree.ByID(c.Fields[0]))
	for batch, err := range scan.Of(s, []int{top, s.ReferenceOf(c.IndexMetadata).Column()}).Fragments(ctx, s.FragmentsIn(c.Covered)...) {
		if err != nil {
			return nil, err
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
			return nil, err
		}
	}
	return ids, nil
}
