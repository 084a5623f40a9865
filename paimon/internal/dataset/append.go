package dataset

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/paimon/internal/bucket"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// An append table has files of whole rows. An update writes the row to a new file, and
// deletes the old one: by a deletion vector or, if the table has none, by copying the other
// rows of its file. This file stages that work, and appenddraft.go commits it.

// appendTraits changes the traits of a data-evolution table into those of an append table.
func (s *Snapshot) appendTraits(t table.Traits) table.Traits {
	t.NoMove = nil
	t.NoReplace = fault.Unsupported("a Paimon table without %s has files of whole rows; leave out --write-mode columns", optionEvolution)
	t.RewritesToDelete = !s.schema.Enabled(optionVectors)
	t.StableRowIDs = s.schema.TracksRows()
	t.TracksMoves = t.StableRowIDs
	if t.StableRowIDs {
		t.Extras = []arrow.Field{{Name: schema.SequenceNumber.Name, Type: arrow.PrimitiveTypes.Int64}}
	} else {
		t.RowID = arrow.Field{}
	}
	return t
}

// checkAppendWrite refuses an append table in which graft cannot find a row's bucket.
func (s *Snapshot) checkAppendWrite() error {
	switch d := s.schema; {
	case d.Kind() != schema.Append || d.Buckets == schema.NoBuckets:
		return nil
	case d.Buckets == schema.PostponedBuckets || d.Buckets > 1 && len(d.BucketKey) == 0:
		return fault.Unsupported("the table has the option bucket = %d, and graft writes append tables only with -1, or with a count and a bucket-key; write it with Paimon", d.Buckets)
	}
	_, err := bucket.New(s.schema)
	return err
}

// bucketCounts returns the number of buckets of each partition that has any. A partition
// keeps its number until it is overwritten, whatever the option says by then.
func (s *Snapshot) bucketCounts() map[string]int32 {
	if s.excerpt != nil {
		return s.excerpt.BucketCounts
	}
	counts := map[string]int32{}
	for _, e := range s.entries.items {
		if e.Buckets > 0 {
			counts[string(e.Partition)] = e.Buckets
		}
	}
	return counts
}

// bucketRouter finds the buckets of new rows. A nil one has a single bucket for each partition.
type bucketRouter struct {
	function *bucket.Function
	counts   map[string]int32
	// fresh is the count of a partition that has no files.
	fresh int32
}

func (s *Snapshot) newBucketRouter() (*bucketRouter, error) {
	if s.schema.Buckets <= 0 {
		return nil, nil
	}
	function, err := bucket.New(s.schema)
	return &bucketRouter{function, s.bucketCounts(), s.schema.Buckets}, err
}

func (r *bucketRouter) count(partition []byte) int32 {
	if r == nil {
		return 1
	}
	return cmp.Or(r.counts[string(partition)], r.fresh)
}

// route returns the bucket of each row in a partition with so many buckets.
func (r *bucketRouter) route(columns []arrow.Array, count int) []int32 {
	buckets := make([]int32, columns[0].Len())
	if count == 1 {
		return buckets
	}
	return r.function.Buckets(buckets[:0], columns, int32(count))
}

// movesWriter writes the new rows of an append table that tracks rows. Updated rows bring
// their ids, and go to files that store them. Inserted rows get theirs at the commit.
type movesWriter struct {
	moved, inserted *rowsWriter
}

func (w *movesWriter) Write(columns []arrow.Array, ids []uint64) error {
	if ids == nil {
		// The moved rows have all come, and their memory is needed now.
		if err := w.moved.finish(); err != nil {
			return err
		}
		return w.inserted.Write(columns, nil)
	}
	stored := make([]int64, len(ids))
	for i, id := range ids {
		stored[i] = int64(id)
	}
	// A NULL stands for the number of the snapshot that adds the file.
	sequence := column.Nulls(arrow.PrimitiveTypes.Int64, len(ids))
	return w.moved.Write(append(columns[:len(columns):len(columns)], int64Array(stored), sequence), nil)
}

func (w *movesWriter) Close() (table.Staged, error) {
	if err := w.moved.finish(); err != nil {
		return nil, err
	}
	if err := w.inserted.finish(); err != nil {
		return nil, err
	}
	encoded, err := staged{Files: append(w.moved.staged().Files, w.inserted.staged().Files...)}.encode()
	w.moved.closed = err == nil
	w.inserted.closed = err == nil
	return encoded, err
}

func (w *movesWriter) Abort() {
	w.moved.Abort()
	w.inserted.Abort()
}

var _ table.Rewriter = (*Snapshot)(nil)

// RewriteWithout implements table.Rewriter. The copy takes the place of the old file in
// the order of its bucket, and its rows keep their lineage.
func (s *Snapshot) RewriteWithout(ctx context.Context, fragment uint64, offsets *roaring.Bitmap, limits table.Limits) (table.Staged, error) {
	g, err := s.group(fragment)
	if err != nil {
		return nil, err
	}
	work := staged{Replaced: &fragment}
	kept := roaring.Flip(offsets, 0, uint64(g.rows))
	if kept.IsEmpty() {
		return work.encode()
	}
	if err := s.CheckWrite(table.AllColumns(s)); err != nil {
		return nil, err
	}
	from := s.withLineage()
	columns := table.AllColumns(from)
	w, err := from.newFile(ctx, g.anchor.Partition, g.anchor.Bucket, columns, limits)
	if err != nil {
		return nil, err
	}
	defer w.out.Abort()
	for batch, err := range scan.Of(from, columns).At(ctx, map[uint64]*roaring.Bitmap{g.id: kept}, table.Fragment{ID: g.id, Rows: g.rows}) {
		if err != nil {
			return nil, err
		}
		if err := w.write(batch.Columns()); err != nil {
			return nil, err
		}
	}
	if err := w.close(); err != nil {
		return nil, err
	}
	w.Entry.Buckets = g.anchor.Buckets
	w.Entry.File.MinSequence = g.anchor.File.MinSequence
	w.Entry.File.MaxSequence = g.anchor.File.MaxSequence
	work.Files = []stagedFile{w.stagedFile}
	return work.encode()
}
