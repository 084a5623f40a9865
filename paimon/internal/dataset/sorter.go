package dataset

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/bucket"
	"github.com/lakegraft/graft/paimon/internal/lsm"
)

// sorter holds new rows until its memory is full, and then makes a sorted run of those of
// each bucket.
type sorter struct {
	ctx      context.Context
	snapshot *Snapshot
	scratch  exchange.Exchange
	memory   int64
	// assign appends the buckets of some rows of a partition that has so many.
	assign func(dst []int32, columns []arrow.Array, buckets int32) []int32

	partitions []*sortedPartition // in the order met
	byKey      map[string]*sortedPartition
	// held has the arrays of each column, and keys those of each batch.
	held      [][]arrow.Array
	keys      []lsm.Keys
	heldBytes int64
	runs      []sortedRun
}

// sortedPartition is the held rows of one partition.
type sortedPartition struct {
	key     []byte
	buckets int32
	// rows has the rows of bucket b at b+1, since the first are unassigned.
	rows [][]column.Pick
}

// SortRows implements table.Sorter.
func (s *Snapshot) SortRows(ctx context.Context, scratch exchange.Exchange, limits table.Limits) (table.Writer, error) {
	w := s.newSorter(ctx, scratch, limits)
	if s.schema.Buckets < 0 {
		w.assign = func(dst []int32, columns []arrow.Array, _ int32) []int32 {
			return append(dst, slices.Repeat([]int32{unassigned}, columns[0].Len())...)
		}
		return w, nil
	}
	function, err := bucket.New(s.schema)
	if err != nil {
		return nil, err
	}
	w.assign = function.Buckets
	return w, nil
}

func (s *Snapshot) newSorter(ctx context.Context, scratch exchange.Exchange, limits table.Limits) *sorter {
	return &sorter{
		ctx: ctx, snapshot: s, scratch: scratch, memory: limits.Bytes,
		byKey: map[string]*sortedPartition{}, held: make([][]arrow.Array, len(s.schema.Fields)),
	}
}

// bucketCount is the number of a partition's buckets. It keeps the number with which it was
// written, whatever the table's option has become.
func (s *Snapshot) bucketCount(partition []byte) int32 {
	if count := s.partitionBuckets[string(partition)]; count > 0 && s.schema.Buckets > 0 {
		return count
	}
	return s.schema.Buckets
}

func (w *sorter) partition(key []byte) *sortedPartition {
	p := w.byKey[string(key)]
	if p == nil {
		p = &sortedPartition{key: slices.Clone(key), buckets: w.snapshot.bucketCount(key)}
		w.partitions = append(w.partitions, p)
		w.byKey[string(key)] = p
	}
	return p
}

func (w *sorter) Write(arrays []arrow.Array, _ []uint64) error {
	d := w.snapshot.schema
	rows := arrays[0].Len()
	if rows == 0 {
		return nil
	}
	for _, c := range slices.Concat(d.Key, d.Partition) {
		if arrays[c].NullN() > 0 {
			return fault.Input("column %q is part of the primary key, so it cannot be NULL; give each row a value", d.Fields[c].Name)
		}
	}
	// Nearly always, all partitions have the same number of buckets.
	assigned := map[int32][]int32{}
	w.snapshot.eachPartitionRun(arrays, func(key []byte, from, to int) {
		p := w.partition(key)
		if assigned[p.buckets] == nil {
			assigned[p.buckets] = w.assign(nil, arrays, p.buckets)
		}
		buckets := assigned[p.buckets]
		for i := from; i < to; i++ {
			place := int(buckets[i]) + 1
			if place >= len(p.rows) {
				p.rows = append(p.rows, make([][]column.Pick, place+1-len(p.rows))...)
			}
			p.rows[place] = append(p.rows[place], column.Pick{Chunk: uint32(len(w.keys)), Row: uint32(i)})
		}
	})
	keys := lsm.Encode(choose(arrays, d.Key))
	w.keys = append(w.keys, keys)
	w.heldBytes += keys.Size() + 8*int64(rows)
	for c, a := range arrays {
		w.held[c] = append(w.held[c], a)
		w.heldBytes += column.Size(a)
	}
	// The other half is for the sorted copy.
	if w.heldBytes > w.memory/2 {
		return w.flush()
	}
	return nil
}

func (w *sorter) flush() error {
	chunks := make([]*column.Chunks, len(w.held))
	for c, arrays := range w.held {
		chunks[c] = column.NewChunks(w.snapshot.schema.Arrow.Field(c).Type, arrays)
	}
	var rows int64
	for i := range w.keys {
		rows += int64(w.keys[i].Len())
	}
	blockRows := int(1 + w.snapshot.blockBytes(w.memory)*rows/max(w.heldBytes, 1))
	for _, p := range w.partitions {
		for place, picks := range p.rows {
			if len(picks) == 0 {
				continue
			}
			run := sortedRun{Tree: treeID{p.key, int32(place) - 1}, Buckets: p.buckets, Memory: w.memory}
			if err := w.writeRun(run, picks, chunks, blockRows); err != nil {
				return err
			}
		}
		p.rows = nil
	}
	clear(w.held)
	w.keys = nil
	w.heldBytes = 0
	return nil
}

func (w *sorter) writeRun(run sortedRun, picks []column.Pick, chunks []*column.Chunks, blockRows int) error {
	gather := func(from, to int) (arrays []arrow.Array, err error) {
		arrays = make([]arrow.Array, len(chunks))
		for c := 0; c < len(chunks) && err == nil; c++ {
			arrays[c], err = chunks[c].Gather(picks[from:to])
		}
		return arrays, err
	}
	if repeated := lsm.Sort(picks, w.keys); repeated >= 0 {
		arrays, err := gather(repeated, repeated+1)
		if err != nil {
			return err
		}
		return w.snapshot.errRepeatedKey(arrays, 0)
	}
	err := column.InBatches(len(picks), blockRows, gather, func(arrays []arrow.Array) error {
		return w.snapshot.addBlock(w.ctx, &run, w.scratch, arrays)
	})
	w.runs = append(w.runs, run)
	return err
}

func (w *sorter) Close() (table.Staged, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	return staged{Keyed: &keyedWork{Runs: w.runs}}.encode()
}

func (w *sorter) Abort() {}

// describeKey spells the primary key of one row of all columns.
func (s *Snapshot) describeKey(columns []arrow.Array, i int) string {
	parts := make([]string, len(s.schema.PrimaryKeys))
	for k, name := range s.schema.PrimaryKeys {
		parts[k] = fmt.Sprintf("%s = %s", name, cast.Text(columns[s.schema.Named(name)], i))
	}
	return strings.Join(parts, ", ")
}

func (s *Snapshot) errRepeatedKey(columns []arrow.Array, i int) error {
	return fault.Input("two of the rows to be written have the primary key %s, and the table can hold only one; leave one out, or merge on the primary key with --duplicates last", s.describeKey(columns, i))
}
