package decode

import "github.com/lakegraft/graft/lance/internal/fastlanes"

// flat is fixed-width values or bits, one after another.
type flat struct{}

func (flat) buffers() int { return 1 }

func (flat) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	data := buffers[0]
	if len(data) < n*dst.width || dst.kind == kindBit && 8*len(data) < n {
		return errShort
	}
	if dst.kind == kindBit {
		dst.appendBits(data, sel...)
	} else {
		dst.appendFixed(data, sel)
	}
	return nil
}

// wholeBlock serves codecs that can only decode all their values: straight into the
// vector if all are wanted, and otherwise into scratch space.
type wholeBlock struct{ scratch []byte }

// start returns where to put n values.
func (e *wholeBlock) start(dst *vector, n int, sel []span) []byte {
	if isAll(sel, n) {
		dst.n += n
		return extend(&dst.data, n*dst.width)
	}
	return resize(&e.scratch, n*dst.width)
}

func (e *wholeBlock) finish(dst *vector, n int, sel []span) {
	if !isAll(sel, n) {
		dst.appendFixed(e.scratch, sel)
	}
}

// bitPacked is blocks of 1024 values in FastLanes order. Inline, each block
// follows a value that gives its bit width. Otherwise all have one width, and a
// short last block may be left unpacked, which only its size reveals.
type bitPacked struct {
	wholeBlock
	inline bool
	width  int
	last   []byte
}

func (*bitPacked) buffers() int { return 1 }

func (c *bitPacked) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	data, size := buffers[0], dst.width
	blockSize := fastlanes.BlockLen * size
	if blocks := n / fastlanes.BlockLen; c.inline && len(data) < blocks*size || len(data) < blocks*fastlanes.PackedSize(c.width) {
		return errShort
	}
	for out := c.start(dst, n, sel); len(out) > 0; out = out[min(blockSize, len(out)):] {
		width := c.width
		if c.inline {
			if len(data) < size || uintAt(data, size) > uint64(8*size) {
				return malformed("a bit width is impossible")
			}
			width, data = int(uintAt(data, size)), data[size:]
		} else if len(out) < blockSize && len(data) == len(out) {
			copy(out, data)
			break
		}
		if len(data) < fastlanes.PackedSize(width) {
			return errShort
		}
		if len(out) >= blockSize {
			fastlanes.UnpackBytes(out, data, 8*size, width)
		} else {
			fastlanes.UnpackBytes(resize(&c.last, blockSize), data, 8*size, width)
			copy(out, c.last)
		}
		data = data[fastlanes.PackedSize(width):]
	}
	c.finish(dst, n, sel)
	return nil
}

// runs is values and how often each repeats. A chunk has a buffer for either.
// A block has the u64 size of the values, the values and the lengths.
type runs struct {
	wholeBlock
	form       framing
	lengthSize int
}

func (c *runs) buffers() int {
	if c.form == inBlock {
		return 1
	}
	return 2
}

func (c *runs) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	values, lengths := buffers[0], buffers[len(buffers)-1]
	if c.form == inBlock {
		if len(values) < 8 || le.Uint64(values) > uint64(len(values)-8) {
			return errShort
		}
		end := 8 + le.Uint64(values)
		values, lengths = values[8:end], values[end:]
	}
	count := len(values) / dst.width
	if len(lengths) != count*c.lengthSize {
		return errShort
	}
	sum := uint64(0)
	for i := range count {
		sum += min(uintAt(lengths[i*c.lengthSize:], c.lengthSize), maxBytes)
	}
	if sum < uint64(n) {
		return errCount
	}
	switch out := c.start(dst, n, sel); dst.width {
	case 1:
		repeat(out, values, lengths, c.lengthSize)
	case 2:
		repeat(view[uint16](out), view[uint16](values), lengths, c.lengthSize)
	case 4:
		repeat(view[uint32](out), view[uint32](values), lengths, c.lengthSize)
	default:
		repeat(view[uint64](out), view[uint64](values), lengths, c.lengthSize)
	}
	c.finish(dst, n, sel)
	return nil
}

func repeat[T word](out, values []T, lengths []byte, lengthSize int) {
	for i, value := range values {
		length := min(uintAt(lengths[i*lengthSize:], lengthSize), uint64(len(out)))
		fill(out[:length], value)
		out = out[length:]
	}
}

// byteStreams is the first byte of every value, then the second, and so on.
type byteStreams struct{}

func (byteStreams) buffers() int { return 1 }

func (byteStreams) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	data, width := buffers[0], dst.width
	if len(data) != n*width {
		return errShort
	}
	for _, s := range sel {
		out := extend(&dst.data, s.len()*width)
		for stream := range width {
			for i, b := range data[stream*n+s.lo : stream*n+s.hi] {
				out[i*width+stream] = b
			}
		}
		dst.n += s.len()
	}
	return nil
}
