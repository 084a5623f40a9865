package parquet

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

var errDelta = errors.New("malformed delta encoding")

// deltas decodes integers stored as a first value and blocks of differences. A
// block has a least difference, and miniblocks of bit-packed excesses over it.
type deltas struct {
	data            []byte
	miniblocks      int // in a block
	miniblockValues int
	left            int // values still to come
	started         bool
	value, least    int64

	widths      []byte // of the block's remaining miniblocks
	packed      []byte
	width, bit  int
	inMiniblock int
}

func (d *deltas) open(data []byte) error {
	r := thriftReader{data: data}
	block, miniblocks, count, first := r.uvarint(), r.uvarint(), r.uvarint(), r.varint()
	if r.err != nil || miniblocks == 0 || block == 0 || block > 1<<24 || miniblocks > block || block%(8*miniblocks) != 0 || count > math.MaxInt32 {
		return errDelta
	}
	*d = deltas{data: r.data, miniblocks: int(miniblocks), miniblockValues: int(block / miniblocks), left: int(count), value: first}
	return nil
}

func (d *deltas) nextMiniblock() error {
	if len(d.widths) == 0 {
		least, n := binary.Varint(d.data)
		if n <= 0 || n+d.miniblocks > len(d.data) {
			return errShort
		}
		d.least, d.widths, d.data = least, d.data[n:n+d.miniblocks], d.data[n+d.miniblocks:]
	}
	d.width, d.widths = int(d.widths[0]), d.widths[1:]
	d.inMiniblock = min(d.miniblockValues, d.left)
	if d.width > 64 || d.inMiniblock*d.width > 8*len(d.data) {
		return errDelta
	}
	d.packed, d.bit = d.data, 0
	d.data = d.data[min(d.miniblockValues*d.width/8, len(d.data)):]
	return nil
}

// after returns what follows the values of a decoder that has just been opened.
func (d deltas) after() ([]byte, error) {
	for d.left--; d.left > 0; d.left -= d.inMiniblock {
		if err := d.nextMiniblock(); err != nil {
			return nil, err
		}
	}
	return d.data, nil
}

func readDeltas[T int32 | int64](d *deltas, dst []T) error {
	if len(dst) > d.left {
		return errShort
	}
	if !d.started && len(dst) > 0 {
		dst[0], d.started = T(d.value), true
		dst, d.left = dst[1:], d.left-1
	}
	for len(dst) > 0 {
		if d.inMiniblock == 0 {
			if err := d.nextMiniblock(); err != nil {
				return err
			}
		}
		n, mask := min(len(dst), d.inMiniblock), uint64(1)<<d.width-1
		value, bit := d.value, d.bit
		for i := range dst[:n] {
			excess := load(d.packed, bit>>3) >> (bit & 7)
			if d.width > 56 {
				excess |= load(d.packed, bit>>3+8) << (64 - bit&7)
			}
			value += d.least + int64(excess&mask)
			dst[i], bit = T(value), bit+d.width
		}
		d.value, d.bit = value, bit
		dst, d.left, d.inMiniblock = dst[n:], d.left-n, d.inMiniblock-n
	}
	return nil
}

type deltaIntegers struct {
	fixedWidth
	deltas deltas
}

func (d *deltaIntegers) read(out *output, n int) error {
	if d.fixedWidth == 4 {
		return readDeltas(&d.deltas, arrow.GetData[int32](out.extend(4*n)))
	}
	return readDeltas(&d.deltas, arrow.GetData[int64](out.extend(8*n)))
}

// deltaBytes decodes byte arrays stored as all lengths and then all bytes. With
// prefixes, each value also starts with some bytes of the one before.
type deltaBytes struct {
	prefixes *deltas
	lengths  deltas
	data     []byte
	width    int // 0 unless the values have a fixed size
	previous []byte
	scratch  []int32
}

func newDeltaBytes(data []byte, prefixed bool, width int) (_ *deltaBytes, err error) {
	d := &deltaBytes{width: width}
	if prefixed {
		d.prefixes = new(deltas)
		if err = d.prefixes.open(data); err == nil {
			data, err = d.prefixes.after()
		}
	}
	if err == nil {
		err = d.lengths.open(data)
	}
	if err == nil {
		d.data, err = d.lengths.after()
	}
	return d, err
}

// sizes decodes how many bytes the next n values share and how many are their own.
func (d *deltaBytes) sizes(prefixes, lengths *deltas, n int) (shared, own []int32, err error) {
	if len(d.scratch) < 2*n {
		d.scratch = make([]int32, 2*n)
	}
	shared, own = d.scratch[:n], d.scratch[n:2*n]
	clear(shared)
	if prefixes != nil {
		err = readDeltas(prefixes, shared)
	}
	return shared, own, errors.Join(err, readDeltas(lengths, own))
}

func (d *deltaBytes) fit(n, room int) int {
	lengths, prefixes := d.lengths, d.prefixes
	if prefixes != nil {
		prefixes = new(*prefixes)
	}
	shared, own, _ := d.sizes(prefixes, &lengths, min(n, lengths.left)) // read reports any error
	for i := range own {
		room -= int(shared[i]) + int(own[i])
		if room < 0 {
			return i
		}
	}
	return n
}

func (d *deltaBytes) read(out *output, n int) error {
	shared, own, err := d.sizes(d.prefixes, &d.lengths, n)
	if err != nil {
		return errDelta
	}
	total, used, previous := 0, 0, len(d.previous)
	for i := range n {
		size := int(shared[i]) + int(own[i])
		if shared[i] < 0 || own[i] < 0 || int(shared[i]) > previous || (d.width > 0 && size != d.width) {
			return errDelta
		}
		total, used, previous = total+size, used+int(own[i]), size
	}
	if used > len(d.data) {
		return errShort
	}
	at := len(out.data)
	if at+total > math.MaxInt32 {
		return errTooLarge
	}
	out.extend(total)
	last := d.previous
	for i := range n {
		value := out.data[at : at+int(shared[i])+int(own[i])]
		copy(value, last[:shared[i]])
		d.data = d.data[copy(value[shared[i]:], d.data):]
		last, at = value, at+len(value)
		if d.width == 0 {
			out.offsets = append(out.offsets, int32(at))
		}
	}
	if d.prefixes != nil {
		d.previous = append(d.previous[:0], last...)
	}
	return nil
}
