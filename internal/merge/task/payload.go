package task

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// payload is source columns that a task has loaded, in chunks: either
// consecutive blocks, or routed segments.
type payload struct {
	// resident says that the chunks stay in memory whether or not a slice keeps them.
	resident bool
	first    uint32 // the number by which pairs know the first chunk
	firstRow uint32 // and its first row, which is 0 but in a piece of a block
	arrays   map[int][]arrow.Array
	chunks   map[int]*column.Chunks
	// rowBytes has the mean size of a row of each chunk.
	rowBytes          []int64
	narrowest, widest int64
	// origins holds, for each row of a routed segment, a pair with its true position.
	origins [][]pair
}

func (p *payload) add(columns []int, arrays []arrow.Array) {
	for i, c := range columns {
		p.arrays[c] = append(p.arrays[c], arrays[i])
	}
}

func (p *payload) seal() *payload {
	p.chunks = make(map[int]*column.Chunks, len(p.arrays))
	for c, arrays := range p.arrays {
		p.chunks[c] = column.NewChunks(arrays[0].DataType(), arrays)
	}
	if len(p.rowBytes) > 0 {
		p.narrowest, p.widest = slices.Min(p.rowBytes), slices.Max(p.rowBytes)
	}
	return p
}

// position returns the source position of a pair.
func (p *payload) position(of pair) column.Pick {
	if p.origins == nil || of.source.Chunk == noBlock {
		return of.source
	}
	return p.origins[of.source.Chunk][of.source.Row].source
}

// picks addresses the source rows of some pairs within a payload.
type picks struct {
	rows []column.Pick
	// run, if not 0, says that they are so many in a row, and rows has only the first.
	run int
}

// picksOf may use the memory of spare, which is empty.
func (p *payload) picksOf(pairs []pair, spare []column.Pick) picks {
	for i, each := range pairs {
		if first := pairs[0].source; each.source != (column.Pick{Chunk: first.Chunk, Row: first.Row + uint32(i)}) {
			return picks{rows: p.rowsIn(spare, pairs)}
		}
	}
	return picks{rows: p.rowsOf(pairs[:min(1, len(pairs))]), run: len(pairs)}
}

func (p *payload) rowsOf(pairs []pair) []column.Pick { return p.rowsIn(nil, pairs) }

func (p *payload) rowsIn(spare []column.Pick, pairs []pair) []column.Pick {
	rows := slices.Grow(spare, len(pairs))[:len(pairs)]
	for i, each := range pairs {
		rows[i] = column.Pick{Chunk: each.source.Chunk - p.first, Row: each.source.Row - p.firstRow}
	}
	return rows
}

// gather slices a chunk instead of copying, unless the slice would keep far more
// memory than it shows. If the pairs are divisible, it fails on a copy that is too large for a batch.
func (p *payload) gather(c int, pairs []pair, at picks, divisible bool) (arrow.Array, error) {
	if at.run == 0 && divisible {
		return p.chunks[c].GatherWithin(at.rows, column.BatchLimit)
	}
	if at.run == 0 {
		return p.chunks[c].Gather(at.rows)
	}
	chunk, start := p.arrays[c][at.rows[0].Chunk], int64(at.rows[0].Row)
	if p.resident || 4*at.run >= chunk.Len() {
		return array.NewSlice(chunk, start, start+int64(at.run)), nil
	}
	return p.chunks[c].Gather(p.rowsOf(pairs))
}

// loadBlocks returns at least the given columns of blocks first to end.
func (j *Job) loadBlocks(ctx context.Context, first, end int, columns []int) (*payload, error) {
	if j.Resident {
		return j.resident.get(func() (*payload, error) {
			return j.readBlocks(ctx, 0, len(j.Blocks), slices.Concat(j.Plan.Tested, j.Plan.Carried))
		})
	}
	return j.readBlocks(ctx, first, end, columns)
}

func (j *Job) readBlocks(ctx context.Context, first, end int, columns []int) (*payload, error) {
	p := &payload{resident: j.Resident, first: uint32(first), arrays: map[int][]arrow.Array{}}
	j, stop := j.readingAhead(ctx, j.blockRefs(first, end, columns))
	defer stop()
	for b := first; b < end; b++ {
		for held, ref := range j.partsOf(&j.Blocks[b], columns) {
			arrays, err := j.Exchange.Get(ctx, ref)
			if err != nil {
				return nil, err
			}
			p.add(held, arrays)
		}
		p.rowBytes = append(p.rowBytes, j.Blocks[b].RowBytes)
	}
	if j.hasDeferred(columns) {
		if err := j.addDeferred(ctx, p, first, end); err != nil {
			return nil, err
		}
	}
	return p.seal(), nil
}

// NeedsRoute says whether lists must be routed before a task can read columns
// of their source rows.
func (j *Job) NeedsRoute(columns []int) bool { return !j.Resident && len(columns) > 0 }

// loadPairs returns the pairs of lists of one zone, by offset, with the given
// source columns. The caller must not change them.
func (j *Job) loadPairs(ctx context.Context, lists []PairList, columns []int) ([]pair, *payload, error) {
	var pairs []pair
	p, refs := &payload{arrays: map[int][]arrow.Array{}}, RefsOf(lists)
	total := CountPairs(lists)
	reading, stop := j.readingAhead(ctx, refs)
	defer stop()
	for _, ref := range refs {
		arrays, err := reading.Exchange.Get(ctx, ref)
		if err != nil {
			return nil, nil, err
		}
		stored, start := unpack[pair](arrays[0]), len(pairs)
		if len(refs) == 1 && len(arrays) == 1 && sortedByOffset(stored) {
			pairs = stored
			break
		}
		pairs = append(slices.Grow(pairs, total-start), stored...)
		if len(arrays) == 1 {
			continue
		}
		p.addRouted(pairs[start:], arrays, columns, ref.Bytes)
	}
	pairs = sortByOffset(pairs)
	if j.NeedsRoute(columns) {
		return pairs, p.seal(), nil
	}
	p, err := j.loadBlocks(ctx, 0, len(j.Blocks), columns)
	return pairs, p, err
}
