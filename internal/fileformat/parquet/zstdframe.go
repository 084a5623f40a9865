package parquet

import (
	"encoding/binary"
	"slices"
)

// On hashes, measurements and vectors, zstd spends most of its time in a search for
// repeats that gains little. A frame may do without them: its blocks are then
// Huffman-coded literals, or plain bytes.

// trialPages is how often the ways to compress are compared anew.
const trialPages = 32

// sampleBytes is the part of a page that a trial looks at first.
const sampleBytes = 32 << 10

// compressor compresses the pages of one leaf.
type compressor struct {
	Codec
	pages int
	// literal says that pages are written without the search for repeats: Huffman-coded by
	// code or, if that is nil, uncompressed.
	literal bool
	code    *huffman
}

// compress may use the memory of dst, which is empty.
func (c *compressor) compress(dst, page []byte, entries int) []byte {
	const fewestBytes, mostBytes = 16 << 10, 16 * pageBytes // others say little of the rest
	if !c.maySkipSearch || len(page) < fewestBytes || len(page) > mostBytes {
		return c.encode(dst, page)
	}
	trial := c.pages%trialPages == 0
	c.pages++
	if trial {
		// A sample can show that the search gains next to nothing, if it has many values.
		c.literal = false
		if len(page) > sampleBytes && len(page)/max(entries, 1) <= sampleBytes/128 {
			dst = c.try(dst, page[:sampleBytes], 32)[:0]
		}
		if !c.literal {
			return c.try(dst, page, 8)
		}
	}
	if !c.literal {
		return c.encode(dst, page)
	}
	frame, ok := appendLiteralFrame(dst, page, c.code)
	if !ok {
		c.code, _ = newHuffman(page)
		frame, _ = appendLiteralFrame(frame[:0], page, c.code)
	}
	return frame
}

// try compresses data with the search. It chooses to do without from now on if that
// adds no more than one byte in so many.
func (c *compressor) try(dst, data []byte, oneIn int) []byte {
	dst = c.encode(dst, data)
	tolerated := len(dst) + len(dst)/oneIn
	c.code, c.literal = nil, len(data) <= tolerated
	if !c.literal {
		var size int
		c.code, size = newHuffman(data)
		c.literal = c.code != nil && size <= tolerated
	}
	return dst
}

// appendLiteralFrame follows RFC 8878, section 3.1.1. The code may be nil. It
// reports false if the code lacks a byte of the page.
func appendLiteralFrame(dst, page []byte, code *huffman) (_ []byte, ok bool) {
	const (
		frameMagic, sizeIn4Bytes    = 0xFD2FB528, 0xA0
		blockBytes, fewestCoded     = 128 << 10, 1 << 10
		rawBlock, codedBlock        = 0, 2
		huffmanIn4Streams           = 2 | 3<<2 // with sizes of 18 bits
		blockHeader, literalsHeader = 3, 5
	)
	dst = binary.LittleEndian.AppendUint32(append(binary.LittleEndian.AppendUint32(dst, frameMagic), sizeIn4Bytes), uint32(len(page)))
	left := len(page)
	for block := range slices.Chunk(page, blockBytes) {
		start, last := len(dst), uint64(0)
		left -= len(block)
		if left == 0 {
			last = 1
		}
		if code != nil && len(block) >= fewestCoded {
			dst, ok = code.appendStreams(binary.LittleEndian.AppendUint64(dst, 0), block)
			if !ok {
				return dst, false
			}
			dst = append(dst, 0) // no sequences
			if size := uint64(len(dst) - start - blockHeader); size < uint64(len(block)) {
				literals := huffmanIn4Streams | uint64(len(block))<<4 | (size-literalsHeader-1)<<22
				binary.LittleEndian.PutUint64(dst[start:], last|codedBlock<<1|size<<3|literals<<(8*blockHeader))
				continue
			}
		}
		dst = binary.LittleEndian.AppendUint32(dst[:start], uint32(last)|rawBlock<<1|uint32(len(block))<<3)
		dst = append(dst[:start+blockHeader], block...)
	}
	return dst, true
}
