package fsst

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Code is a trained table. It is small, never changes, and may be shared.
//
// There are two methods of parsing. The general one takes the longest symbol at
// each position, so every step waits for the one before. Text with no longer
// patterns, such as hex digests, compresses as well when cut into fixed pairs
// of bytes, and those steps are independent and several times faster.
type Code struct {
	symbols []symbol
	paired  bool
}

// Table returns the stored form of the table.
func (c *Code) Table() []byte { return storeTable(c.symbols) }

// Encoder holds the large lookup tables for one Code at a time. The zero value
// is ready for Train or Use, and is for one goroutine.
type Encoder struct {
	code *Code
	matcher
	// pairs holds, for two input bytes, one or two inverted codes in the low half, then
	// pairKnown, and their number in the top byte. It is zero where an escape is needed.
	// No inverted code is zero, so the low half alone tells all that.
	pairs   [1 << 16]uint32
	trainer trainer
}

const pairKnown = 1 << 16

// Use makes c the code that Encode applies.
func (e *Encoder) Use(c *Code) {
	if e.code == c {
		return
	}
	e.code = c
	if !c.paired {
		e.load(c.symbols)
		return
	}
	clear(e.pairs[:])
	e.loadSingles(c.symbols)
	for second, b := range c.symbols {
		for first, a := range c.symbols {
			if a.length == 1 && b.length == 1 {
				e.pairs[a.bytes|b.bytes<<8] = 2<<24 | pairKnown | uint32(^byte(first)) | uint32(^byte(second))<<8
			}
		}
	}
	for code, s := range c.symbols {
		if s.length == 2 {
			e.pairs[s.bytes] = 1<<24 | pairKnown | uint32(^byte(code))
		}
	}
}

// step is a code in the low byte, a flag for the escape in bit 8, and the
// number of input bytes consumed from bit 12 up.
type step uint16

const escapeStep step = 1<<12 | 1<<8 | escape

func makeStep(code int, length uint8) step { return step(code) | step(length)<<12 }

func (s step) consumed() int { return int(s >> 12) }
func (s step) produced() int { return 1 + int(s>>8&1) }

const hashBits = 11

// matcher finds the longest symbol at a position. Symbols of three bytes or
// more are found by a hash of their first three, one symbol to a slot.
type matcher struct {
	singles [256]step
	short   [1 << 16]step
	long    [1 << hashBits]longSymbol
}

type longSymbol struct {
	bytes uint64
	spare uint8 // bits of a word that the symbol does not cover
	step  step
}

func slot(word uint64) uint32 { return uint32(word) << 8 * 0x9e3779b1 >> (32 - hashBits) }

// match returns the step for the next bytes, of which only the first remaining count.
func (m *matcher) match(word uint64, remaining int) step {
	s, long := m.short[uint16(word)], &m.long[slot(word)]
	if found := long.step; word<<(long.spare&63) == long.bytes {
		s = found
	}
	if s.consumed() > remaining {
		s = m.short[uint16(word)]
		if remaining == 1 {
			s = m.singles[byte(word)]
		}
	}
	return s
}

func (m *matcher) loadSingles(symbols []symbol) {
	for i := range m.singles {
		m.singles[i] = escapeStep
	}
	for code, s := range symbols {
		if s.length == 1 {
			m.singles[s.bytes] = makeStep(code, 1)
		}
	}
}

func (m *matcher) load(symbols []symbol) {
	m.loadSingles(symbols)
	for at := 0; at < len(m.short); at += len(m.singles) {
		copy(m.short[at:], m.singles[:])
	}
	for i := range m.long {
		m.long[i] = longSymbol{bytes: 1, spare: 8} // no shifted word has its low bit set
	}
	for code, s := range symbols {
		if s.length == 2 {
			m.short[s.bytes] = makeStep(code, 2)
		} else if s.length > 2 {
			spare := 64 - 8*s.length
			m.long[slot(s.bytes)] = longSymbol{s.bytes << spare, spare, makeStep(code, s.length)}
		}
	}
}

// Encode appends to dst the compressed values src[offsets[i]:offsets[i+1]] and
// stores in ends[i] the length of dst after each. The offsets must ascend.
// A value at most doubles.
func Encode[I, O Offset](e *Encoder, dst, src []byte, offsets []I, ends []O) []byte {
	for len(offsets) > 1 {
		// Room is made for many values at once, to keep that test out of the loops.
		n := min(len(offsets)-1, 256)
		dst = slices.Grow(dst, 2*int(offsets[n]-offsets[0])+2)
		if e.code.paired {
			var done int
			dst, done = encodeEvenValues(e, dst, src, offsets[:n+1], ends[:n])
			dst = encodePairs(e, dst, src, offsets[done:n+1], ends[done:n])
		} else {
			for i, end := range offsets[1 : n+1] {
				dst = dst[:len(dst)+e.encode(dst[len(dst):cap(dst)], src[offsets[i]:], int(end-offsets[i]))]
				ends[i] = O(len(dst))
			}
		}
		offsets, ends = offsets[n:], ends[n:]
	}
	return dst
}

