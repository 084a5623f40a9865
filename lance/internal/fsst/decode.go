package fsst

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Slack is the spare capacity, beyond the decoded bytes, with which Decode
// never reallocates dst.
const Slack = maxSymbolLen

const (
	// blockCodes is how many codes are expanded before value ends are looked up.
	blockCodes = 1024
	// inEscape marks an escaped byte, where no value may end.
	inEscape = 0xffff
)

// Decode appends to dst the values src[offsets[i]:offsets[i+1]] and stores in
// ends[i] the length of dst after each. ends must hold len(offsets)-1 entries.
// Offsets and codes are checked. Spare capacity of dst may be overwritten.
//
// The values are expanded as one stream, noting where each code's output
// starts, so that no branch depends on the length of a value.
func Decode[I, O Offset](t *Table, dst, src []byte, offsets []I, ends []O) ([]byte, error) {
	if len(offsets) < 2 {
		return dst, nil
	}
	first, last := uint64(offsets[0]), uint64(offsets[len(offsets)-1])
	if first > last || last > uint64(len(src)) {
		return nil, errOffsets()
	}
	offsets = offsets[1:]
	ends = ends[:len(offsets)]
	if t.plain {
		return copyPlain(dst, src, first, offsets, ends)
	}

	var starts [blockCodes + 2]uint16
	next, previous := 0, first
	for at := first; next < len(offsets); {
		rest := src[at:last]
		if cap(dst)-len(dst) < maxSymbolLen {
			dst = slices.Grow(dst, 2*len(rest)+Slack)
		}
		base := len(dst)
		used, ok := t.expand(dst[base:cap(dst)], rest, &starts)
		if !ok {
			return nil, fault.Damaged("FSST value holds a code that its table lacks")
		}
		dst = dst[:base+int(starts[used])]
		stop := at + uint64(used)
		for ; next < len(offsets); next++ {
			end := uint64(offsets[next])
			if end > stop {
				if end > last {
					return nil, errOffsets()
				}
				break
			}
			if end < previous || starts[end-at] == inEscape {
				return nil, errOffsets()
			}
			ends[next], previous = O(base+int(starts[end-at])), end
		}
		at = stop
	}
	return dst, checkFits[O](len(dst))
}

// expand decodes as many codes of src as surely fit in out, at most a block,
// and returns how many bytes it consumed. starts[i] gets the output position
// of src[i], up to and including the first byte not consumed.
func (t *Table) expand(out, src []byte, starts *[blockCodes + 2]uint16) (used int, ok bool) {
	n := min(len(src), blockCodes, len(out)/maxSymbolLen)
	i, pos := 0, uint64(0)
	for i < n {
		i, pos = t.expandMany(out, src[:n], starts, i, pos)
		for stop := min(i+8, n); i < stop; i++ {
			code := src[i]
			starts[i] = uint16(pos)
			if length := t.lengths[code]; length != notSymbol {
				binary.LittleEndian.PutUint64(out[pos:], t.symbols[code])
				pos += length
				continue
			}
			i++
			if code != escape || i == len(src) {
				return 0, false
			}
			starts[i], out[pos] = inEscape, src[i]
			pos++
		}
	}
	starts[i] = uint16(pos)
	return i, true
}

// expandGroups decodes eight codes at a time from src[i:], stopping before a
// group that holds anything but symbols. The stores are in bounds because out
// has eight bytes for each code of src and no code advances by more.
func (t *Table) expandGroups(out, src []byte, starts *[blockCodes + 2]uint16, i int, pos uint64) (int, uint64) {
	base := unsafe.Pointer(unsafe.SliceData(out))
	for ; i+8 <= len(src); i += 8 {
		codes := (*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(src)), i))
		marks := (*[8]uint16)(unsafe.Add(unsafe.Pointer(starts), 2*i))
		p := pos
		c := codes[0]
		marks[0] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[1]
		marks[1] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[2]
		marks[2] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[3]
		marks[3] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[4]
		marks[4] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[5]
		marks[5] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[6]
		marks[6] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		c = codes[7]
		marks[7] = uint16(p)
		*(*uint64)(unsafe.Add(base, uint32(p))) = t.symbols[c]
		p += t.lengths[c]
		if p >= notSymbol {
			break
		}
		pos = p
	}
	return i, pos
}

func copyPlain[I, O Offset](dst, src []byte, first uint64, offsets []I, ends []O) ([]byte, error) {
	previous := first
	for i, offset := range offsets {
		if uint64(offset) < previous {
			return nil, errOffsets()
		}
		previous = uint64(offset)
		ends[i] = O(uint64(len(dst)) + previous - first)
	}
	dst = append(dst, src[first:previous]...)
	return dst, checkFits[O](len(dst))
}

func checkFits[O Offset](size int) error {
	if int(O(size)) != size {
		return fault.Unsupported("%d bytes of strings are too many for one array; read smaller batches", size)
	}
	return nil
}

func errOffsets() error { return fault.Damaged("FSST value offsets are out of order or out of range") }
