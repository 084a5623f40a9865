package dataset

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// unassigned is the bucket of rows that have yet to get a dynamic one.
const unassigned = -1

// sortedRun is new rows of one bucket in the order of their keys, as blocks in an exchange.
type sortedRun struct {
	Tree treeID
	// Buckets is the number of buckets for which Tree was chosen, or -1 if they are dynamic.
	Buckets int32
	Blocks  []exchange.Ref
	// Memory is that of the writer that made it.
	Memory int64
	// Low and High are its first and its last key, as rows. They are nil for very long keys,
	// since all runs pass through the coordinator.
	Low, High []byte
}

// addBlock stores the next rows of a run.
func (s *Snapshot) addBlock(ctx context.Context, run *sortedRun, scratch exchange.Exchange, columns []arrow.Array) error {
	const longestKey = 1 << 10
	if len(run.Blocks) == 0 {
		run.Low = s.keyAt(columns, 0)
	}
	run.High = s.keyAt(columns, columns[0].Len()-1)
	if run.Low == nil || max(len(run.Low), len(run.High)) > longestKey {
		run.Low = nil
		run.High = nil
	}
	block, err := scratch.Put(ctx, columns)
	run.Blocks = append(run.Blocks, block)
	return err
}

func (r sortedRun) size() (rows, bytes int64) {
	for _, block := range r.Blocks {
		rows += int64(block.Rows)
		bytes += block.Bytes
	}
	return rows, bytes
}

// mostRuns is how many runs are merged at once, if their blocks are of the usual size.
const mostRuns = 32

// blockBytes is the size of a run's blocks, given a writer's memory. In a smaller block of
// very many columns, the arrays' headers would outweigh their values.
func (s *Snapshot) blockBytes(memory int64) int64 {
	const leastColumnBytes = 1 << 10
	return max(memory/(2*mostRuns), int64(len(s.schema.Fields))*leastColumnBytes)
}

// fanIn is how many of some runs can be merged at once, with a block of each in memory.
func fanIn(runs []sortedRun) int {
	most := int64(mostRuns)
	for _, run := range runs {
		_, bytes := run.size()
		most = min(most, 2*run.Memory*int64(len(run.Blocks))/bytes)
	}
	return int(max(most, 2))
}

// runReader reads a run, and keeps the last block that it has read.
type runReader struct {
	sortedRun
	ctx     context.Context
	scratch exchange.Exchange
	// starts has the first row of each block, and last the number of rows.
	starts  []int64
	current int
	columns []arrow.Array
}

func newRunReader(ctx context.Context, scratch exchange.Exchange, run sortedRun) *runReader {
	r := &runReader{sortedRun: run, ctx: ctx, scratch: scratch, starts: []int64{0}}
	for i, block := range run.Blocks {
		r.starts = append(r.starts, r.starts[i]+int64(block.Rows))
	}
	return r
}

func (r *runReader) blockOf(row int64) int {
	i, found := slices.BinarySearch(r.starts, row)
	if found {
		return i
	}
	return i - 1
}

// endOfBlock returns the row after the block that has one, or the end of the run.
func (r *runReader) endOfBlock(row int64) int64 {
	return r.starts[min(r.blockOf(row)+1, len(r.Blocks))]
}

// block returns all columns of the block that has a row, and the block's first row.
func (r *runReader) block(row int64) (_ []arrow.Array, start int64, err error) {
	if i := r.blockOf(row); r.columns == nil || i != r.current {
		r.current = i
		r.columns, err = r.scratch.Get(r.ctx, r.Blocks[i])
	}
	return r.columns, r.starts[r.current], err
}

// read returns some columns of the block that has a row.
func (r *runReader) read(row int64, columns []int) ([]arrow.Array, error) {
	all, _, err := r.block(row)
	if err != nil {
		return nil, err
	}
	return choose(all, columns), nil
}

func choose(all []arrow.Array, columns []int) []arrow.Array {
	chosen := make([]arrow.Array, len(columns))
	for i, c := range columns {
		chosen[i] = all[c]
	}
	return chosen
}

// readAhead returns the exchange for a reader of the run's blocks. A shared one fetches a few
// ahead, within the run's share of the memory when so many are read together.
func (r sortedRun) readAhead(ctx context.Context, scratch exchange.Exchange, runs int) (_ exchange.Exchange, stop func()) {
	const blocksAhead = 4
	_, bytes := r.size()
	window := min(blocksAhead*bytes/int64(max(len(r.Blocks), 1)), r.Memory/int64(runs))
	return exchange.ReadAhead(ctx, scratch, r.Blocks, window)
}

// runInputs makes runs the inputs of a merge by key. The caller must call stop.
func (s *Snapshot) runInputs(ctx context.Context, scratch exchange.Exchange, runs []sortedRun) (_ []*input, stop func()) {
	inputs := make([]*input, len(runs))
	stops := make([]func(), len(runs))
	for i, run := range runs {
		var ahead exchange.Exchange
		ahead, stops[i] = run.readAhead(ctx, scratch, len(runs))
		inputs[i] = &input{snapshot: s, allWanted: true, run: newRunReader(ctx, ahead, run)}
	}
	return inputs, func() {
		for _, stop := range stops {
			stop()
		}
	}
}
