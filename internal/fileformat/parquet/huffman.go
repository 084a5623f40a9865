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
	// entries has each byte's code in its highest bits, and the code's length in the lowest.
	entries [256]uint64
}

const (
	longestCode = 11
	noCode      = 64 // as a length, more than five codes have together
	lengthMask  = 1<<16 - 1
)

var huffmanPool = sync.Pool{New: func() any { return new(huff0.Scratch) }}

// newHuffman returns a code for the bytes of a page and the size that it gives them,
// or nil if there is none, as for a page of one value.
func newHuffman(page []byte) (*huffman, int) {
	counts := countBytes(page)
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
		h.entries[b] = noCode
		if count > 0 {
			one[b] = 8 // so that its size in bytes is its length in bits
			h.entries[b], one[b] = uint64(scratch.EstimateSize(&one)), 0
			bits += int(count) * int(h.entries[b])
		}
	}
	// Codes count up from the longest, and among equally long ones by the byte.
	for length, code := uint64(longestCode), uint64(0); length > 0; length, code = length-1, code>>1 {
		for b := range h.entries {
			if h.entries[b] == length {
				h.entries[b] |= code << (64 - length)
				code++
			}
		}
	}
	return h, bits / 8
}

// countBytes keeps four counts apart, so that equal neighbours do not wait for each other.
func countBytes(page []byte) (counts [256]uint32) {
	var apart [4][256]uint32
	for ; len(page) >= 4; page = page[4:] {
		apart[0][page[0]]++
		apart[1][page[1]]++
		apart[2][page[2]]++
		apart[3][page[3]]++
	}
	for _, b := range page {
		apart[0][b]++
	}
	for b := range counts {
		counts[b] = apart[0][b] + apart[1][b] + apart[2][b] + apart[3][b]
	}
	return counts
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
	dst = slices.Grow(dst, 2*len(src)+16)
	out := dst[len(dst):cap(dst)]
	left, written, word, filled := codeFives(out, src, &h.entries)
	for _, b := range slices.Backward(src[:left]) {
		length := h.entries[b] & lengthMask
		if length == noCode {
			return dst, false
		}
		word |= h.entries[b] >> (64 - length) << filled
		filled += length
	}
	binary.LittleEndian.PutUint64(out[written:], word|1<<filled)
	return dst[:len(dst)+written+1+int(filled>>3)], true
}

// codeFivesGo codes five bytes at a time from the end of src, until fewer are left or one
// of them has no code. It returns the bytes left, the whole bytes written, and the bits
// that fill no byte yet. dst needs two bytes for each of src, and eight more.
func codeFivesGo(dst, src []byte, entries *[256]uint64) (left, written int, word, filled uint64) {
	for left = len(src); left >= 5; left -= 5 {
		// Each code pushes those before it down from the top. The lengths dirty only the
		// lowest bits, which five codes never reach.
		five := (*[5]byte)(src[left-5 : left])
		a, b, c, d, e := entries[five[4]], entries[five[3]], entries[five[2]], entries[five[1]], entries[five[0]]
		bits := (((a>>(b&63)|b)>>(c&63)|c)>>(d&63)|d)>>(e&63) | e
		n := (a + b + c + d + e) & lengthMask
		if n >= noCode {
			break
		}
		word |= bits >> (-n & 63) << (filled & 7)
		filled += n
		binary.LittleEndian.PutUint64(dst[written:written+8], word)
		written += int(filled >> 3)
		word >>= filled & 56
		filled &= 7
	}
	return left, written, word, filled
}
