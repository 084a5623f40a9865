package dataset

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/bucket"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
)

// A dynamic bucket has an index file with the hash of each key that it ever had, as big-endian
// 32-bit numbers. A key whose hash is in an index must go to that bucket.

// assignment maps the hashes of the rows to be written to their buckets.
type assignment struct {
	hashes  []uint32 // ascending
	buckets []int32
	// starts has the place of the first hash for each value of the bits above shift.
	starts []uint32
	shift  int
}

func newAssignment(hashes []uint32) *assignment {
	slices.Sort(hashes)
	a := &assignment{hashes: slices.Compact(hashes)}
	a.buckets = slices.Repeat([]int32{unassigned}, len(a.hashes))
	a.shift = 32 - bits.Len(uint(len(a.hashes)/4))
	a.starts = make([]uint32, 1<<(32-a.shift)+1)
	for _, hash := range a.hashes {
		a.starts[uint64(hash)>>a.shift+1]++
	}
	for i := 1; i < len(a.starts); i++ {
		a.starts[i] += a.starts[i-1]
	}
	return a
}

// find returns the place of a hash, or -1.
func (a *assignment) find(hash uint32) int {
	high := uint64(hash) >> a.shift
	for i := a.starts[high]; i < a.starts[high+1]; i++ {
		if a.hashes[i] == hash {
			return int(i)
		}
	}
	return -1
}

