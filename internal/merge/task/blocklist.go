package task

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

// The list of a block says which of its rows are written, and by which clauses. Its first
// segment holds the state of each row, in place of pairs. A source row that updates several
// table rows is written several times. A second segment then counts the further copies, so
// that its size does not depend on how many table rows share a key.
//
// The pairs of such a list have the row's number as their offset, which orders them.

// rowState is what happens to a source row. rowWritten+n means that clause n writes it.
type rowState uint16

const (
	rowUnmatched rowState = iota // no clause has taken it so far
	rowExcluded                  // it has a match, or lost to a duplicate
	rowWritten
)

// copies is a pair that is written so many times.
type copies struct {
	pair
	count int64
}

func listedPair(block, row, clause int) pair {
	return pair{uint32(row), uint32(clause), column.Pick{Chunk: uint32(block), Row: uint32(row)}}
}

// blockStates holds the state of each row of a block.
type blockStates struct {
	rows []rowState
	// again counts, for each clause that has any, the further copies of each row.
	again [][]int64
}

// write lists the source row of a pair as written by its clause.
func (b *blockStates) write(p pair) {
	if b.rows[p.source.Row] < rowWritten {
		b.rows[p.source.Row] = rowWritten + rowState(p.clause)
	} else {
		b.writeAgain(p, 1)
	}
}

func (b *blockStates) writeAgain(p pair, times int64) {
	for len(b.again) <= int(p.clause) {
		b.again = append(b.again, nil)
	}
	if b.again[p.clause] == nil {
		b.again[p.clause] = make([]int64, len(b.rows))
	}
	b.again[p.clause][p.source.Row] += times
}

// furtherCopies returns those of again, by row.
func (b *blockStates) furtherCopies(block int) (further []copies) {
	for row := 0; row < len(b.rows) && b.again != nil; row++ {
		for clause, counts := range b.again {
			if counts != nil && counts[row] > 0 {
				further = append(further, copies{listedPair(block, row, clause), counts[row]})
			}
		}
	}
	return further
}

// putBlockList returns the list of a block, unless it has no row.
func (j *Job) putBlockList(ctx context.Context, block int, states *blockStates) ([]PairList, error) {
	list := PairList{Zone: -1, Block: block}
	for _, f := range states.rows {
		list.Rows += oneIf(f >= rowWritten)
	}
	if list.Rows == 0 {
		return nil, nil
	}
	further := states.furtherCopies(block)
	for _, c := range further {
		list.Rows += int(c.count)
	}
	for _, part := range []arrow.Array{pack(states.rows), pack(further)} {
		if part.Len() == 0 {
			continue
		}
		ref, err := j.Exchange.Put(ctx, []arrow.Array{part})
		if err != nil {
			return nil, err
		}
		list.Segments = append(list.Segments, Segment{Ref: ref})
	}
	return []PairList{list}, nil
}

// MostAtOnce bounds a range of the list, so that its pairs fit in memory. Only the list of a
// block with very many copies is longer.
func (l *PairList) MostAtOnce() int {
	const pairs = 1 << 18
	if l.Zone >= 0 {
		return l.Rows
	}
	return max(pairs, 4*int(l.Segments[0].Ref.Rows))
}

// listedRows returns a range of a block's list, in the memory of spare if it can.
func (j *Job) listedRows(ctx context.Context, run ListRange, spare []pair) ([]pair, error) {
	if len(run.List.Segments) > 1 {
		listed, err := j.listedCopies(ctx, run.List, nil)
		return expand(poison.Reuse(spare), listed, int64(run.From), int64(run.To)), err
	}
	arrays, err := j.Exchange.Get(ctx, run.List.Segments[0].Ref)
	if err != nil {
		return nil, err
	}
	pairs, n := slices.Grow(poison.Reuse(spare), run.List.Rows+1)[:run.List.Rows+1], 0
	for row, f := range unpack[rowState](arrays[0]) {
		pairs[n] = listedPair(run.List.Block, row, int(f-rowWritten))
		n += oneIf(f >= rowWritten)
	}
	if run.From > 0 { // so that the next call finds all of the memory
		copy(pairs, pairs[run.From:run.To])
	}
	return pairs[:run.To-run.From], nil
}

// listedCopies appends all of a block's list to listed.
func (j *Job) listedCopies(ctx context.Context, list PairList, listed []copies) ([]copies, error) {
	arrays, err := j.Exchange.Get(ctx, list.Segments[0].Ref)
	if err != nil {
		return nil, err
	}
	var further []copies
	if len(list.Segments) > 1 {
		stored, err := j.Exchange.Get(ctx, list.Segments[1].Ref)
		if err != nil {
			return nil, err
		}
		further = unpack[copies](stored[0])
	}
	listed = slices.Grow(listed, arrays[0].Len()+len(further))
	for row, f := range unpack[rowState](arrays[0]) {
		if f >= rowWritten {
			listed = append(listed, copies{listedPair(list.Block, row, int(f-rowWritten)), 1})
		}
		for ; len(further) > 0 && further[0].offset == uint32(row); further = further[1:] {
			listed = append(listed, further[0])
		}
	}
	return listed, nil
}

// expand appends to pairs the single copies from one place up to another.
func expand(pairs []pair, listed []copies, from, to int64) []pair {
	pairs = slices.Grow(pairs, int(to-from))
	var start int64
	for _, c := range listed {
		for range min(start+c.count, to) - max(start, from) {
			pairs = append(pairs, c.pair)
		}
		start += c.count
	}
	return pairs
}
