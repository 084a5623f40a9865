package vector

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lakegraft/graft/internal/base/pool"
)

const (
	// samplePerCentroid and maxRounds are Lance's defaults.
	samplePerCentroid = 256
	maxRounds         = 50
	// seedsPerCentroid is the size of the sample from which the first centroids come.
	seedsPerCentroid = 16
	// Clustering is over once fewer than one in this many labels change.
	convergenceRatio = 100
	// To find more than maxDirectCentroids, training first splits the vectors into as
	// many coarse clusters as branches says.
	maxDirectCentroids = 256
	branches           = 16
)

// trainer clusters vectors that are in random order.
type trainer struct {
	dim    int
	random *rand.Rand
	// advance reports progress, in which each centroid counts as maxRounds.
	advance func(more int64)
	// spherical keeps centroids at length 1. The greatest dot product is then the
	// least angle, and no centroid draws vectors just by being long.
	spherical bool
}

// label finds the nearest centroid for each part of each vector, on all cores.
func (t trainer) label(ctx context.Context, labels []uint32, vectors []float32, m *centroidFinder) error {
	const panels = 16
	parts, spaces := len(m.packed), make([]*workspace, cores())
	rows := len(vectors) / t.dim
	return pool.Run(ctx, len(spaces), (rows+panels*panelRows-1)/(panels*panelRows), func(_ context.Context, worker, task int) error {
		if spaces[worker] == nil {
			spaces[worker] = newWorkspace(t.dim, parts)
		}
		for first := task * panels * panelRows; first < min(rows, (task+1)*panels*panelRows); first += panelRows {
			n := min(panelRows, rows-first)
			m.find(spaces[worker], vectors[first*t.dim:][:n*t.dim])
			for part := range parts {
				copy(labels[part*rows+first:][:n], spaces[worker].labels[part][:])
			}
		}
		return nil
	})
}

// seed picks points as k-means++ does: each with a chance that grows with its
// squared distance from those picked before.
func seed(centroids, points []float32, width int) {
	random, least := rand.New(rand.NewPCG(3, 4)), slices.Repeat([]float32{math.MaxFloat32}, len(points)/width)
	for pick := 0; len(centroids) > 0; centroids = centroids[width:] {
		copy(centroids[:width], points[pick*width:])
		var total float64
		for i := range least {
			least[i] = min(least[i], squares(points[i*width:][:width], centroids[:width]))
			total += float64(least[i])
		}
		for total, pick = total*random.Float64(), 0; pick < len(least)-1 && total >= float64(least[pick]); pick++ {
			total -= float64(least[pick])
		}
	}
}

// kmeans finds k centroids for each part of the vectors, by Lloyd's algorithm.
// It keeps the clusters' sums, and each round moves only the vectors that changed.
func (t trainer) kmeans(ctx context.Context, vectors []float32, k, parts int) ([]float32, error) {
	rows, width := min(len(vectors)/t.dim, k*samplePerCentroid), t.dim/parts
	vectors = vectors[:rows*t.dim]
	centroids, sums, counts := make([]float32, k*t.dim), make([]float64, k*t.dim), make([]int, k*parts)
	partOf := func(row, part int) []float32 { return vectors[row*t.dim+part*width:][:width] }
	err := pool.Run(ctx, cores(), parts*min(rows, 1), func(_ context.Context, _, part int) error {
		points := make([]float32, 0, k*seedsPerCentroid*width)
		for row := range min(rows, k*seedsPerCentroid) {
			points = append(points, partOf(row, part)...)
		}
		seed(centroids[part*k*width:][:k*width], points, width)
		return nil
	})
	if err != nil {
		return nil, err
	}
	move := func(x []float32, c, sign int) {
		counts[c] += sign
		for d, sum := 0, sums[c*width:][:len(x)]; d < len(x); d++ {
			sum[d] += float64(sign) * float64(x[d])
		}
	}
	labels, before, round := make([]uint32, rows*parts), make([]uint32, rows*parts), 0
	for changed := len(labels); round < maxRounds && changed*convergenceRatio > len(labels); round++ {
		if err := t.label(ctx, labels, vectors, newCentroidFinder(t.scaled(centroids), t.dim, parts, false)); err != nil {
			return nil, err
		}
		changed = 0
		for row := range rows {
			for part := range parts {
				now, was := int(labels[part*rows+row]), int(before[part*rows+row])
				if round > 0 && now == was {
					continue
				}
				changed++
				move(partOf(row, part), part*k+now, 1)
				if round > 0 {
					move(partOf(row, part), part*k+was, -1)
				}
			}
		}
		for c, count := range counts {
			if count == 0 {
				copy(centroids[c*width:], partOf(t.random.IntN(rows), c/k))
			}
			for d := c * width; d < (c+1)*width && count > 0; d++ {
				centroids[d] = float32(sums[d] / float64(count))
			}
		}
		labels, before = before, labels
		t.advance(int64(k))
	}
	t.advance(int64(k * (maxRounds - round)))
	return t.scaled(centroids), nil
}

func (t trainer) scaled(centroids []float32) []float32 {
	for at := 0; t.spherical && at < len(centroids); at += t.dim {
		Cosine.prepare(centroids[at:][:t.dim])
	}
	return centroids
}

// partition finds k centroids. If k is large, it makes coarse clusters and gives each a
// share of k by its size, so that the work grows with k and not with its square.
func (t trainer) partition(ctx context.Context, vectors []float32, k int) ([]float32, error) {
	if k <= maxDirectCentroids || len(vectors) == 0 {
		return t.kmeans(ctx, vectors, k, 1)
	}
	quiet, rows := trainer{t.dim, t.random, func(int64) {}, t.spherical}, len(vectors)/t.dim
	coarse, err := quiet.kmeans(ctx, vectors, branches, 1)
	if err != nil {
		return nil, err
	}
	labels := make([]uint32, rows)
	if err := t.label(ctx, labels, vectors, newCentroidFinder(coarse, t.dim, 1, false)); err != nil {
		return nil, err
	}
	var centroids, members []float32
	for branch, seen := 0, 0; branch < branches; branch++ {
		members = members[:0]
		for row, label := range labels {
			if int(label) == branch {
				members, seen = append(members, vectors[row*t.dim:][:t.dim]...), seen+1
			}
		}
		var found []float32
		switch share := seen*k/rows - len(centroids)/t.dim; {
		case share == 0:
		case share > k/2: // the branches did not divide the vectors
			found, err = t.kmeans(ctx, members, share, 1)
		default:
			found, err = t.partition(ctx, members, share)
		}
		if err != nil {
			return nil, err
		}
		centroids = append(centroids, found...)
	}
	return slices.Clip(centroids), nil
}
