package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// openFiles is the number of partitions whose files stay open between flushes.
const openFiles = 8

// rowsWriter writes new rows. In a partitioned table it holds batches until its
// memory is full, so that a partition gets few files however the rows are mixed.
type rowsWriter struct {
	ctx      context.Context
	snapshot *Snapshot
	limits   table.Limits
	// A file ends when it has reached either of these.
	fileRows, fileBytes int64

	// router is nil in a table without buckets.
	router *bucketRouter

	partitions []*partitionRows // in the order met
	// byKey has the buckets of each partition, of which those without rows are nil.
	byKey            map[string][]*partitionRows
	held             [][]arrow.Array // by column
	heldBytes        int64
	finished, closed bool
}

// partitionRows are the rows of one bucket of a partition.
type partitionRows struct {
	key []byte
	// The bucket is one of buckets, which is -1 in a table without any.
	bucket, buckets int32
	picks           []column.Pick
	file            *rangeWriter
	done            []stagedFile
}

// NewRows implements table.Snapshot.
func (s *Snapshot) NewRows(ctx context.Context, limits table.Limits, _ ...int) (table.Writer, error) {
	limits.Bytes = cmp.Or(limits.Bytes, 256<<20)
	router, err := s.newBucketRouter()
	if err != nil {
		return nil, err
	}
	w := s.newRowsWriter(ctx, limits, router)
	if storesLineage(s.schema) {
		return &movesWriter{moved: s.withLineage().newRowsWriter(ctx, limits, nil), inserted: w}, nil
	}
	return w, nil
}

func (s *Snapshot) newRowsWriter(ctx context.Context, limits table.Limits, router *bucketRouter) *rowsWriter {
	return &rowsWriter{
		ctx: ctx, snapshot: s, limits: limits, router: router,
		fileRows: s.targetFileRows(), fileBytes: s.targetFileBytes(),
		byKey: map[string][]*partitionRows{}, held: make([][]arrow.Array, len(s.schema.Fields)),
	}
}

// targetFileRows is the most rows that a file of new rows may have.
func (s *Snapshot) targetFileRows() int64 {
	return max(1, s.schema.Number("target-file-row-num", math.MaxInt64))
}

// targetFileBytes is the size at which a file ends, in a table without a primary key.
func (s *Snapshot) targetFileBytes() int64 { return s.schema.Number("target-file-size", 256<<20) }

// bucketsOf returns the buckets of a partition.
func (w *rowsWriter) bucketsOf(key []byte) []*partitionRows {
	buckets := w.byKey[string(key)]
	if buckets == nil {
		buckets = make([]*partitionRows, w.router.count(key))
		w.byKey[string(key)] = buckets
	}
	return buckets
}

// rowsOf returns one of the buckets of a partition.
func (w *rowsWriter) rowsOf(key []byte, buckets []*partitionRows, bucket int32) *partitionRows {
	if buckets[bucket] == nil {
		p := &partitionRows{key: slices.Clone(key), bucket: bucket, buckets: schema.NoBuckets}
		if w.router != nil {
			p.buckets = int32(len(buckets))
		}
		buckets[bucket] = p
		w.partitions = append(w.partitions, p)
	}
	return buckets[bucket]
}

func (w *rowsWriter) Write(arrays []arrow.Array, _ []uint64) error {
	rows := arrays[0].Len()
	if rows == 0 {
		return nil
	}
	if len(w.snapshot.schema.Partition) == 0 && len(w.bucketsOf(row.Empty)) == 1 {
		return w.write(w.rowsOf(row.Empty, w.bucketsOf(row.Empty), 0), arrays)
	}
	// routes has the bucket of each row for each count of buckets, and route is that for the latest count.
	routes := map[int][]int32{}
	var route []int32
	count, chunk := 0, uint32(len(w.held[0]))
	w.snapshot.eachPartitionRun(arrays, func(key []byte, from, to int) {
		buckets := w.bucketsOf(key)
		if len(buckets) != count {
			count = len(buckets)
			if routes[count] == nil {
				routes[count] = w.router.route(arrays, count)
			}
			route = routes[count]
		}
		for i := from; i < to; i++ {
			p := w.rowsOf(key, buckets, route[i])
			p.picks = append(p.picks, column.Pick{Chunk: chunk, Row: uint32(i)})
		}
	})
	for c, a := range arrays {
		w.held[c], w.heldBytes = append(w.held[c], a), w.heldBytes+column.Size(a)
	}
	w.heldBytes += 8 * int64(rows)
	if w.heldBytes > w.limits.Bytes/2 {
		return w.flush(false)
	}
	return nil
}

