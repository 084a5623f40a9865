package parquet

import (
	"encoding/binary"
	"errors"
)

// A Snappy block is a length, then literals and copies of earlier output, each
// after a tag byte whose two low bits tell the kind. Hashes and ids compress to
// elements of a few bytes in no pattern, on which a decoder that branches by kind
// spends most of its time in wrong guesses.

var errSnappy = errors.New("its Snappy block is malformed")

// snappyExtra is the size of the number that follows a tag.
func snappyExtra(tag byte) int { return [4]int{max(0, int(tag>>2)-59), 1, 2, 4}[tag&3] }

// snappyMeaning returns a distance of zero for a literal, and a negative one for
// a copy from nowhere.
func snappyMeaning(tag byte, number uint32) (length, distance int) {
	switch high := int(tag >> 2); {
	case tag&3 == 0 && high < 60:
		return high + 1, 0
	case tag&3 == 0:
		return int(number) + 1, 0
	case tag&3 == 1:
		length, distance = 4+high&7, high>>3<<8|int(number)
	default:
		length, distance = high+1, int(number)
	}
	if distance == 0 {
		return length, -1
	}
	return length, distance
}

// decodeSnappy fills dst exactly, or fails. It leaves to common what that can do
// from dst[d] and src[s] on.
func decodeSnappy(dst, src []byte, common func(dst, src []byte, d, s int) (int, int)) error {
	size, s := binary.Uvarint(src)
	d, ok := 0, s > 0 && size == uint64(len(dst))
	for ok && s < len(src) {
		d, s = common(dst, src, d, s)
		if s < len(src) {
			d, s, ok = snappyElement(dst, src, d, s)
		}
	}
	if !ok || d != len(dst) {
		return errSnappy
	}
	return nil
}

func snappyElement(dst, src []byte, d, s int) (_, _ int, ok bool) {
	extra := snappyExtra(src[s])
	length, distance := snappyMeaning(src[s], uint32(load(src, s+1)&(1<<(8*extra)-1)))
	s += 1 + extra
	if length > len(dst)-d || distance < 0 || distance > d || s > len(src) || distance == 0 && length > len(src)-s {
		return 0, 0, false
	}
	if distance == 0 {
		return d + length, s + copy(dst[d:], src[s:s+length]), true
	}
	for from, end := d-distance, d+length; d < end; {
		d += copy(dst[d:end], dst[from:d])
	}
	return d, s, true
}
