package encode

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/lance/internal/fastlanes"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// word is a fixed-width value seen as its bits.
type word interface {
	uint8 | uint16 | uint32 | uint64
}

func isWord(width int) bool { return width == 1 || width == 2 || width == 4 || width == 8 }

const (
	maxRun        = 255
	sampledBlocks = 16
)

// chooseNumbers picks flat, bit-packed or run-length chunks for words, judging
// by blocks from all over the page. It also estimates the size.
func (e *encoder) chooseNumbers(v *values) (chunker, int) {
	var flat, packed, runs int
	blocks := ceilDiv(v.count, fastlanes.BlockLen)
	for block := 0; block < blocks; block += ceilDiv(blocks, sampledBlocks) {
		start := block * fastlanes.BlockLen
		data := v.window(start, min(fastlanes.BlockLen, v.count-start), &e.window)
		flat += len(data)
		packed += 8 + fastlanes.PackedSize(v.bitWidth(start, data))
		runs += 4 + countWordRuns(data, v.width)*(v.width+1)
	}
	// Flat chunks are the fastest to write and read, so another kind must be clearly
	// smaller.
	switch worthwhile := flat - flat/16; {
	case runs < packed && runs < worthwhile:
		return &runChunks{e: e, v: v}, v.size * runs / flat
	case packed < worthwhile:
		return packedChunks{e, v}, v.size * packed / flat
	}
	return flatChunks{v: v, encoding: describeFlat(8 * v.width)}, v.size
}

// bitWidth returns the bits needed by the window of words that begins at start.
func (v *values) bitWidth(start int, data []byte) int {
	if v.valid != nil && bytes.IndexByte(v.valid[start:][:len(data)/v.width], 1) < 0 {
		return 0
	}
	var all uint64
	for ; len(data) >= 32; data = data[32:] {
		all |= le.Uint64(data) | le.Uint64(data[8:]) | le.Uint64(data[16:]) | le.Uint64(data[24:])
	}
	for i, b := range data {
		all |= uint64(b) << (i % 8 * 8)
	}
	for size := 32; size >= 8*v.width; size /= 2 {
		all = all>>size | all&(1<<size-1)
	}
	return bits.Len64(all)
}

// appendPacked packs up to a block of words, padded with zeros.
func appendPacked(dst, data []byte, width, bits int, scratch *[]byte) []byte {
	if whole := fastlanes.BlockLen * width; len(data) < whole {
		*scratch = resize(*scratch, whole)
		clear((*scratch)[copy(*scratch, data):])
		data = *scratch
	}
	size := fastlanes.PackedSize(bits)
	dst = slices.Grow(dst, size)
	fastlanes.PackBytes(dst[len(dst):][:size], data, 8*width, bits)
	return dst[:len(dst)+size]
}

// packedChunks each hold a word with the bit width and then one packed block.
type packedChunks struct {
	e *encoder
	v *values
}

func (c packedChunks) describe() (*pb.CompressiveEncoding, int) {
	return describeInline(8 * c.v.width), 1
}

func (packedChunks) fit(int) int { return fastlanes.BlockLen }

func (c packedChunks) append(dst []byte, start, n, _ int) []byte {
	data := c.v.window(start, n, &c.e.window)
	bits := c.v.bitWidth(start, data)
	return appendPacked(appendUint(dst, bits, c.v.width), data, c.v.width, bits, &c.e.scratch)
}

// runChunks each hold a buffer of values and one of their run lengths.
type runChunks struct {
	e       *encoder
	v       *values
	lengths []byte
}

func (c *runChunks) describe() (*pb.CompressiveEncoding, int) { return describeRuns(8 * c.v.width), 2 }

func (c *runChunks) fit(start int) int {
	n := chunkValues
	for n*(c.v.width+1) > chunkBytes {
		data := c.v.window(start, min(n, c.v.count-start), &c.e.window)
		if countWordRuns(data, c.v.width)*(c.v.width+1) <= chunkBytes {
			break
		}
		n /= 2
	}
	return n
}

func (c *runChunks) append(dst []byte, start, n, buffer int) []byte {
	if buffer == 1 {
		return append(dst, c.lengths...)
	}
	switch data := c.v.window(start, n, &c.e.window); c.v.width {
	case 1:
		dst, c.lengths = appendRuns(dst, c.lengths[:0], data)
	case 2:
		dst, c.lengths = appendRuns(dst, c.lengths[:0], arrow.GetData[uint16](data))
	case 4:
		dst, c.lengths = appendRuns(dst, c.lengths[:0], arrow.GetData[uint32](data))
	default:
		dst, c.lengths = appendRuns(dst, c.lengths[:0], arrow.GetData[uint64](data))
	}
	return dst
}

func appendRuns[T word](dst, lengths []byte, words []T) ([]byte, []byte) {
	for len(words) > 0 {
		n := 1
		for limit := min(len(words), maxRun); n < limit && words[n] == words[0]; {
			n++
		}
		dst, lengths, words = append(dst, arrow.GetBytes(words[:1])...), append(lengths, byte(n)), words[n:]
	}
	return dst, lengths
}

func countWordRuns(data []byte, width int) int {
	switch width {
	case 1:
		return countRuns(data)
	case 2:
		return countRuns(arrow.GetData[uint16](data))
	case 4:
		return countRuns(arrow.GetData[uint32](data))
	}
	return countRuns(arrow.GetData[uint64](data))
}

// countRuns returns an upper bound that allows for runs cut at maxRun.
func countRuns[T word](words []T) int {
	runs := 1 + len(words)/maxRun
	for i := 1; i < len(words); i++ {
		differs := uint64(words[i] ^ words[i-1])
		runs += int((differs | -differs) >> 63)
	}
	return runs
}

// splitChunks hold the first bytes of all values, then the second, and so on,
// which suits a general-purpose compressor when the values are floats.
type splitChunks struct {
	e *encoder
	v *values
}

func (c splitChunks) describe() (*pb.CompressiveEncoding, int) {
	return describeSplit(8 * c.v.width), 1
}

func (c splitChunks) fit(int) int { return chunkBytes / c.v.width }

func (c splitChunks) append(dst []byte, start, n, _ int) []byte {
	data := c.v.window(start, n, &c.e.window)
	for b := range c.v.width {
		for i := b; i < len(data); i += c.v.width {
			dst = append(dst, data[i])
		}
	}
	return dst
}
