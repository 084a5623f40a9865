package task

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// A routed segment is its pairs, and then the source columns with a row for each pair. Lists
// are cut by the mean size of source rows, which says nothing about one wide row that many
// table rows match. So where the columns would be far larger than expected, they have each source
// row only once, and a last array gives the row of each pair.

// RouteTask reads one group of blocks, in order, and attaches their rows to the
// segments that refer to them.
type RouteTask struct {
	Group    int
	Columns  []int
	Segments []exchange.Ref
}

// Run implements Task.
func (t *RouteTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	p, err := j.loadBlocks(ctx, j.Groups[t.Group], j.Groups[t.Group+1], t.Columns)
	if err != nil {
		return r, err
	}
	r.Routed = make([]exchange.Ref, len(t.Segments))
	for i, ref := range t.Segments {
		stored, err := j.Exchange.Get(ctx, ref)
		if err != nil {
			return r, err
		}
		arrays, err := t.attach(p, stored[0])
		if err != nil {
			return r, err
		}
		r.Routed[i], err = j.Exchange.Put(ctx, arrays)
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// attach returns the routed form of some pairs.
func (t *RouteTask) attach(p *payload, pairs arrow.Array) ([]arrow.Array, error) {
	const slackBytes = 16 << 10
	rows := p.rowsOf(unpack[pair](pairs))
	arrays, err := t.gather(p, pairs, rows, slackBytes+2*len(rows)*int(p.widest+1))
	if !errors.Is(err, column.ErrTooLarge) {
		return arrays, err
	}
	distinct := slices.Compact(slices.SortedFunc(slices.Values(rows), ComparePositions))
	places := make([]uint32, len(rows))
	for i, row := range rows {
		place, _ := slices.BinarySearchFunc(distinct, row, ComparePositions)
		places[i] = uint32(place)
	}
	arrays, err = t.gather(p, pairs, distinct, 0)
	return append(arrays, pack(places)), err
}

// gather copies, since a slice would keep its whole block in memory. A limit of 0 is none.
func (t *RouteTask) gather(p *payload, pairs arrow.Array, rows []column.Pick, limit int) ([]arrow.Array, error) {
	arrays := []arrow.Array{pairs}
	for _, c := range t.Columns {
		values, err := p.chunks[c].GatherWithin(rows, limit)
		if err != nil {
			return nil, err
		}
		arrays = append(arrays, values)
	}
	return arrays, nil
}

// addRouted adds a routed segment of so many bytes as a chunk, and points a copy of its pairs at that.
func (p *payload) addRouted(pairs []pair, arrays []arrow.Array, columns []int, bytes int64) {
	chunk := uint32(len(p.origins))
	origins := unpack[pair](arrays[0])
	if len(arrays) == 1+len(columns) {
		for i := range pairs {
			pairs[i].source = column.Pick{Chunk: chunk, Row: uint32(i)}
		}
	} else {
		origins = make([]pair, arrays[1].Len())
		for i, place := range unpack[uint32](arrays[len(arrays)-1]) {
			origins[place] = pairs[i]
			pairs[i].source = column.Pick{Chunk: chunk, Row: place}
		}
		bytes -= int64(len(pairs) * pairBytes)
	}
	p.add(columns, arrays[1:])
	p.origins = append(p.origins, origins)
	p.rowBytes = append(p.rowBytes, bytes/int64(len(origins)))
}
