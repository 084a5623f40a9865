package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"os"
)

// expandSnappy decodes one block into a file, in bounded memory. It keeps the last
// 64 KiB of output at hand, and reads what a copy needs from further back out of the file.
func expandSnappy(file *os.File, stored *bufio.Reader, size int) error {
	const window, most = 64 << 10, 1 << 20
	if stated, err := binary.ReadUvarint(stored); err != nil || stated != uint64(size) {
		return cmp.Or(err, errSnappy)
	}
	out, written := make([]byte, 0, min(size, most+window)), 0 // out follows what is written
	for literal := 0; written+len(out) < size; {
		if len(out) >= most {
			if _, err := (spillFile{file}).Write(out[:len(out)-window]); err != nil {
				return err
			}
			written, out = written+len(out)-window, out[:copy(out, out[len(out)-window:])]
		}
		if literal > 0 {
			start := len(out)
			out = out[:start+min(literal, window)]
			if _, err := io.ReadFull(stored, out[start:]); err != nil {
				return err
			}
			literal -= len(out) - start
			continue
		}
		length, distance, err := readSnappyTag(stored)
		if err != nil || length > size-written-len(out) || distance > written+len(out) {
			return cmp.Or(err, errSnappy)
		}
		if distance == 0 {
			literal = length
			continue
		}
		if far := min(length, distance-len(out)); far > 0 { // from before the window
			start := len(out)
			out = out[:start+far]
			if _, err := file.ReadAt(out[start:], int64(written+start-distance)); err != nil {
				return spillError{err}
			}
			length -= far
		}
		for length > 0 {
			n := min(length, distance)
			out, length = append(out, out[len(out)-distance:][:n]...), length-n
		}
	}
	if _, err := stored.Peek(1); err == nil { // the block goes on past its stated size
		return errSnappy
	}
	_, err := spillFile{file}.Write(out)
	return err
}

// readSnappyTag reads a tag and the number after it. The distance of a literal is zero.
func readSnappyTag(r *bufio.Reader) (length, distance int, err error) {
	const longestShortLiteral = 60 // a longer one has its length in 1 to 4 more bytes
	tag, err := r.ReadByte()
	kind, high := tag&3, int(tag>>2)
	numberBytes := [4]int{max(0, high+1-longestShortLiteral), 1, 2, 4}[kind]
	number := 0
	for i := 0; i < numberBytes && err == nil; i++ {
		var b byte
		b, err = r.ReadByte()
		number |= int(b) << (8 * i)
	}
	switch {
	case kind == 0 && numberBytes == 0:
		return high + 1, 0, err
	case kind == 0:
		return number + 1, 0, err
	case kind == 1:
		length, distance = 4+high&7, high>>3<<8|number
	default:
		length, distance = high+1, number
	}
	if distance == 0 {
		err = cmp.Or(err, errSnappy)
	}
	return length, distance, err
}
