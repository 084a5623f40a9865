package encode

import (
	"math/rand/v2"

	"github.com/lakegraft/graft/lance/internal/fsst"
	"github.com/lakegraft/graft/lance/internal/pb"
)

const (
	// minTrainBytes is the least text that repays training and storing a table.
	minTrainBytes = 32 << 10
	// bigValue is the size from which zstd does much better than FSST.
	bigValue = 32 << 10
	// maxFSSTBytes keeps offsets in range should the values double.
	maxFSSTBytes = 1<<30 - 1
	// worthRatio is the largest compressed share of the size that is worth decoding.
	worthRatio = 0.92
)

// stringCode is a trained code and how well it did on its own sample.
type stringCode struct {
	code  *fsst.Code
	ratio float64
	age   int // pages since it was trained, along the chain of memos
}

// compressStrings returns the values as they are to be stored, each compressed
// alone if that pays, and their description.
func (e *encoder) compressStrings(n *node, v *values, longest int) (*values, *pb.CompressiveEncoding) {
	plain := describeVariable(n.offsetWidth)
	switch {
	case n.scheme == schemeNone || v.size > maxFSSTBytes:
	case n.scheme.compresses():
		if !suitsChunks(v, longest) {
			return e.compressEach(n.scheme, v), describeGeneral(n.scheme, plain)
		}
	case longest > bigValue && v.size/v.count >= 512:
		if e.zstdPays(v) {
			return e.compressEach(schemeZstd, v), describeGeneral(schemeZstd, plain)
		}
	case v.size >= minTrainBytes/4 && longest > 2:
		if code := e.chooseCode(n, v); code != nil {
			return e.applyCode(v), describeFSST(code.Table(), plain)
		}
	}
	return v, plain
}

// sampleStrings returns about want bytes from all over the page. Long values
// contribute pieces, in proportion to their length.
func sampleStrings(v *values, want, piece int) (sample [][]byte, size int) {
	rng := rand.New(rand.NewPCG(2, 2))
	// One value in every gap is visited, and of its bytes one in every thinning is kept.
	gap := max(min(v.size/want, v.count/(4*want/piece)), 1)
	thinning := max(v.size/gap/want, 1)
	c, credit := v.cursor(), 0
	for i := 0; i < v.count && size < 4*want; i += 1 + rng.IntN(2*gap-1) {
		value := c.at(i)
		n := min(len(value), piece)
		credit += len(value)
		for taken := 0; taken < len(value) && credit >= n*thinning && size < 4*want; taken += n {
			credit -= n * thinning
			start := rng.IntN((len(value)-n)/2+1) * 2 // even, to keep pairs of bytes together
			sample, size = append(sample, value[start:start+n]), size+n
		}
	}
	return sample, size
}

func (e *encoder) zstdPays(v *values) bool {
	sample, size := sampleStrings(v, 4*bigValue, bigValue)
	compressed := 0
	for _, piece := range sample {
		e.scratch = e.compressor.append(schemeZstd, e.scratch[:0], piece)
		compressed += len(e.scratch)
	}
	return float64(compressed) < worthRatio*float64(size)
}

func (e *encoder) compressEach(s scheme, v *values) *values {
	e.resetText(v.size/2, v.count)
	c := v.cursor()
	for i := range v.count {
		if !v.isNull(i) {
			e.text = e.compressor.append(s, e.text, c.at(i))
		}
		e.ends = append(e.ends, int32(len(e.text)))
	}
	return variableValues(e.text, e.ends)
}

// resetText empties e.text and e.ends, and makes room for count values of this size in all.
func (e *encoder) resetText(size, count int) {
	e.text, e.ends = resize(e.text, size)[:0], resize(e.ends, count+1)[:1]
	e.ends[0] = 0
}

// chooseCode puts an FSST code in use and returns it, or returns nil if none
// pays. It keeps the code of an earlier page for as long as that does about as
// well as it did at first.
func (e *encoder) chooseCode(n *node, v *values) *fsst.Code {
	var known stringCode
	if earlier := e.job.earlier; earlier != nil {
		<-earlier.done
		known = earlier.codes[n]
	}
	if known.code == nil && v.size < minTrainBytes {
		return nil
	}
	sample, size := sampleStrings(v, fsst.SampleSize, 512)
	if size == 0 {
		return nil
	}
	if e.fsst == nil {
		e.fsst = new(fsst.Encoder)
	}
	measure := func() float64 { return float64(e.fsst.Measure(sample)) / float64(size) }
	var ratio float64
	if known.code != nil {
		e.fsst.Use(known.code)
		ratio = measure()
		known.age++
	}
	// A code that never paid says nothing about new text, so it is retried now and then.
	if known.code == nil || ratio > 1.1*known.ratio || ratio > worthRatio && known.age > 2 {
		known = stringCode{code: e.fsst.Train(sample)}
		ratio = measure()
		known.ratio = ratio
	}
	if e.job.trained.codes == nil {
		e.job.trained.codes = map[*node]stringCode{}
	}
	e.job.trained.codes[n] = known
	if ratio*float64(v.size)+fsst.TableSize > worthRatio*float64(v.size) {
		return nil
	}
	return known.code
}

func (e *encoder) applyCode(v *values) *values {
	e.resetText(v.size*3/4, v.count)
	e.ends = e.ends[:v.count+1]
	for _, p := range v.parts {
		e.text = fsst.Encode(e.fsst, e.text, p.data, p.offsets, e.ends[1+p.first:])
	}
	return variableValues(e.text, e.ends)
}

// suitsChunks reports whether values of varying width belong in a mini-block page.
func suitsChunks(v *values, longest int) bool {
	return longest <= chunkBytes/2 && v.size < wideValue*v.count
}

// variableChunks each hold offsets, counted from the start of the buffer, and
// then the bytes, padded to a whole offset.
type variableChunks struct {
	data        []byte
	offsets     []int32
	offsetWidth int
	encoding    *pb.CompressiveEncoding
}

func (e *encoder) variableChunks(v *values, offsetWidth int, encoding *pb.CompressiveEncoding) chunker {
	if len(v.parts) == 1 {
		return variableChunks{v.parts[0].data, v.parts[0].offsets, offsetWidth, encoding}
	}
	e.resetText(v.size, v.count)
	for _, p := range v.parts {
		e.text, e.ends = appendBytes(e.text, e.ends, p.data, p.offsets, nil)
	}
	return variableChunks{e.text, e.ends, offsetWidth, encoding}
}

func (c variableChunks) describe() (*pb.CompressiveEncoding, int) { return c.encoding, 1 }

func (c variableChunks) fit(start int) int {
	n := chunkValues
	for ; n > 2; n /= 2 {
		end := min(start+n, len(c.offsets)-1)
		if int(c.offsets[end]-c.offsets[start])+c.offsetWidth*(end-start) <= chunkBytes {
			break
		}
	}
	return n
}

func (c variableChunks) append(dst []byte, start, n, _ int) []byte {
	offsets, at := c.offsets[start:start+n+1], len(dst)
	dst = appendOffsets(dst, offsets, c.offsetWidth*(n+1)-int(offsets[0]), c.offsetWidth)
	dst = append(dst, c.data[offsets[0]:offsets[n]]...)
	return append(dst, make([]byte, (at-len(dst))&(c.offsetWidth-1))...)
}
