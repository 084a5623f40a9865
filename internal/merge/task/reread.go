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

// The columns of Plan.Deferred mostly wait in the source (see Deferral). A RowsTask reads them
// as it writes, and a RouteTask as it loads its blocks. The source cuts its batches by their
// size, so those of this pass need not be the blocks: a block may come in pieces.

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

// SourceReader is a task that may read the source.
type SourceReader interface {
	// Splits lists those that it reads.
	Splits(j *Job) []int
}

var _ = []SourceReader{&ReadTask{}, &RowsTask{}, &RouteTask{}}

// Splits implements SourceReader.
func (t *ReadTask) Splits(*Job) []int { return []int{t.Split} }

// Splits implements SourceReader.
func (t *RowsTask) Splits(j *Job) []int { return j.splitsOf(t.Ranges[t.movedRanges():]) }

// Splits implements SourceReader.
func (t *RouteTask) Splits(j *Job) []int {
	if !j.hasDeferred(t.Columns) {
		return nil
	}
	return j.splitsOf(wholeBlocks(j.Groups[t.Group], j.Groups[t.Group+1]))
}

// splitsOf lists the splits in which the deferred columns of some ranges wait.
func (j *Job) splitsOf(ranges []ListRange) (splits []int) {
	for _, run := range ranges {
		if j.waitsInSource(run.List.Block) {
			splits = append(splits, j.Blocks[run.List.Block].Split)
		}
	}
	return slices.Compact(splits)
}

func (j *Job) hasDeferred(columns []int) bool {
	return slices.ContainsFunc(columns, func(c int) bool { return slices.Contains(j.Plan.Deferred, c) })
}

// wholeBlocks returns a range that names each of the blocks from first to end.
func wholeBlocks(first, end int) (ranges []ListRange) {
	for block := first; block < end; block++ {
		ranges = append(ranges, ListRange{List: PairList{Zone: -1, Block: block}})
	}
	return ranges
}

// addDeferred adds the deferred columns of the blocks from first to end to their payload.
func (j *Job) addDeferred(ctx context.Context, to *payload, first, end int) error {
	parts := make([][]arrow.Array, len(j.Plan.Deferred))
	collect := func(p piece) (err error) {
		for c, a := range p.arrays {
			parts[c] = append(parts[c], a)
		}
		if p.firstRow+p.arrays[0].Len() < j.Blocks[p.run.List.Block].Rows {
			return nil
		}
		whole := make([]arrow.Array, len(parts))
		for c := range parts {
			whole[c], err = column.Concat(parts[c])
			if err != nil {
				return err
			}
			parts[c] = nil
		}
		to.add(j.Plan.Deferred, whole)
		return nil
	}
	for stretch, err := range j.stretches(wholeBlocks(first, end)) {
		if err == nil {
			err = j.reread(ctx, stretch, collect)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stretches cuts ranges, each of one block, wherever the next block does not go on in the
// same split. A block that is stored stands alone.
func (j *Job) stretches(ranges []ListRange) iter.Seq2[[]ListRange, error] {
	return func(yield func([]ListRange, error) bool) {
		start := 0
		for i, run := range ranges {
			block := run.List.Block
			goesOn := i+1 < len(ranges) && ranges[i+1].List.Block == block+1 && j.Blocks[block+1].Split == j.Blocks[block].Split
			if goesOn && j.waitsInSource(block) && j.waitsInSource(block+1) {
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
	if !j.waitsInSource(stretch[0].List.Block) {
		arrays, err := j.Exchange.Get(ctx, first.Deferred)
		if err != nil {
			return err
		}
		return emit(piece{&stretch[0], 0, arrays})
	}
	done := 0 // rows of the block of stretch[0]
	for batch, err := range feed.ReadFrom(ctx, j.Feed, first.Split, first.FirstRow, j.Plan.Deferred, j.readLimit()) {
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

// copyRereading is copy for a plan that defers columns.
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
	w.copied = slices.DeleteFunc(w.copied, func(c int) bool { return slices.Contains(j.Plan.Deferred, c) })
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
	whole.rowBytes = []int64{j.Blocks[block].RowBytes}
	if j.Deferral.Skips {
		whole.rowBytes[0] += p.bytes() / int64(rows)
	}
	return whole.seal()
}
