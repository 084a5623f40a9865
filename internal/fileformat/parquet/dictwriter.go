package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// The limits of a chunk's dictionary. Beyond them compression does as well.
const (
	dictionaryEntries = 4 << 10
	dictionaryBytes   = 128 << 10
)

// dictionaryWriter collects the distinct values of a chunk, until a page has too
// many. From then on the chunk's pages are plain.
type dictionaryWriter struct {
	encode bool
	values []byte   // in the plain encoding
	ends   []uint32 // of each value, after a leading 0
	// slots is a hash table of places in ends; 0 is free. It grows with the values,
	// since a wide table has thousands of dictionaries.
	slots []uint16
	// firstSlots is a power of two. A sparse table is quicker, so there is no reason to
	// start small where memory is ample.
	firstSlots int
}

func (d *dictionaryWriter) count() int { return max(len(d.ends)-1, 0) }

func (d *dictionaryWriter) bytes() int { return len(d.values) + 4*len(d.ends) + 2*len(d.slots) }

func (d *dictionaryWriter) reset() {
	d.encode, d.values, d.ends = false, d.values[:0], d.ends[:0]
	d.slots = nil
}

// grow makes the hash table larger. At most a quarter of it is ever in use.
func (d *dictionaryWriter) grow() {
	d.slots = make([]uint16, max(2*len(d.slots), d.firstSlots))
	mask := uint64(len(d.slots) - 1)
	for place := 1; place < len(d.ends); place++ {
		at := hashValue(d.values[d.ends[place-1]:d.ends[place]]) & mask
		for d.slots[at] != 0 {
			at = (at + 1) & mask
		}
		d.slots[at] = uint16(place)
	}
}

// take encodes a page of plain values of a width, or of byte arrays for 0, and
// appends their indices. It reports false if the page should stay plain.
func (d *dictionaryWriter) take(indices []uint16, plain []byte, width int) ([]uint16, bool) {
	const fewestBytes = 256
	if d.encode || len(plain) == 0 || len(plain) < fewestBytes && len(d.ends) == 0 {
		return indices, false
	}
	if len(d.ends) == 0 {
		d.ends = append(d.ends, 0)
	}
	if d.slots == nil {
		d.grow()
	}
	before := d.count()
	for len(plain) > 0 {
		indices, plain = d.takeKnown(indices, plain, width)
		if len(plain) == 0 {
			break
		}
		size := sizeOfFirst(plain, width)
		place := d.placeOf(plain[:size])
		if place == 0 {
			d.encode = true
			break
		}
		indices = append(indices, place-1)
		plain = plain[size:]
	}
	d.encode = d.encode || 2*(d.count()-before) > len(indices)
	if d.encode { // keep only what the earlier pages need
		d.values = append([]byte(nil), d.values[:d.ends[before]]...)
		d.ends = slices.Clone(d.ends[:before+1])
		d.slots = nil
	}
	return indices, !d.encode
}

func sizeOfFirst(plain []byte, width int) int {
	if width > 0 {
		return width
	}
	return 4 + int(binary.LittleEndian.Uint32(plain))
}

// placeOf returns the place of a value, which it adds if need be, or 0 if there is no room.
func (d *dictionaryWriter) placeOf(value []byte) uint16 {
	mask := uint64(len(d.slots) - 1)
	at := hashValue(value) & mask
	for ; d.slots[at] != 0; at = (at + 1) & mask {
		if place := d.slots[at]; bytes.Equal(d.values[d.ends[place-1]:d.ends[place]], value) {
			return place
		}
	}
	if d.count() == dictionaryEntries || len(d.values)+len(value) > dictionaryBytes {
		return 0
	}
	place := uint16(len(d.ends))
	d.slots[at] = place
	d.values = append(d.values, value...)
	d.ends = append(d.ends, uint32(len(d.values)))
	if 4*d.count() > len(d.slots) {
		d.grow()
	}
	return place
}

// Values of 8 to 16 bytes, which are most numbers and labels, are compared and hashed as
// their first and their last word.
func isTwoWords(size int) bool { return uint(size-8) <= 8 }

func twoWords(value []byte) (first, last uint64) {
	return binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint64(value[len(value)-8:])
}

func hashWords(first, last uint64) uint64 {
	return (first*0x9E3779B97F4A7C15 + last) * 0xD6E8FEB86659FD93 >> 48
}

func hashValue(value []byte) uint64 {
	if isTwoWords(len(value)) {
		return hashWords(twoWords(value))
	}
	return xxh3.Hash(value)
}

// takeKnown is the loop of take without a call. It stops at a value that is not two words,
// or not in the first slot that it tries.
func (d *dictionaryWriter) takeKnown(indices []uint16, plain []byte, width int) ([]uint16, []byte) {
	slots, ends, values := d.slots, d.ends, d.values
	mask, at := uint64(len(slots)-1), 0
	for at < len(plain) && len(indices) < cap(indices) {
		size := sizeOfFirst(plain[at:], width)
		if !isTwoWords(size) {
			break
		}
		first, last := twoWords(plain[at : at+size])
		place := int(slots[hashWords(first, last)&mask])
		if place == 0 || int(ends[place]-ends[place-1]) != size {
			break
		}
		knownFirst, knownLast := twoWords(values[ends[place-1]:][:size])
		if first != knownFirst || last != knownLast {
			break
		}
		indices = indices[:len(indices)+1]
		indices[len(indices)-1] = uint16(place - 1)
		at += size
	}
	return indices, plain[at:]
}

// appendIndices encodes what take has returned, in bit-packed runs.
func (d *dictionaryWriter) appendIndices(dst []byte, indices []uint16) []byte {
	const runValues = 63 * 8 // what other writers keep to, so that a header is one byte
	width := max(bits.Len(uint(d.count()-1)), 1)
	dst = append(dst, byte(width))
	for len(indices)%8 != 0 {
		indices = append(indices, 0)
	}
	for rest := indices; len(rest) > 0; {
		n := min(len(rest), runValues)
		dst = append(dst, byte(n/8<<1|1))
		var word uint64
		filled := 0
		for _, index := range rest[:n] {
			word |= uint64(index) << filled
			filled += width
			if filled >= 32 {
				dst, word, filled = binary.LittleEndian.AppendUint32(dst, uint32(word)), word>>32, filled-32
			}
		}
		dst, rest = binary.LittleEndian.AppendUint32(dst, uint32(word))[:len(dst)+filled/8], rest[n:]
	}
	return dst
}
