package vector

import (
	"cmp"
	"context"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// Model is the result of training: the centroids and the quantizer. It is immutable.
type Model struct {
	Spec
	Shape
	centroids tensor
	codebook  tensor // the codewords of the first sub-vector, then of the second, and so on
	bounds    bounds
}

// tensor is rows of Dim floats, as stored and as used.
type tensor struct {
	stored *pb.Tensor
	values []float32
}

type bounds struct {
	Low  float64 `json:"start"`
	High float64 `json:"end"`
}

func (b bounds) step() float64 { return (b.High - b.Low) / 255 }

// tensorType is the data_type of a Tensor of the shape's floats.
func (s Shape) tensorType() uint32 { return uint32(bits.TrailingZeros(uint(s.size))) }

// newTensor rounds values to what can be stored.
func (s Shape) newTensor(values []float32) tensor {
	data := make([]byte, len(values)*s.size)
	s.encode(data, values)
	s.decode(values, data)
	return tensor{&pb.Tensor{DataType: s.tensorType(), Shape: []uint32{uint32(len(values) / s.Dim), uint32(s.Dim)}, Data: data}, values}
}

func (m *Model) centroid(partition int) []float32 {
	return m.centroids.values[partition*m.Dim:][:m.Dim]
}

// Same says whether two models give every vector the same partition and code.
func (m *Model) Same(other *Model) bool {
	return m.Kind == other.Kind && m.Metric == other.Metric && m.SubVectors == other.SubVectors && m.bounds == other.bounds &&
		proto.Equal(m.centroids.stored, other.centroids.stored) && proto.Equal(m.codebook.stored, other.codebook.stored)
}

// codeBytes is the size of a code.
func (m *Model) codeBytes() int {
	switch m.Kind {
	case Flat:
		return m.Bytes()
	case PQ:
		return m.SubVectors * m.Bits / 8
	}
	return m.Dim
}

// Sample gathers the vectors to train on. It is safe for concurrent use.
type Sample struct {
	spec  Spec
	shape Shape
	// Wanted is the number of vectors that training can use.
	Wanted int

	mu      sync.Mutex
	vectors []float32
	keys    []uint64
}

// NewSample prepares to train a resolved Spec on some of so many rows.
func NewSample(spec Spec, shape Shape, rows, memory int64) *Sample {
	wanted := samplePerCentroid * spec.Partitions
	if spec.Kind != Flat {
		wanted = max(wanted, samplePerCentroid<<cmp.Or(spec.Bits, 8))
	}
	wanted = int(min(rows, max(int64(max(spec.Partitions, spec.MinRows())), min(int64(wanted), memory/2/int64(4*shape.Dim+8*spec.SubVectors+32)))))
	return &Sample{spec: spec, shape: shape, Wanted: wanted, vectors: make([]float32, 0, (wanted+wanted/8+256)*shape.Dim)}
}

// Len is the number of vectors so far.
func (s *Sample) Len() int { return len(s.keys) }

// Add takes the rows that an index would have entries for. Each has a random key, and
// training sorts by the keys, so the model does not depend on the order of the calls.
func (s *Sample) Add(values arrow.Array, keys []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	buffer := func() []float32 {
		s.vectors = slices.Grow(s.vectors, s.shape.Dim)
		return s.vectors[len(s.vectors):]
	}
	s.shape.eachValid(s.spec.Metric, values, keys, buffer, func(row int, v []float32) {
		if product(v, v) < infinity { // else it would spoil every mean
			s.vectors, s.keys = s.vectors[:len(s.vectors)+len(v)], append(s.keys, keys[row])
		}
	})
}

// shuffled sorts the vectors by their keys, in place.
func (s *Sample) shuffled() []float32 {
	dim, from := s.shape.Dim, make([]int, len(s.keys))
	for i := range from {
		from[i] = i
	}
	slices.SortFunc(from, func(a, b int) int { return cmp.Compare(s.keys[a], s.keys[b]) })
	held := make([]float32, dim)
	for start := range from {
		at := start
		for copy(held, s.vectors[start*dim:]); from[at] != start; {
			next := from[at]
			copy(s.vectors[at*dim:][:dim], s.vectors[next*dim:])
			from[at], at = at, next
		}
		copy(s.vectors[at*dim:], held)
		from[at] = at
	}
	return s.vectors[:min(len(s.keys), s.Wanted)*dim]
}

// Train uses up the sample. It makes no more partitions than there are vectors.
func (s *Sample) Train(ctx context.Context, counter func(stage string, total int64) func(more int64)) (*Model, error) {
	m, vectors := &Model{Spec: s.spec, Shape: s.shape}, s.shuffled()
	s.vectors, m.Partitions = nil, max(1, min(m.Partitions, len(vectors)/m.Dim))
	t := trainer{m.Dim, rand.New(rand.NewPCG(1, 2)), counter("finding centroids", int64(m.Partitions*maxRounds)), m.Metric == Dot}
	centroids, err := t.partition(ctx, vectors, m.Partitions)
	if err != nil {
		return nil, err
	}
	m.centroids = m.newTensor(centroids)
	switch {
	case m.Kind == PQ:
		t.advance, t.spherical = counter("finding the codebook", int64(maxRounds<<m.Bits)), false
		err = m.trainCodebook(ctx, t, vectors[:min(len(vectors), samplePerCentroid<<m.Bits*m.Dim)])
	case m.Kind != Flat && len(vectors) > 0:
		m.bounds = bounds{float64(slices.Min(vectors)), float64(slices.Max(vectors))}
	}
	return m, err
}

func (m *Model) trainCodebook(ctx context.Context, t trainer, vectors []float32) error {
	if m.Metric != Dot {
		labels := make([]uint32, len(vectors)/m.Dim)
		if err := t.label(ctx, labels, vectors, newCentroidFinder(m.centroids.values, m.Dim, 1, false)); err != nil {
			return err
		}
		for row, partition := range labels {
			v := vectors[row*m.Dim:][:m.Dim]
			subtract(v, v, m.centroid(int(partition)))
		}
	}
	words, err := t.kmeans(ctx, vectors, 1<<m.Bits, m.SubVectors)
	if err == nil {
		m.codebook = m.newTensor(words)
	}
	return err
}
