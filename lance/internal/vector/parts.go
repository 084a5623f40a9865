package vector

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Several processes can share a build by writing parts, which are segments of one model. A part has
// either some of the rows and no graphs, or some whole partitions with their graphs.

// Range is the partitions from First up to End.
type Range struct{ First, End int }

// IsEmpty says whether the range has no partition.
func (r Range) IsEmpty() bool { return r.First >= r.End }

func (r Range) has(partition int) bool { return r.First <= partition && partition < r.End }

// WithoutGraphs returns a model that gives the same partitions and codes, and has no graphs built.
func (m *Model) WithoutGraphs() *Model {
	if m.Kind != HNSW {
		return m
	}
	plain := *m
	plain.Kind = SQ
	return &plain
}

// Restrict leaves all other partitions empty.
func (b *Builder) Restrict(partitions Range) { b.only = partitions }

// AddPart includes the entries of a part, after those of the old segments. Its files must stay open
// until Write returns. If one part has graphs, there must be no entries but those of such parts.
func (b *Builder) AddPart(open indexfile.Opener) (*Segment, error) {
	part, err := Open(b.Shape, open)
	if err != nil {
		return nil, err
	}
	// A copy of the model for each part could take more memory than all else.
	part.centroids, part.codebook = b.centroids, b.codebook
	part.index.partitions.Centroids = nil
	b.parts = append(b.parts, part)
	return part, nil
}

func (b *Builder) partsHaveGraphs() bool { return len(b.parts) > 0 && b.parts[0].Kind == HNSW }

// prefetchParts asks an object store for the parts' entries of some partitions from first on, as
// many as the cache has room for. Otherwise each partition of each part would be waited for.
func (b *Builder) prefetchParts(ctx context.Context, first int) (end int, wait func()) {
	room := store.CurrentLimits().ReadBytes / 2 / int64(8+b.codeBytes())
	for end = first; end < b.Partitions && room >= int64(b.maxEntries(end)); end++ {
		room -= int64(b.maxEntries(end))
	}
	var waits []func()
	for _, part := range b.parts {
		rows := store.Selection{Start: int64(part.entries.partitions.Offsets[first])}
		rows.End = rows.Start
		for partition := first; partition < end; partition++ {
			rows.End += int64(part.sizeOf(partition))
		}
		if rows.End > rows.Start {
			waits = append(waits, part.entries.Prefetch(ctx, rows))
		}
	}
	return max(end, first+1), func() {
		for _, wait := range waits {
			wait()
		}
	}
}

// copyGraph writes the graph of a partition as the part with its entries has it.
func (w *writer) copyGraph(ctx context.Context, partition int) error {
	holder := slices.IndexFunc(w.parts, func(part *Segment) bool { return part.sizeOf(partition) > 0 })
	part := w.parts[max(holder, 0)] // any has the record of an empty graph
	w.graphs = append(w.graphs, part.graphs[partition])
	var columns []*decode.Column
	for _, field := range part.index.Schema.Fields {
		c, err := part.index.Column(field.Name)
		if err != nil {
			return err
		}
		columns = append(columns, c)
	}
	start := int64(part.index.partitions.Offsets[partition])
	end := start + int64(part.index.partitions.Lengths[partition])
	step := int64(1 + blockBytes/(16*w.graph.Edges))
	for ; start < end && ctx.Err() == nil; start += step {
		var arrays []arrow.Array
		for _, c := range columns {
			a, err := c.Read(start, int(min(step, end-start)))
			if err != nil {
				return err
			}
			arrays = append(arrays, a)
		}
		if err := w.index.write(arrays...); err != nil {
			return err
		}
	}
	return ctx.Err()
}
