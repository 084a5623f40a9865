package vector

//go:generate go run -C ../../../tools/kernels . -out ../../lance/internal/vector/avx_amd64.s -stubs ../../lance/internal/vector/avx_amd64.go -pkg vector

// A panel is panelRows vectors, stored by dimension, so that a register holds one
// dimension of many rows. Centroids are packed in groups of groupSize: their
// biases, and then their factors by dimension.
const (
	panelRows = 32
	groupSize = 8
	// codeStep divides the width of the codes that codeDistances takes.
	codeStep = 32
)

// nearestGo lowers each row's best to the least of its scores, which are a bias
// plus the products with the factors, and notes the first centroid that has it.
func nearestGo(panel, packed []float32, dim int, best *[panelRows]float32, which *[panelRows]uint32) {
	for first := uint32(0); len(packed) > 0; first, packed = first+groupSize, packed[(dim+1)*groupSize:] {
		for row := range panelRows {
			s0, s1, s2, s3, s4, s5, s6, s7 := packed[0], packed[1], packed[2], packed[3], packed[4], packed[5], packed[6], packed[7]
			for d := range dim {
				x, c := panel[d*panelRows+row], (*[groupSize]float32)(packed[(d+1)*groupSize:])
				s0, s1, s2, s3 = s0+x*c[0], s1+x*c[1], s2+x*c[2], s3+x*c[3]
				s4, s5, s6, s7 = s4+x*c[4], s5+x*c[5], s6+x*c[6], s7+x*c[7]
			}
			for j, score := range [groupSize]float32{s0, s1, s2, s3, s4, s5, s6, s7} {
				if score < best[row] {
					best[row], which[row] = score, first+uint32(j)
				}
			}
		}
	}
}

// transposeGo makes a panel of the first columns of rows that lie stride apart.
func transposeGo(panel, rows []float32, stride, columns int) {
	for row := 0; row < panelRows && columns > 0; row++ {
		for d, x := range rows[row*stride:][:columns] {
			panel[d*panelRows+row] = x
		}
	}
}

func subtractGo(out, a, b []float32) {
	for i, x := range a {
		out[i] = x - b[i]
	}
}

func productGo(a, b []float32) (sum float32) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// squaresGo is the squared Euclidean distance.
func squaresGo(a, b []float32) (sum float32) {
	for i, x := range a {
		sum += (x - b[i]) * (x - b[i])
	}
	return sum
}

// codeDistancesGo measures from one node to others.
func (s *codeSpace) codeDistancesGo(out []float32, from uint32, to []uint32) {
	code := s.code(from)
	for i, node := range to {
		var sum int32
		for j, x := range s.code(node) {
			sum += int32(x) * int32(code[j])
		}
		out[i] = float32(s.bias[from] + s.bias[node] - 2*float64(sum))
	}
}
