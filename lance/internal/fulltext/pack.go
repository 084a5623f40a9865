package fulltext

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// PACK stores 128 numbers as a byte with their width w in bits, and 16·w bytes. Number i goes to
// lane i mod 4. A lane is a stream of w-bit numbers, lowest bit first, cut into 32-bit words, and
// word k of lane l is word 4k+l of the output.

const lanes = 4

var le = binary.LittleEndian

// appendPacked appends PACK of 128 numbers.
func appendPacked(dst []byte, values *[blockLen]uint32) []byte {
	var all uint32
	for _, v := range values {
		all |= v
	}
	width := uint(bits.Len32(all))
	dst = append(slices.Grow(dst, 1+16*int(width)), byte(width))
	// Each lane's bits that are not yet written.
	var a, b, c, d uint64
	var held uint
	for i := 0; i < blockLen; i += lanes {
		a |= uint64(values[i]) << (held & 31)
		b |= uint64(values[i+1]) << (held & 31)
		c |= uint64(values[i+2]) << (held & 31)
		d |= uint64(values[i+3]) << (held & 31)
		held += width
		if held >= 32 {
			dst = le.AppendUint64(dst, b<<32|uint64(uint32(a)))
			dst = le.AppendUint64(dst, d<<32|uint64(uint32(c)))
			a, b, c, d = a>>32, b>>32, c>>32, d>>32
			held -= 32
		}
	}
	return dst
}

// input is stored bytes being read. A read that does not fit marks it as broken, and then
// gives any numbers.
type input struct {
	data   []byte
	broken bool
}

// finished says whether the reads fitted, and took all bytes.
func (in *input) finished() bool { return !in.broken && len(in.data) == 0 }

func (in *input) uint32() uint32 {
	if len(in.data) < 4 {
		in.broken = true
		return 0
	}
	v := le.Uint32(in.data)
	in.data = in.data[4:]
	return v
}

func (in *input) varints(values []uint32) {
	data := in.data
	for i := range values {
		if len(data) > 0 && data[0] < 0x80 {
			values[i] = uint32(data[0])
			data = data[1:]
			continue
		}
		v, n := binary.Uvarint(data)
		if n <= 0 || v>>32 != 0 {
			in.broken = true
			return
		}
		values[i] = uint32(v)
		data = data[n:]
	}
	in.data = data
}

func appendVarints(dst []byte, values []uint32) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, uint64(v))
	}
	return dst
}

// packed is the reverse of appendPacked.
func (in *input) packed(values *[blockLen]uint32) {
	if len(in.data) == 0 || in.data[0] > 32 || len(in.data) < 1+16*int(in.data[0]) {
		in.broken = true
		return
	}
	width, data := uint(in.data[0]), in.data[1:]
	mask := uint32(1<<width - 1)
	// Each lane's bits that are read and not yet used.
	var a, b, c, d uint64
	var held uint
	for i := 0; i < blockLen; i += lanes {
		if held < width {
			words := data[:16]
			a |= uint64(le.Uint32(words)) << (held & 31)
			b |= uint64(le.Uint32(words[4:])) << (held & 31)
			c |= uint64(le.Uint32(words[8:])) << (held & 31)
			d |= uint64(le.Uint32(words[12:])) << (held & 31)
			data = data[16:]
			held += 32
		}
		values[i], values[i+1], values[i+2], values[i+3] = uint32(a)&mask, uint32(b)&mask, uint32(c)&mask, uint32(d)&mask
		a, b, c, d = a>>(width&63), b>>(width&63), c>>(width&63), d>>(width&63)
		held -= width
	}
	in.data = data
}