// write adds rows to a partition's files. A file ends at the table's target size, or
// with its target number of rows.
func (w *rowsWriter) write(p *partitionRows, arrays []arrow.Array) (err error) {
	s := w.snapshot
	for rows := arrays[0].Len(); rows > 0; rows = arrays[0].Len() {
		if p.file == nil {
			p.file, err = s.newRangeWriter(w.ctx, p.key, p.bucket, table.AllColumns(s), nil, w.limits)
			if err != nil {
				return err
			}
			p.file.data.Entry.Buckets = p.buckets
		}
		n := int(min(int64(rows), w.fileRows-p.file.rows))
		if err := p.file.write(column.SliceAll(arrays, 0, n)); err != nil {
			return err
		}
		if p.file.rows == w.fileRows || p.file.data.parquet.Size() >= w.fileBytes {
			if err := w.endFile(p); err != nil {
				return err
			}
		}
		arrays = column.SliceAll(arrays, n, rows)
	}
	return nil
}

func (w *rowsWriter) endFile(p *partitionRows) error {
	if p.file == nil {
		return nil
	}
	files, err := p.file.close(nil)
	if err == nil {
		p.done, p.file = append(p.done, files...), nil
	}
	return err
}

// flush writes the rows that are held.
func (w *rowsWriter) flush(last bool) error {
	const batchRows, batchBytes = 32 << 10, 4 << 20
	chunks, rows := make([]*column.Chunks, len(w.held)), int64(0)
	for c, arrays := range w.held {
		chunks[c], w.held[c] = column.NewChunks(w.snapshot.schema.Fields[c].Type.Arrow, arrays), nil
	}
	for _, p := range w.partitions {
		rows += int64(len(p.picks))
	}
	step := int(min(batchRows, 1+batchBytes*rows/max(w.heldBytes, 1)))
	drain := func(i int) error {
		p := w.partitions[i]
		if err := w.writeHeld(p, chunks, step); err != nil {
			return err
		}
		p.picks = nil
		if last || i >= openFiles || p.file == nil {
			return w.endFile(p)
		}
		return p.file.data.parquet.EndGroup()
	}
	// A small file mostly waits for the storage, so several are written at once.
	atOnce := 16
	if w.snapshot.hasBlobs() { // whose few rows may stream for long, each through buffers of its own
		atOnce = 1
	}
	var small []int
	for i, p := range w.partitions {
		if len(p.picks) < step/atOnce {
			small = append(small, i)
		} else if err := drain(i); err != nil {
			return err
		}
	}
	w.heldBytes = 0
	return pool.Each(w.ctx, atOnce, small, func(_ context.Context, i int) error { return drain(i) })
}

// writeHeld writes the held rows of a partition, at most step at a time.
func (w *rowsWriter) writeHeld(p *partitionRows, chunks []*column.Chunks, step int) error {
	gather := func(from, to int) (arrays []arrow.Array, err error) {
		arrays = make([]arrow.Array, len(chunks))
		for c := 0; c < len(chunks) && err == nil; c++ {
			arrays[c], err = chunks[c].Gather(p.picks[from:to])
		}
		return arrays, cmp.Or(err, w.ctx.Err())
	}
	return column.InBatches(len(p.picks), step, gather, func(arrays []arrow.Array) error { return w.write(p, arrays) })
}

func (w *rowsWriter) staged() (s staged) {
	for _, p := range w.partitions {
		s.Files = append(s.Files, p.done...)
	}
	return s
}

// finish completes all files. The writer takes no more rows after it.
func (w *rowsWriter) finish() error {
	if w.finished {
		return nil
	}
	w.finished = true
	return w.flush(true)
}

func (w *rowsWriter) Close() (table.Staged, error) {
	if err := w.finish(); err != nil {
		return nil, err
	}
	encoded, err := w.staged().encode()
	w.closed = err == nil
	return encoded, err
}

func (w *rowsWriter) Abort() {
	if w.closed {
		return
	}
	for _, p := range w.partitions {
		if p.file != nil {
			p.file.abort()
		}
	}
	commit.Discard(w.ctx, w.snapshot.store, w.staged().paths(), nil)
	w.closed = true
}
