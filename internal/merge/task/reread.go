package task

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/feed"
)

// The columns of Plan.Deferred are in no block. A RowsTask reads them from the source as it
// writes, and sets them beside the columns of the block. The source cuts its batches by
// their size, so those of this pass need not be the blocks: a block may come in pieces.

// piece is the deferred columns of consecutive rows of a block.
type piece struct {
	// run is the task's range of that block, and firstRow counts within the block.
	run      *ListRange
	firstRow int
	arrays   []arrow.Array
}

func (p piece) bytes() (size int64) {
	for _, a := range p.arrays {
		size += column.Size(a)
	}
	return size
}

// Splits lists the splits of the source that the task reads.
func (t *RowsTask) Splits(j *Job) (splits []int) {
	if len(j.Plan.Deferred) == 0 {
		return nil
	}
	for _, run := range t.Ranges {
		splits = append(splits, j.Blocks[run.List.Block].Split)
	}
	return slices.Compact(splits)
}

// stretches cuts ranges, each of one block, wherever the next block does not go on in the
// same split.
func (j *Job) stretches(ranges []ListRange) iter.Seq2[[]ListRange, error] {
	return func(yield func([]ListRange, error) bool) {
		start := 0
		for i, run := range ranges {
			block := run.List.Block
			goesOn := i+1 < len(ranges) && ranges[i+1].List.Block == block+1 && j.Blocks[block+1].Split == j.Blocks[block].Split
			if goesOn {
				continue
			}
			if !yield(ranges[start:i+1], nil) {
				return
			}
			start = i + 1
		}
	}
}

// reread emits the pieces of a stretch.
func (j *Job) reread(ctx context.Context, stretch []ListRange, emit func(piece) error) error {
	first := j.Blocks[stretch[0].List.Block]
	done := 0 // rows of the block of stretch[0]
	for batch, err := range j.Feed.(feed.Rereader).ReadFrom(ctx, first.Split, first.FirstRow, j.Plan.Deferred, j.readLimit()) {
		if err != nil {
			return err
		}
		for used := 0; used < int(batch.NumRows()); {
			rows := j.Blocks[stretch[0].List.Block].Rows
			n := min(int(batch.NumRows())-used, rows-done)
			if err := emit(piece{&stretch[0], done, column.SliceAll(batch.Columns(), used, used+n)}); err != nil {
				return err
			}
			used += n
			done += n
			if done == rows {
				stretch = stretch[1:]
				done = 0
			}
			if len(stretch) == 0 {
				return nil
			}
		}
	}
	return fault.Input("the source has fewer rows than when it was first read; run the command again")
}

// copyRereading is copy for all ranges of a plan that defers columns.
func (w *rowWriter) copyRereading(ctx context.Context, ranges []ListRange, workers int) error {
	j := w.job
	// Each reader holds what waits for its turn, and what it decodes meanwhile.
	const readerBytes = 3 * pool.AheadBytes
	// One of the workers is left to the writer, unless that only waits for the disk to take blobs.
	readers := workers - 1
	if len(j.Plan.ByReference) > 0 {
		readers = workers
	}
	readers = min(readers, int(j.TaskBytes*int64(workers)/readerBytes)-1)
	reading := pool.Ordered[[]ListRange, piece]{Workers: readers, Work: j.reread, Size: piece.bytes}
	var stored *payload
	var unwritten []pair // of the current block
	for p, err := range reading.Run(ctx, j.stretches(ranges)) {
		if err == nil && p.firstRow == 0 {
			unwritten, stored, err = w.loadRange(ctx, *p.run)
		}
		if err != nil {
			return err
		}
		end := uint32(p.firstRow + p.arrays[0].Len())
		n, _ := slices.BinarySearchFunc(unwritten, end, func(p pair, end uint32) int { return int(p.source.Row) - int(end) })
		if err := w.writeAll(ctx, unwritten[:n], j.payloadOf(p, stored)); err != nil {
			return err
		}
		unwritten = unwritten[n:]
	}
	return nil
}

// payloadOf sets a piece beside the same rows of the block's stored columns.
func (j *Job) payloadOf(p piece, stored *payload) *payload {
	block, rows := p.run.List.Block, p.arrays[0].Len()
	whole := &payload{first: uint32(block), firstRow: uint32(p.firstRow), arrays: map[int][]arrow.Array{}}
	for c, arrays := range stored.arrays {
		whole.arrays[c] = column.SliceAll(arrays[block-int(stored.first):][:1], p.firstRow, p.firstRow+rows)
	}
	whole.add(j.Plan.Deferred, p.arrays)
	whole.rowBytes = []int64{j.Blocks[block].RowBytes + p.bytes()/int64(rows)}
	return whole.seal()
}
