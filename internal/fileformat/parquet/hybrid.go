package parquet

import (
	"encoding/binary"
	"errors"
)

var errRange = errors.New("a level or a dictionary index is out of range")

// hybrid decodes small integers that are stored as a series of runs, each either
// one value repeated or groups of eight bit-packed values.
type hybrid struct {
	data  []byte
	width int
	limit uint32 // all values are below it

	left   int    // values of the current run that are still to come
	value  uint32 // of a repeated run
	packed []byte // from the start of a bit-packed run; nil in a repeated one
	bit    int    // where in packed the next value starts
}

func (h *hybrid) nextRun() error {
	header, n := binary.Uvarint(h.data)
	if n <= 0 || header > 1<<32 {
		return errShort
	}
	h.data, h.left, h.value, h.packed = h.data[n:], int(header>>1), 0, nil
	size := (h.width + 7) / 8
	switch {
	case header&1 == 0 && size > len(h.data):
		return errShort
	case header&1 == 0:
		for i, b := range h.data[:size] {
			h.value |= uint32(b) << (8 * i)
		}
	case h.width == 0:
		h.left *= 8
	default: // the last group may be cut short
		size = min(h.left*h.width, len(h.data))
		h.packed, h.bit, h.left = h.data, 0, size*8/h.width
	}
	h.data = h.data[size:]
	if h.value >= h.limit {
		return errRange
	}
	return nil
}

// skipRun passes over n values if they are all the highest and in one run.
func (h *hybrid) skipRun(n int) (bool, error) {
	if h.left == 0 {
		if err := h.nextRun(); err != nil {
			return false, err
		}
	}
	if h.packed != nil || h.left < n || h.value != h.limit-1 {
		return false, nil
	}
	h.left -= n
	return true, nil
}

func readHybrid[T uint8 | uint32](h *hybrid, dst []T) error {
	for len(dst) > 0 {
		if h.left == 0 {
			if err := h.nextRun(); err != nil {
				return err
			}
			continue
		}
		n := min(h.left, len(dst))
		if h.packed == nil {
			fill(dst[:n], T(h.value))
		} else if unpack(dst[:n], h.packed, h.bit, h.width) >= h.limit {
			return errRange
		}
		dst, h.left, h.bit = dst[n:], h.left-n, h.bit+n*h.width
	}
	return nil
}

func fill[T any](dst []T, v T) {
	done := min(len(dst), 16)
	for i := range dst[:done] {
		dst[i] = v
	}
	for done < len(dst) {
		done += copy(dst[done:], dst[:done])
	}
}

// unpack reads values of up to 32 bits and returns the highest.
func unpack[T uint8 | uint32](dst []T, src []byte, bit, width int) uint32 {
	if indices, ok := any(&dst).(*[]uint32); ok {
		return unpackIndices(*indices, src, bit, width)
	}
	return unpackGo(dst, src, bit, width)
}

func unpackGo[T uint8 | uint32](dst []T, src []byte, bit, width int) (highest uint32) {
	mask := uint32(1<<width - 1)
	for i := range dst {
		v := uint32(load(src, bit>>3)>>(bit&7)) & mask
		dst[i], highest, bit = T(v), max(highest, v), bit+width
	}
	return highest
}

// load reads eight bytes, of which those past the end of src are zero.
func load(src []byte, at int) (v uint64) {
	if at+8 <= len(src) {
		return binary.LittleEndian.Uint64(src[at : at+8])
	}
	for i := len(src) - 1; i >= at; i-- {
		v = v<<8 | uint64(src[i])
	}
	return v
}

// appendLevels encodes levels of at most eight bits behind their size.
func appendLevels(dst, levels []byte, width int) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	runAt := func(i int) (n int) {
		for same := uint64(levels[i]) * 0x0101010101010101; i+n+8 <= len(levels) && binary.LittleEndian.Uint64(levels[i+n:]) == same; {
			n += 8
		}
		for i+n < len(levels) && levels[i+n] == levels[i] {
			n++
		}
		return n
	}
	for len(levels) > 0 {
		if n := runAt(0); n >= 8 {
			dst, levels = append(binary.AppendUvarint(dst, uint64(n)<<1), levels[0]), levels[n:]
			continue
		}
		groups := 1
		for groups*8 < len(levels) && runAt(groups*8) < 8 {
			groups++
		}
		dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
		for range groups {
			var word uint64
			n := min(8, len(levels))
			for i, v := range levels[:n] {
				word |= uint64(v) << (i * width)
			}
			dst, levels = binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+width], levels[n:]
		}
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}
