//go:build !amd64 || purego

package vector

func nearest(panel, packed []float32, dim int, best *[panelRows]float32, which *[panelRows]uint32) {
	nearestGo(panel, packed, dim, best, which)
}

func transpose(panel, rows []float32, dim int) { transposeGo(panel, rows, dim, dim) }

func subtract(out, a, b []float32) { subtractGo(out, a, b) }

func product(a, b []float32) float32 { return productGo(a, b) }

func squares(a, b []float32) float32 { return squaresGo(a, b) }

func (s *codeSpace) codeDistances(out []float32, from uint32, to []uint32) {
	s.codeDistancesGo(out, from, to)
}