// assignBuckets gives the runs of one partition their buckets, and writes the indexes that grow.
func (s *Snapshot) assignBuckets(ctx context.Context, job keyedJob, with table.Finishing, written *table.Pending) (*keyedWork, error) {
	function, err := bucket.New(s.schema)
	if err != nil {
		return nil, err
	}
	partition, err := row.Decode(job.Tree.Partition, s.schema.PartitionTypes())
	if err != nil {
		return nil, err
	}
	var blocks []exchange.Ref
	for _, run := range job.Runs {
		blocks = append(blocks, run.Blocks...)
	}
	eachBlock := func(use func([]arrow.Array) error) error {
		scratch, stop := exchange.ReadAhead(ctx, with.Scratch, blocks, with.Limits.Bytes)
		defer stop()
		for _, block := range blocks {
			columns, err := scratch.Get(ctx, block)
			if err == nil {
				err = use(columns)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	var hashes []int32
	err = eachBlock(func(columns []arrow.Array) error {
		hashes = function.Hashes(hashes, columns)
		return nil
	})
	if err != nil {
		return nil, err
	}
	a := newAssignment(arrow.GetData[uint32](arrow.GetBytes(hashes)))
	indexes := s.hashIndexes[string(job.Tree.Partition)]
	for _, index := range indexes {
		if err := s.findKnownHashes(ctx, partition, index, a); err != nil {
			return nil, err
		}
	}
	work := &keyedWork{}
	for _, added := range s.placeNewHashes(indexes, a) {
		if with.DryRun {
			work.Hashes = append(work.Hashes, stagedIndex{Entry: meta.IndexFile{Partition: job.Tree.Partition, Bucket: added.bucket, Type: hashIndex}})
			continue
		}
		index, err := s.writeHashIndex(ctx, treeID{job.Tree.Partition, added.bucket}, partition, added.hashes, written)
		if err != nil {
			return nil, err
		}
		work.Hashes = append(work.Hashes, index)
	}

	if only := a.buckets[0]; !slices.ContainsFunc(a.buckets, func(b int32) bool { return b != only }) {
		work.Runs = slices.Clone(job.Runs)
		for i := range work.Runs {
			work.Runs[i].Tree.Bucket = only
		}
		return work, nil
	}
	sorter := s.newSorter(ctx, with.Scratch, with.Limits)
	sorter.assign = func(dst []int32, columns []arrow.Array, _ int32) []int32 {
		dst = function.Hashes(dst, columns)
		for i, hash := range dst {
			dst[i] = a.buckets[a.find(uint32(hash))]
		}
		return dst
	}
	if err := eachBlock(func(columns []arrow.Array) error { return sorter.Write(columns, nil) }); err != nil {
		return nil, err
	}
	err = sorter.flush()
	work.Runs = sorter.runs
	return work, err
}

// readHashIndex passes the bytes of an index to use, whole hashes at a time.
func (s *Snapshot) readHashIndex(ctx context.Context, partition []row.Value, index *meta.IndexFile, use func([]byte) error) error {
	file, where, err := s.openFile(ctx, s.indexPath(partition, index), index.ExternalPath, index.Size)
	if err != nil {
		return err
	}
	defer file.Close()
	if index.Size != 4*index.Rows {
		return fault.Damaged("%s is damaged: it has %d bytes for %d hashes", where, index.Size, index.Rows)
	}
	buffer := make([]byte, min(index.Size, 1<<20))
	for at := int64(0); at < index.Size; at += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), index.Size-at)]
		if _, err := io.ReadFull(io.NewSectionReader(file, at, int64(len(part))), part); err != nil {
			return err
		}
		if err := cmp.Or(use(part), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) findKnownHashes(ctx context.Context, partition []row.Value, index *meta.IndexFile, a *assignment) error {
	return s.readHashIndex(ctx, partition, index, func(data []byte) error {
		for ; len(data) > 0; data = data[4:] {
			if i := a.find(binary.BigEndian.Uint32(data)); i >= 0 {
				a.buckets[i] = index.Bucket
			}
		}
		return nil
	})
}

// newHashes are those that a bucket gains.
type newHashes struct {
	bucket int32
	hashes []uint32
}

// placeNewHashes fills one bucket after another up to its target. If the table may have no
// further bucket, it spreads the rest evenly.
func (s *Snapshot) placeNewHashes(indexes []*meta.IndexFile, a *assignment) []newHashes {
	target := max(1, s.schema.Number("dynamic-bucket.target-row-num", 2_000_000))
	most := int32(min(max(1, s.schema.Number("dynamic-bucket.max-buckets", math.MaxInt16)), math.MaxInt16))
	sizes := map[int32]int64{}
	for _, index := range indexes {
		sizes[index.Bucket] = index.Rows
	}
	var added []newHashes // by bucket
	next, room := int32(-1), int64(0)
	for i, hash := range a.hashes {
		if a.buckets[i] != unassigned {
			continue
		}
		for room <= 0 && next < most {
			next++
			room = target - sizes[next]
			added = append(added, newHashes{bucket: next})
		}
		room--
		a.buckets[i] = next
		if next == most {
			a.buckets[i] = int32(hash % uint32(most))
		}
		added[a.buckets[i]].hashes = append(added[a.buckets[i]].hashes, hash)
	}
	return slices.DeleteFunc(added, func(n newHashes) bool { return len(n.hashes) == 0 })
}

// writeHashIndex writes a bucket's index with further hashes.
func (s *Snapshot) writeHashIndex(ctx context.Context, id treeID, partition []row.Value, hashes []uint32, written *table.Pending) (stagedIndex, error) {
	entry := meta.IndexFile{Version: 1, Partition: id.Partition, Bucket: id.Bucket, Type: hashIndex, Name: newName("index-") + "-0", Rows: int64(len(hashes))}
	path := s.indexPath(partition, &entry)
	out, err := s.store.Create(ctx, path)
	if err != nil {
		return stagedIndex{}, err
	}
	defer out.Abort()
	written.Add(path)
	buffer := bufio.NewWriterSize(out, 256<<10)
	if old := s.tree(id).hashes; old != nil {
		entry.Rows += old.Rows
		err = s.readHashIndex(ctx, partition, old, func(data []byte) error {
			_, err := buffer.Write(data)
			return err
		})
	}
	if err == nil {
		err = cmp.Or(binary.Write(buffer, binary.BigEndian, hashes), buffer.Flush())
	}
	if err != nil {
		return stagedIndex{}, fmt.Errorf("the index of bucket %d: %w", id.Bucket, err)
	}
	entry.Size = 4 * entry.Rows
	return stagedIndex{path, entry}, commit.UnlessRemoved(s.store, path, out.Close())
}
