package parquet

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

var errTooLarge = fault.Unsupported("one row holds more than 2 GiB")

// decoder yields the values of one data page. A boolean is one byte.
type decoder interface {
	// fit returns how many of the next n values surely take at most room bytes.
	fit(n, room int) int
	// read appends the next n values, where n is at most stepEntries.
	read(out *output, n int) error
}

// fixedWidth implements decoder.fit for values that all have the same size.
type fixedWidth int

func (w fixedWidth) fit(n, room int) int { return min(n, room/max(int(w), 1)) }

func (l *leafReader) newDecoder(encoding int, data []byte) (decoder, error) {
	physical, width := l.node.element.physical, fixedWidth(l.width)
	integer := physical == typeInt32 || physical == typeInt64
	switch {
	case encoding == encodingDict || encoding == encodingPlainDict:
		return l.dictionary.decoder(data)
	case encoding == encodingPlain && physical == typeBool:
		return &booleans{width, hybrid{packed: data, left: 8 * len(data), width: 1, limit: 2}}, nil
	case encoding == encodingRLE && physical == typeBool:
		runs, _, err := cutSized(data)
		return &booleans{width, hybrid{data: runs, width: 1, limit: 2}}, err
	case encoding == encodingPlain && physical == typeBytes:
		return &plainBytes{data}, nil
	case encoding == encodingPlain:
		return &plainFixed{width, data}, nil
	case encoding == encodingSplit && physical != typeBytes && physical != typeBool:
		return &byteStreams{fixedWidth: width, data: data}, nil
	case encoding == encodingDelta && integer:
		d := &deltaIntegers{fixedWidth: width}
		return d, d.deltas.open(data)
	case encoding == encodingDeltaLength && physical == typeBytes,
		encoding == encodingDeltaBytes && (physical == typeBytes || physical == typeFixed):
		return newDeltaBytes(data, encoding == encodingDeltaBytes, l.width)
	}
	return nil, fault.Unsupported("encoding %d of Parquet type %d is not supported", encoding, physical)
}

