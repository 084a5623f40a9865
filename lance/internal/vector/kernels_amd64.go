//go:build !purego

package vector

import "golang.org/x/sys/cpu"

var (
	hasAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasFMA
	hasAVX512 = hasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL
)

// vectorised returns how many of n values the assembly can take, in steps.
func vectorised(n, step int) int {
	if hasAVX2 {
		return n &^ (step - 1)
	}
	return 0
}

func nearest(panel, packed []float32, dim int, best *[panelRows]float32, which *[panelRows]uint32) {
	switch panel, count := panel[:dim*panelRows], len(packed)/(dim+1); {
	case hasAVX512:
		nearestAVX512(&panel[0], &packed[0], dim, count, best, which)
	case hasAVX2:
		nearestAVX2(&panel[0], &packed[0], dim, count, best, which)
	default:
		nearestGo(panel, packed, dim, best, which)
	}
}

func transpose(panel, rows []float32, dim int) {
	n := vectorised(dim, 8)
	if n > 0 {
		transposeAVX2(&panel[:dim*panelRows][0], &rows[:dim*panelRows][0], dim, n)
	}
	transposeGo(panel[n*panelRows:], rows[n:], dim, dim-n)
}

func subtract(out, a, b []float32) {
	n := vectorised(len(a), 16)
	switch {
	case n == 0:
	case hasAVX512:
		subtractAVX512(&out[:n][0], &a[0], &b[:n][0], n)
	default:
		subtractAVX2(&out[:n][0], &a[0], &b[:n][0], n)
	}
	subtractGo(out[n:], a[n:], b[n:])
}

func product(a, b []float32) (sum float32) {
	n := vectorised(len(a), 16)
	switch {
	case n == 0:
	case hasAVX512:
		sum = productAVX512(&a[0], &b[:n][0], n)
	default:
		sum = productAVX2(&a[0], &b[:n][0], n)
	}
	return sum + productGo(a[n:], b[n:])
}

func squares(a, b []float32) (sum float32) {
	n := vectorised(len(a), 16)
	switch {
	case n == 0:
	case hasAVX512:
		sum = squaresAVX512(&a[0], &b[:n][0], n)
	default:
		sum = squaresAVX2(&a[0], &b[:n][0], n)
	}
	return sum + squaresGo(a[n:], b[n:])
}

// codeDistances does not check that the nodes to which it measures exist.
func (s *codeSpace) codeDistances(out []float32, from uint32, to []uint32) {
	if !hasAVX2 {
		s.codeDistancesGo(out, from, to)
		return
	}
	n := len(to) &^ 3
	if n > 0 {
		s.codeDistancesByFours(&out[:n][0], from, to[:n])
	}
	if n < len(to) {
		last, distances := [4]uint32{to[n], to[n], to[n], to[n]}, [4]float32{}
		copy(last[:], to[n:])
		s.codeDistancesByFours(&distances[0], from, last[:])
		copy(out[n:len(to)], distances[:])
	}
}

func (s *codeSpace) codeDistancesByFours(out *float32, from uint32, to []uint32) {
	if hasAVX512 {
		codeDistancesAVX512(out, s.bias[from], &s.code(from)[0], &s.codes[0], s.width, &s.bias[0], to)
	} else {
		codeDistancesAVX2(out, s.bias[from], &s.code(from)[0], &s.codes[0], s.width, &s.bias[0], to)
	}
}
