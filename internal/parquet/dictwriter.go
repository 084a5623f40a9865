package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"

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
	full    bool
	values  []byte   // in the plain encoding
	ends    []uint32 // of each value, after a leading 0
	slots   []uint16 // a hash table of places in ends; 0 is free
	indices []uint16 // of the page last taken
}

func (d *dictionaryWriter) count() int { return max(len(d.ends)-1, 0) }

func (d *dictionaryWriter) reset() {
	d.full, d.values, d.ends = false, d.values[:0], d.ends[:0]
	clear(d.slots)
}

// take encodes a page of plain values of a width, or of byte arrays for 0. It
// reports false if the page should stay plain.
func (d *dictionaryWriter) take(plain []byte, width int) bool {
	const slots, fewestBytes = 4 * dictionaryEntries, 256
	if d.full || len(plain) == 0 || len(plain) < fewestBytes && len(d.ends) == 0 {
		return false
	}
	if d.slots == nil {
		d.slots = make([]uint16, slots)
	}
	if len(d.ends) == 0 {
		d.ends = append(d.ends, 0)
	}
	before, table := d.count(), (*[slots]uint16)(d.slots)
	for d.indices = d.indices[:0]; len(plain) > 0 && !d.full; {
		size := width
		if width == 0 {
			size = 4 + int(binary.LittleEndian.Uint32(plain))
		}
		value := plain[:size]
		at := xxh3.Hash(value) % slots
		for table[at] != 0 && !bytes.Equal(d.values[d.ends[table[at]-1]:d.ends[table[at]]], value) {
			at = (at + 1) % slots
		}
		if table[at] == 0 {
			if d.full = d.count() == dictionaryEntries || len(d.values)+size > dictionaryBytes; d.full {
				break
			}
			d.values, table[at] = append(d.values, value...), uint16(len(d.ends))
			d.ends = append(d.ends, uint32(len(d.values)))
		}
		d.indices, plain = append(d.indices, table[at]-1), plain[size:]
	}
	if d.full = d.full || 2*(d.count()-before) > len(d.indices); d.full {
		d.values, d.ends = d.values[:d.ends[before]], d.ends[:before+1]
	}
	return !d.full
}

// appendIndices encodes the page last taken, in bit-packed runs.
func (d *dictionaryWriter) appendIndices(dst []byte) []byte {
	const runValues = 63 * 8 // what other writers keep to, so that a header is one byte
	width := max(bits.Len(uint(d.count()-1)), 1)
	dst = append(dst, byte(width))
	for len(d.indices)%8 != 0 {
		d.indices = append(d.indices, 0)
	}
	for rest := d.indices; len(rest) > 0; {
		n := min(len(rest), runValues)
		dst = append(dst, byte(n/8<<1|1))
		var word uint64
		filled := 0
		for _, index := range rest[:n] {
			word |= uint64(index) << filled
			if filled += width; filled >= 32 {
				dst, word, filled = binary.LittleEndian.AppendUint32(dst, uint32(word)), word>>32, filled-32
			}
		}
		dst, rest = binary.LittleEndian.AppendUint32(dst, uint32(word))[:len(dst)+filled/8], rest[n:]
	}
	return dst
}