// cutSized splits off the bytes that follow a four-byte size.
func cutSized(data []byte) (sized, rest []byte, err error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, nil, errShort
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

type booleans struct {
	fixedWidth
	bits hybrid
}

func (d *booleans) read(out *output, n int) error { return readHybrid(&d.bits, out.extend(n)) }

type plainFixed struct {
	fixedWidth
	data []byte
}

func (d *plainFixed) read(out *output, n int) error {
	size := n * int(d.fixedWidth)
	if size > len(d.data) {
		return errShort
	}
	d.data = d.data[copy(out.extend(size), d.data):]
	return nil
}

// byteStreams holds the first bytes of all values, then the second, and so on.
type byteStreams struct {
	fixedWidth
	data []byte
	done int
}

func (d *byteStreams) read(out *output, n int) error {
	width := int(d.fixedWidth)
	count := len(d.data) / width
	if d.done+n > count || len(d.data)%width != 0 {
		return errShort
	}
	dst := out.extend(n * width)
	for k := range width {
		for i, b := range d.data[k*count+d.done:][:n] {
			dst[i*width+k] = b
		}
	}
	d.done += n
	return nil
}

// plainBytes holds each value behind its four-byte size.
type plainBytes struct{ data []byte }

func (d *plainBytes) fit(n, room int) int {
	if len(d.data) <= room {
		return n
	}
	for i, at := 0, 0; i < n && at+4 <= len(d.data); i++ {
		at += 4 + int(binary.LittleEndian.Uint32(d.data[at:]))
		if at > room {
			return i
		}
	}
	return n
}

func (d *plainBytes) read(out *output, n int) error {
	data, start, offsets := d.data, len(out.data), out.extendOffsets(n)
	at := 0
	for i := range offsets {
		if at+4 > len(data) {
			return errShort
		}
		at += 4 + int(binary.LittleEndian.Uint32(data[at:at+4]))
		offsets[i] = int32(start + at - 4*(i+1))
	}
	if at > len(data) {
		return errShort
	}
	if start+at > math.MaxInt32 {
		return errTooLarge
	}
	out.extend(at - 4*n)
	dst, from := out.data, 0
	for _, end := range offsets {
		from += 4
		copyValue(dst, data, start, from, int(end)-start)
		start, from = int(end), from+int(end)-start
	}
	d.data = data[at:]
	return nil
}

// shortValue is the size up to which a value is copied by fixed moves.
const shortValue = 32

// copyValue copies n bytes from src[from] to dst[to]. For a short value two fixed
// moves are quicker than a call, and the next value overwrites the excess.
func copyValue(dst, src []byte, to, from, n int) {
	if n <= shortValue && to+shortValue <= len(dst) && from+shortValue <= len(src) {
		d, s := dst[to:to+shortValue:to+shortValue], src[from:from+shortValue:from+shortValue]
		*(*[16]byte)(d), *(*[16]byte)(d[16:]) = [16]byte(s), [16]byte(s[16:])
	} else {
		copy(dst[to:], src[from:from+n])
	}
}

// dictionary is a chunk's distinct values, and the decoder of the pages that
// hold indices into them.
type dictionary struct {
	page    []byte
	mapped  []byte   // page, if that is a file's mapping
	width   int      // of a value; 0 for byte arrays
	starts  []uint32 // where each byte array's size lies in page, and where the last ends
	widest  int
	count   int
	indices hybrid
	scratch []uint32
}

func (d *dictionary) load(count, width int) error {
	if count < 0 || count > len(d.page)/max(width, 1) {
		return errShort
	}
	d.count, d.width, d.widest, d.starts = count, width, width, d.starts[:0]
	if width > 0 {
		return nil
	}
	rest, evicted := d.page, len(d.page)
	for range count {
		if evicted-len(rest) > batchBytes {
			evict(d.mapped)
			evicted = len(rest)
		}
		d.starts = append(d.starts, uint32(len(d.page)-len(rest)))
		value, after, err := cutSized(rest)
		if err != nil {
			return err
		}
		d.widest, rest = max(d.widest, len(value)), after
	}
	d.starts = append(d.starts, uint32(len(d.page)-len(rest)))
	return nil
}

func (d *dictionary) decoder(data []byte) (decoder, error) {
	if data[0] > 32 {
		return nil, errors.New("dictionary indices are wider than 32 bits")
	}
	d.indices = hybrid{data: data[1:], width: int(data[0]), limit: uint32(d.count)}
	return d, nil
}

func (d *dictionary) fit(n, room int) int { return fixedWidth(d.widest).fit(n, room) }

func (d *dictionary) read(out *output, n int) error {
	if len(d.scratch) < n {
		d.scratch = make([]uint32, n)
	}
	indices := d.scratch[:n]
	if err := readHybrid(&d.indices, indices); err != nil {
		return err
	}
	if d.width == 0 {
		return d.gatherBytes(out, indices)
	}
	switch dst := out.extend(n * d.width); d.width {
	case 4:
		gather(arrow.GetData[uint32](dst), arrow.GetData[uint32](d.page), indices)
	case 8:
		gather(arrow.GetData[uint64](dst), arrow.GetData[uint64](d.page), indices)
	default:
		for i, index := range indices {
			copy(dst[i*d.width:(i+1)*d.width], d.page[int(index)*d.width:])
		}
	}
	return nil
}

func gather[T any](dst, values []T, indices []uint32) {
	dst = dst[:len(indices)]
	for i, index := range indices {
		dst[i] = values[index]
	}
}

func (d *dictionary) gatherBytes(out *output, indices []uint32) error {
	starts, page, offsets := d.starts, d.page, out.extendOffsets(len(indices))
	start := len(out.data)
	end := start
	for i, index := range indices {
		end += int(starts[index+1]-starts[index]) - 4
		offsets[i] = int32(end)
	}
	if end > math.MaxInt32 {
		return errTooLarge
	}
	out.extend(end - start)
	dst := out.data
	for i, index := range indices {
		end := int(offsets[i])
		copyValue(dst, page, start, int(starts[index])+4, end-start)
		start = end
	}
	return nil
}
