package vector

import "math"

// centroidFinder finds nearest centroids as a matrix product. A vector has one or
// more parts of equal length, and each part has centroids of its own. There is one part
// when partitions are assigned, and one for each sub-vector when codewords are.
//
// The least |x-c|² is the least |c|²/2 - x·c. That form loses precision far from
// the origin, so both are first moved by the centroids' mean.
type centroidFinder struct {
	dim    int
	center []float32
	packed [][]float32 // by part
}

// newCentroidFinder takes the centroids of the first part, then of the second, and so on.
// With byProduct the nearest is the one with the greatest dot product.
func newCentroidFinder(centroids []float32, dim, parts int, byProduct bool) *centroidFinder {
	m, k, width := &centroidFinder{dim: dim, center: make([]float32, dim)}, len(centroids)/dim, dim/parts
	for part := range parts {
		own, center := centroids[part*k*width:][:k*width], m.center[part*width:][:width]
		for j := 0; j < k && !byProduct; j++ {
			for d := range center {
				center[d] += own[j*width+d] / float32(k)
			}
		}
		packed := make([]float32, roundUp(k, groupSize)*(width+1))
		for j := range roundUp(k, groupSize) {
			slots := packed[j/groupSize*groupSize*(width+1)+j%groupSize:]
			if j >= k {
				slots[0] = infinity
				continue
			}
			for d, x := range own[j*width:][:width] {
				x -= center[d]
				if !byProduct {
					slots[0] += x * x / 2
				}
				slots[(d+1)*groupSize] = -x
			}
		}
		m.packed = append(m.packed, packed)
	}
	return m
}

var infinity = float32(math.Inf(1))

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// workspace is the memory in which one goroutine finds centroids.
type workspace struct {
	rows, panel []float32
	labels      [][panelRows]uint32 // by part
}

func newWorkspace(dim, parts int) *workspace {
	return &workspace{make([]float32, panelRows*dim), make([]float32, panelRows*dim), make([][panelRows]uint32, parts)}
}

// find sets the labels of w for up to panelRows vectors.
func (m *centroidFinder) find(w *workspace, vectors []float32) {
	for at := 0; at < len(vectors); at += m.dim {
		subtract(w.rows[at:], vectors[at:][:m.dim], m.center)
	}
	transpose(w.panel, w.rows, m.dim)
	var none [panelRows]float32
	for i := range none {
		none[i] = infinity
	}
	width := m.dim / len(m.packed)
	for part, packed := range m.packed {
		best := none
		w.labels[part] = [panelRows]uint32{}
		nearest(w.panel[part*width*panelRows:], packed, width, &best, &w.labels[part])
	}
}