// encode compresses src[:size]. It looks at the bytes after them, where there
// are any, only to load whole words.
func (m *matcher) encode(out, src []byte, size int) int {
	n := 0
	for i := 0; i < size; {
		word := loadWord(src, i)
		s := m.match(word, size-i)
		binary.LittleEndian.PutUint16(out[n:], uint16(s&0xff)|uint16(word)<<8)
		i, n = i+s.consumed(), n+s.produced()
	}
	return n
}

func loadWord(src []byte, at int) uint64 {
	if at+8 <= len(src) {
		return binary.LittleEndian.Uint64(src[at:])
	}
	var word [8]byte
	copy(word[:], src[at:])
	return binary.LittleEndian.Uint64(word[:])
}

// encodeEvenValues is encodePairs for as many leading values as a kernel can take, which it
// returns. Values of even lengths are one stream of pairs, as in Decode.
func encodeEvenValues[I, O Offset](e *Encoder, dst, src []byte, offsets []I, ends []O) (_ []byte, done int) {
	even := 0
	for even < len(ends) && (offsets[even+1]-offsets[even])%2 == 0 {
		even++
	}
	var starts [blockCodes + 2]uint16
	for done < even {
		first, base, before := int(offsets[done]), len(dst), done
		used := e.pairMany(dst[base:cap(dst)], src[first:min(int(offsets[even]), first+2*blockCodes)], &starts)
		for ; done < even && int(offsets[done+1])-first <= 2*used; done++ {
			ends[done] = O(base + int(starts[(int(offsets[done+1])-first)/2]))
		}
		if done == before {
			break
		}
		dst = dst[:ends[done-1]]
	}
	return dst, done
}

// encodePairs needs two spare bytes in dst for each byte of the values.
func encodePairs[I, O Offset](e *Encoder, dst, src []byte, offsets []I, ends []O) []byte {
	n, out := len(dst), dst[:cap(dst)]
	for i := range ends {
		value := src[offsets[i]:offsets[i+1]]
		_ = out[n+2*len(value)]
		for len(value) > 0 {
			read, written := pairWords(&e.pairs, unsafe.Pointer(&out[n]), value)
			n += written
			if read == len(value) {
				break
			}
			slow := value[read:min(read+8, len(value))]
			n += e.encodePairsSlowly(out[n:], slow)
			value = value[read+len(slow):]
		}
		ends[i] = O(n)
	}
	return out[:n]
}

// pairWords encodes eight bytes at a time until fewer remain or one needs an escape.
func pairWords(pairs *[1 << 16]uint32, out unsafe.Pointer, value []byte) (read, written int) {
	in := unsafe.Pointer(unsafe.SliceData(value))
	for ; read+8 <= len(value); read += 8 {
		word := (*[4]uint16)(unsafe.Add(in, read))
		a, b, c, d := pairs[word[0]], pairs[word[1]], pairs[word[2]], pairs[word[3]]
		if a&b&c&d&pairKnown == 0 {
			break
		}
		*(*uint16)(unsafe.Add(out, written)) = ^uint16(a)
		written += int(a >> 24)
		*(*uint16)(unsafe.Add(out, written)) = ^uint16(b)
		written += int(b >> 24)
		*(*uint16)(unsafe.Add(out, written)) = ^uint16(c)
		written += int(c >> 24)
		*(*uint16)(unsafe.Add(out, written)) = ^uint16(d)
		written += int(d >> 24)
	}
	return read, written
}

func (e *Encoder) encodePairsSlowly(out, value []byte) int {
	n := 0
	for i := 0; i < len(value); i++ {
		if i%2 == 0 && i+1 < len(value) {
			if codes := e.pairs[binary.LittleEndian.Uint16(value[i:])]; codes != 0 {
				binary.LittleEndian.PutUint16(out[n:], ^uint16(codes))
				i, n = i+1, n+int(codes>>24)
				continue
			}
		}
		s := e.singles[value[i]]
		out[n], out[n+1] = byte(s), value[i]
		n += s.produced()
	}
	return n
}
