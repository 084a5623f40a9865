package parquet

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/compress/huff0"
)

// huffman is a code for zstd's literals (RFC 8878, section 4.2). One code serves many
// pages, which spares counting the bytes of each. huff0 builds the code, but its own
// encoder counts every block, and takes about half as long again.
type huffman struct {
	description []byte
	// These are by byte. A product with a scale, 1 << length, is quicker than a shift.
	codes, lengths, scales [256]uint64
}

const (
	longestCode = 11
	noCode      = 64 // as a length, more than five codes have together
)

var huffmanPool = sync.Pool{New: func() any { return new(huff0.Scratch) }}

// newHuffman returns a code for the bytes of a page and the size that it gives them,
// or nil if there is none, as for a page of one value.
func newHuffman(page []byte) (*huffman, int) {
	var counts [256]uint32
	for _, b := range page {
		counts[b]++
	}
	scratch := huffmanPool.Get().(*huff0.Scratch)
	defer huffmanPool.Put(scratch)
	h, err := new(huffman), scratch.BuildCTable(&counts)
	if err == nil {
		h.description, err = scratch.AppendTable(nil)
	}
	if err != nil {
		return nil, 0
	}
	var one [256]uint32
	bits := 0
	for b, count := range counts {
		h.lengths[b] = noCode
		if count > 0 {
			one[b] = 8 // so that its size in bytes is its length in bits
			h.lengths[b], one[b] = uint64(scratch.EstimateSize(&one)), 0
			bits += int(count) * int(h.lengths[b])
		}
	}
	// Codes count up from the longest, and among equally long ones by the byte.
	for length, code := uint64(longestCode), uint64(0); length > 0; length, code = length-1, code>>1 {
		for b := range h.lengths {
			if h.lengths[b] == length {
				h.codes[b], h.scales[b], code = code, 1<<length, code+1
			}
		}
	}
	return h, bits / 8
}

// appendStreams adds the code's description and a block in four streams. It reports
// false if the block has a byte without a code.
func (h *huffman) appendStreams(dst, block []byte) (_ []byte, ok bool) {
	dst = append(append(dst, h.description...), make([]byte, 6)...)
	sizes, quarter := len(dst)-6, (len(block)+3)/4
	for i := range 4 {
		start := len(dst)
		dst, ok = h.appendStream(dst, block[i*quarter:min((i+1)*quarter, len(block))])
		if !ok {
			return dst, false
		}
		if i < 3 {
			binary.LittleEndian.PutUint16(dst[sizes+2*i:], uint16(len(dst)-start))
		}
	}
	return dst, true
}

// appendStream codes bytes from the last to the first, and ends with a set bit.
func (h *huffman) appendStream(dst, src []byte) ([]byte, bool) {
	at := len(dst)
	dst = slices.Grow(dst, 2*len(src)+16)
	dst = dst[:cap(dst)]
	var word, filled uint64
	left := len(src)
	for ; left >= 5; left -= 5 {
		five := (*[5]byte)(src[left-5 : left])
		b := five[0]
		bits, n := h.codes[b], h.lengths[b]
		b = five[1]
		bits, n = bits*h.scales[b]+h.codes[b], n+h.lengths[b]
		b = five[2]
		bits, n = bits*h.scales[b]+h.codes[b], n+h.lengths[b]
		b = five[3]
		bits, n = bits*h.scales[b]+h.codes[b], n+h.lengths[b]
		b = five[4]
		bits, n = bits*h.scales[b]+h.codes[b], n+h.lengths[b]
		if n >= noCode {
			return dst[:at], false
		}
		word, filled = word|bits<<(filled&7), filled+n
		binary.LittleEndian.PutUint64(dst[at:at+8], word)
		at, word, filled = at+int(filled>>3), word>>(filled&56), filled&7
	}
	for _, b := range slices.Backward(src[:left]) {
		word, filled = word|h.codes[b]<<filled, filled+h.lengths[b]
	}
	binary.LittleEndian.PutUint64(dst[at:], word|1<<filled)
	return dst[:at+1+int(filled&63>>3)], filled < noCode
}
