package fulltext

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// The constants of BM25, as Lance has them.
const (
	bm25K1 = 1.2
	bm25B  = 0.75
)

// weights has what the scores of a partition need to know of each document.
type weights struct {
	// norms is the part of BM25's denominator that follows from a document's length.
	norms []float32
	codes []uint8
}

func newWeights(lengths []uint32, total uint64) *weights {
	w := &weights{make([]float32, len(lengths)), make([]uint8, len(lengths))}
	mean := float32(total) / float32(len(lengths))
	for i, length := range lengths {
		w.norms[i] = bm25K1 * (1 - bm25B + bm25B*float32(length)/mean)
		w.codes[i] = lengthCode(length)
	}
	return w
}

// scale returns the factor that all scores of a term with so many postings share.
func (w *weights) scale(postings int) float32 {
	all, n := float32(len(w.norms)), float32(postings)
	return (bm25K1 + 1) * float32(math.Log(float64((all-n+0.5)/(n+0.5)+1)))
}

// highest returns the highest score in a block, before its scale.
func (w *weights) highest(block *block) (most float32) {
	for i, doc := range block.docs[:block.n] {
		count := float32(block.counts[i])
		if score := count / (count + w.norms[doc]); score > most {
			most = score
		}
	}
	return most
}

// lengthCode rounds a length down to its four highest bits, and codes it like a small float.
func lengthCode(length uint32) uint8 {
	if length < 8 {
		return uint8(length)
	}
	shift := bits.Len32(length) - 4
	return uint8((shift+1)<<3) | uint8(length>>shift)&7
}

// blocksPerGroup is how many blocks share an entry of the second level of impacts.
const blocksPerGroup = 32

// impact is a term's count in a document, with the code of the document's length.
type impact struct {
	count uint32
	code  uint8
}

// frontier is the impacts that no other beats with a count as high and a length as short.
// Whatever the statistics, one of them has the highest score. Both their numbers ascend.
type frontier []impact

func (f frontier) with(x impact) frontier {
	end := 0
	for end < len(f) && f[end].count < x.count {
		end++
	}
	if end < len(f) && f[end].code <= x.code {
		return f
	}
	start := end
	for start > 0 && f[start-1].code >= x.code {
		start--
	}
	if end < len(f) && f[end].count == x.count {
		end++
	}
	return slices.Replace(f, start, end, x)
}

// frontierOf returns the frontier of a block, in the memory of f.
func (w *weights) frontierOf(block *block, f frontier) frontier {
	// Nearly all counts are small, and for each of them only the least code matters.
	const none = math.MaxUint8 // above every code
	least := [8]uint8{none, none, none, none, none, none, none, none}
	f = f[:0]
	for i, doc := range block.docs[:block.n] {
		count, code := block.counts[i], w.codes[doc]
		if count < uint32(len(least)) {
			least[count] = min(least[count], code)
		} else {
			f = f.with(impact{count, code})
		}
	}
	for count, code := range least {
		if code != none {
			f = f.with(impact{uint32(count), code})
		}
	}
	return f
}

// appendTo appends an item of the column _impacts: the last document that it stands for, the
// number of impacts, and each impact as the differences from the one before. The lowest bit of
// the count's difference says whether the code's follows. If not, that is 1.
func (f frontier) appendTo(dst []byte, lastDoc uint32) []byte {
	dst = appendVarints(dst, []uint32{lastDoc, uint32(len(f))})
	var previous impact
	for _, x := range f {
		step := uint64(x.count-previous.count-1) << 1
		if x.code-previous.code == 1 {
			dst = binary.AppendUvarint(dst, step)
		} else {
			dst = append(binary.AppendUvarint(dst, step|1), x.code-previous.code)
		}
		previous = x
	}
	return dst
}
