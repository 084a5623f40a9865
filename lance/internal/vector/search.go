package vector

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Hit is an id and its distance from a query.
type Hit struct {
	ID       uint64
	Distance float32
}

// TopK keeps the K least hits, of equal ones those with the least ids.
type TopK struct {
	K    int
	hits []Hit
	full bool // hits[K-1] is the worst that can still count
}

func compareHits(a, b Hit) int {
	return cmp.Or(cmp.Compare(a.Distance, b.Distance), cmp.Compare(a.ID, b.ID))
}

// Add offers a hit.
func (n *TopK) Add(h Hit) {
	if h.Distance != h.Distance || n.full && h.Distance > n.hits[n.K-1].Distance {
		return
	}
	n.hits = append(n.hits, h)
	if len(n.hits) > 2*n.K+64 {
		n.Sorted()
	}
}

// Sorted returns the hits, the nearest first.
func (n *TopK) Sorted() []Hit {
	slices.SortFunc(n.hits, compareHits)
	n.hits, n.full = n.hits[:min(n.K, len(n.hits))], len(n.hits) >= n.K
	return n.hits
}

// Query is the vector whose nearest neighbours are wanted.
type Query struct {
	shape  Shape
	metric Metric
	vector []float32
}

// NewQuery checks a vector against its column.
func NewQuery(shape Shape, metric Metric, vector []float32) (Query, error) {
	q := Query{shape, metric, slices.Clone(vector)}
	switch {
	case len(vector) != shape.Dim:
		return q, fault.Input("the vector to search near has %d dimensions, but the column has %d", len(vector), shape.Dim)
	case !L2.prepare(q.vector):
		return q, fault.Input("the vector to search near must be finite")
	case !metric.prepare(q.vector):
		return q, fault.Input("the vector to search near is zero, which has no cosine distance")
	}
	return q, nil
}

// Measure adds to best the rows whose id is not Dropped, with their exact distances.
func (q Query) Measure(values arrow.Array, ids []uint64, best *TopK) {
	buffer := make([]float32, q.shape.Dim)
	q.shape.eachValid(q.metric, values, ids, func() []float32 { return buffer }, func(row int, v []float32) {
		best.Add(Hit{ids[row], q.metric.distance(q.vector, v)})
	})
}

// Search returns the k entries whose codes are nearest to q, among those that remap
// keeps. It reads the nearest partitions, probes at a time, until the number of entries
// reaches least. It ignores any graph, since reading a partition takes longer than
// measuring all its codes.
func (s *Segment) Search(ctx context.Context, q Query, k, least, probes int, remap indexfile.Remap) ([]Hit, error) {
	order, best := TopK{K: s.Partitions}, TopK{K: k}
	for partition := range s.Partitions {
		if s.sizeOf(partition) > 0 {
			order.Add(Hit{uint64(partition), s.Metric.distance(q.vector, s.centroid(partition))})
		}
	}
	for rest, n := order.Sorted(), probes; len(rest) > 0 && len(best.Sorted()) < least; rest = rest[n:] {
		n = min(n, len(rest))
		found := make([]TopK, cores())
		err := pool.Run(ctx, len(found), n, func(_ context.Context, worker, i int) error {
			found[worker].K = k
			return s.searchPartition(ctx, q, int(rest[i].ID), remap, &found[worker])
		})
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			for _, h := range f.hits {
				best.Add(h)
			}
		}
	}
	return best.Sorted(), nil
}

func (s *Segment) searchPartition(ctx context.Context, q Query, partition int, remap indexfile.Remap, best *TopK) error {
	measure, width := s.distanceFunc(q, partition), s.codeBytes()
	for b, err := range s.read(ctx, partition, true) {
		if err != nil {
			return err
		}
		remap(b.ids)
		for i, id := range b.ids {
			if id != indexfile.Dropped {
				best.Add(Hit{id, measure(b.codes[i*width:][:width])})
			}
		}
	}
	return nil
}

// distanceFunc returns a function that ranks the codes of a partition.
func (m *Model) distanceFunc(q Query, partition int) func(code []byte) float32 {
	v := make([]float32, m.Dim)
	switch m.Kind {
	case Flat:
		return func(code []byte) float32 {
			m.decode(v, code)
			return m.Metric.distance(q.vector, v)
		}
	case SQ, HNSW:
		var levels [256]float32
		for i := range levels {
			levels[i] = float32(m.bounds.Low + (float64(i)+0.5)*m.bounds.step())
		}
		return func(code []byte) float32 {
			for i, x := range code {
				v[i] = levels[x]
			}
			return m.Metric.distance(q.vector, v)
		}
	}
	copy(v, q.vector)
	if m.Metric != Dot {
		subtract(v, v, m.centroid(partition))
	}
	words, width := 1<<m.Bits, m.Dim/m.SubVectors
	table := make([]float32, m.SubVectors*words)
	for i := range table {
		part, word := v[i/words*width:][:width], m.codebook.values[i*width:][:width]
		if m.Metric == Dot {
			table[i] = -product(part, word)
		} else {
			table[i] = squares(part, word)
		}
	}
	return func(code []byte) (sum float32) {
		for i, x := range code {
			if words == 256 {
				sum += table[i<<8|int(x)]
			} else {
				sum += table[i<<5|int(x&15)] + table[i<<5|16|int(x>>4)]
			}
		}
		return sum
	}
}
