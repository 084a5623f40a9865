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
	// entries has each byte's code in its highest bits, and hasCode plus the code's length
	// in the lowest. It is zero for a byte without a code.
	entries [256]uint64
	// few lists the bytes that have codes, if those are few and short, as for hex digits.
	// They are then looked up in pairs.
	few []byte
}

const (
	longestCode = 11
	hasCode     = 1 << 8
	lengthMask  = hasCode - 1
	// A step joins so many entries in one word, if they have at most so many bits.
	stepCodes = 5
	stepBits  = stepCodes * longestCode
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
		if count > 0 {
			one[b] = 8 // so that its size in bytes is its length in bits
			h.entries[b], one[b] = uint64(scratch.EstimateSize(&one)), 0
			bits += int(count) * int(h.entries[b])
			h.few = append(h.few, byte(b))
		}
	}
	// With 4.5 bits a byte, few steps of pairs are too long.
	if len(h.few) > 40 || 2*bits > 9*len(page) {
		h.few = nil
	}
	// Codes count up from the longest, and among equally long ones by the byte.
	for length, code := uint64(longestCode), uint64(0); length > 0; length, code = length-1, code>>1 {
		for b := range h.entries {
			if h.entries[b] == length {
				h.entries[b] |= code<<(64-length) | hasCode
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
	var pairs *pairEntries
	if h.few != nil {
		pairs = pairEntriesPool.Get().(*pairEntries)
		defer pairEntriesPool.Put(pairs)
		h.setPairs(pairs, true)
		defer h.setPairs(pairs, false)
	}
	dst = append(append(dst, h.description...), make([]byte, 6)...)
	sizes, quarter := len(dst)-6, (len(block)+3)/4
	for i := range 4 {
		start := len(dst)
		dst, ok = h.appendStream(dst, block[i*quarter:min((i+1)*quarter, len(block))], pairs)
		if !ok {
			return dst, false
		}
		if i < 3 {
			binary.LittleEndian.PutUint16(dst[sizes+2*i:], uint16(len(dst)-start))
		}
	}
	return dst, true
}

// bitWriter is a stream in the making.
type bitWriter struct {
	written int
	// word has the bits that fill no byte yet.
	word, filled uint64
}

// appendStream codes bytes from the last to the first, and ends with a set bit. pairs may be nil.
func (h *huffman) appendStream(dst, src []byte, pairs *pairEntries) ([]byte, bool) {
	dst = slices.Grow(dst, 2*len(src)+16)
	out := dst[len(dst):cap(dst)]
	var w bitWriter
	for len(src) > 0 {
		if pairs != nil {
			src = src[:codePairs(out, src, pairs, &w)]
		} else {
			src = src[:codeSingles(out, src, &h.entries, &w)]
		}
		// These are the last bytes, or the step that was refused.
		rest := max(len(src)-2*stepCodes, 0)
		for _, b := range slices.Backward(src[rest:]) {
			if h.entries[b] == 0 {
				return dst, false
			}
			w = w.put(out, h.entries[b], h.entries[b]&lengthMask)
		}
		src = src[:rest]
	}
	w = w.put(out, 1<<63, 1)
	return dst[:len(dst)+w.written+int(min(w.filled, 1))], true
}

// put adds the n highest bits of a word.
func (w bitWriter) put(dst []byte, bits, n uint64) bitWriter {
	w.word |= bits >> (-n & 63) << (w.filled & 7)
	w.filled += n
	binary.LittleEndian.PutUint64(dst[w.written:], w.word)
	w.written += int(w.filled >> 3)
	w.word >>= w.filled & 56
	w.filled &= 7
	return w
}

// join makes a step of five entries. Each code pushes those before it down from the top. The
// rest of an entry dirties only the lowest bits, which a step never reaches. n is over
// stepBits if an entry is missing.
func join(a, b, c, d, e uint64) (bits, n uint64) {
	bits = (((a>>(b&63)|b)>>(c&63)|c)>>(d&63)|d)>>(e&63) | e
	return bits, uint64(uint16(a+b+c+d+e) - stepCodes*hasCode)
}

// codeSinglesGo codes src from its end, a step at a time, and returns the bytes left. It
// stops before a step that is incomplete, or has a byte without a code. dst needs two bytes
// for each of the stream's, and sixteen more.
func codeSinglesGo(dst, src []byte, entries *[256]uint64, out *bitWriter) (left int) {
	w := *out
	for left = len(src); left >= stepCodes; left -= stepCodes {
		s := (*[stepCodes]byte)(src[left-stepCodes : left])
		bits, n := join(entries[s[4]], entries[s[3]], entries[s[2]], entries[s[1]], entries[s[0]])
		if n > stepBits {
			break
		}
		w = w.put(dst, bits, n)
	}
	*out = w
	return left
}

// codePairsGo is codeSinglesGo for pairs. It also stops before a step that is too long.
func codePairsGo(dst, src []byte, entries *pairEntries, out *bitWriter) (left int) {
	w, le := *out, binary.LittleEndian
	for left = len(src); left >= 2*stepCodes; left -= 2 * stepCodes {
		s := (*[2 * stepCodes]byte)(src[left-2*stepCodes : left])
		bits, n := join(entries[le.Uint16(s[8:])], entries[le.Uint16(s[6:])], entries[le.Uint16(s[4:])], entries[le.Uint16(s[2:])], entries[le.Uint16(s[:])])
		if n > stepBits {
			break
		}
		w = w.put(dst, bits, n)
	}
	*out = w
	return left
}

// pairEntries has an entry for each two bytes, as a little-endian index. Those in the pool
// are all zero.
type pairEntries [1 << 16]uint64

var pairEntriesPool = sync.Pool{New: func() any { return new(pairEntries) }}

// setPairs fills in the pairs of h.few, or clears them again.
func (h *huffman) setPairs(pairs *pairEntries, set bool) {
	for _, second := range h.few {
		for _, first := range h.few {
			var entry uint64
			if set { // the second byte is coded first
				a, b := h.entries[second], h.entries[first]
				entry = a>>(b&lengthMask)&^(1<<32-1) | b + a&lengthMask
			}
			pairs[uint16(second)<<8|uint16(first)] = entry
		}
	}
}
