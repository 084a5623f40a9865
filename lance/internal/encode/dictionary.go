package encode

import (
	"bytes"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// dictionary numbers distinct values in the order in which they first appear.
type dictionary struct {
	slots   []slot // open addressing; the length is a power of two
	seed    [2]uint64
	data    []byte  // the entries, end to end
	offsets []int32 // of the entries in data
	indices []uint32
	touched byte // keeps the loads that warm the cache from being optimised away
}

// key is a value of up to 16 bytes itself, or the hash of a longer one.
type key struct{ low, high uint64 }

type slot struct {
	key
	size   uint32
	number uint32 // the index plus one, or 0 if the slot is free
}

const inlineKey = 16

var keyMasks = [inlineKey + 1]key{
	{0, 0},
	{1<<8 - 1, 0}, {1<<16 - 1, 0}, {1<<24 - 1, 0}, {1<<32 - 1, 0},
	{1<<40 - 1, 0}, {1<<48 - 1, 0}, {1<<56 - 1, 0}, {1<<64 - 1, 0},
	{1<<64 - 1, 1<<8 - 1}, {1<<64 - 1, 1<<16 - 1}, {1<<64 - 1, 1<<24 - 1}, {1<<64 - 1, 1<<32 - 1},
	{1<<64 - 1, 1<<40 - 1}, {1<<64 - 1, 1<<48 - 1}, {1<<64 - 1, 1<<56 - 1}, {1<<64 - 1, 1<<64 - 1},
}

func (d *dictionary) reset(expected int) {
	d.slots = resize(d.slots, max(1024, 4<<bits.Len(uint(expected))))
	clear(d.slots)
	d.seed = [2]uint64{rand.Uint64(), rand.Uint64()} // no input can be made to collide; the numbering does not depend on it
	d.data, d.offsets = d.data[:0], append(d.offsets[:0], 0)
}

func (d *dictionary) len() int { return len(d.offsets) - 1 }

func (d *dictionary) entry(i int) []byte { return d.data[d.offsets[i]:d.offsets[i+1]] }

func (d *dictionary) hash(k key) int {
	high, low := bits.Mul64(k.low^d.seed[0], k.high^d.seed[1])
	return int((high ^ low) * 0x9e3779b97f4a7c15 >> 32)
}

// index returns the index of value, adding it if it is new.
func (d *dictionary) index(value []byte) uint32 {
	var k key
	if len(value) > inlineKey {
		k.low = xxh3.HashSeed(value, d.seed[0])
	} else {
		var padded [inlineKey]byte
		copy(padded[:], value)
		k = key{le.Uint64(padded[:]), le.Uint64(padded[8:])}
	}
	for at := d.hash(k); ; at++ {
		s := &d.slots[at&(len(d.slots)-1)]
		if s.number == 0 {
			d.data = append(d.data, value...)
			d.offsets = append(d.offsets, int32(len(d.data)))
			*s = (slot{k, uint32(len(value)), uint32(d.len())})
			if 2*d.len() > len(d.slots) {
				d.grow()
			}
			return uint32(d.len() - 1)
		}
		if s.key == k && int(s.size) == len(value) && (len(value) <= inlineKey || bytes.Equal(d.entry(int(s.number-1)), value)) {
			return s.number - 1
		}
	}
}

func (d *dictionary) grow() {
	old := d.slots
	d.slots = make([]slot, 2*len(old))
	for _, s := range old {
		for at := d.hash(s.key); s.number != 0; at++ {
			if free := &d.slots[at&(len(d.slots)-1)]; free.number == 0 {
				*free = s
				break
			}
		}
	}
}

// build sets d.indices for v. It gives up once there are more than maxEntries
// entries or they take more than maxBytes.
func (d *dictionary) build(v *values, maxEntries, maxBytes int) bool {
	d.reset(0)
	d.indices = resize(d.indices, v.count)
	for k := range v.parts {
		p := &v.parts[k]
		indices := d.indices[p.first:][:p.count]
		for i := d.lookUp(v, p, indices, 0); i < p.count; i = d.lookUp(v, p, indices, i+1) {
			start, end := p.bounds(i, v.width)
			indices[i] = d.index(p.data[start:end])
			if d.len() > maxEntries || len(d.data) > maxBytes {
				return false
			}
		}
	}
	if v.valid != nil {
		repeatIntoNulls(d.indices, v.valid)
	}
	return true
}

// lookUp is the fast path of build. It goes on from value i for as long as the
// values are short and already known, and returns where it stopped.
func (d *dictionary) lookUp(v *values, p *part, indices []uint32, i int) int {
	slots, data, valid := d.slots, p.data, v.valid
	for ; i < len(indices); i++ {
		if valid != nil && valid[p.first+i] == 0 {
			continue
		}
		start, end := p.bounds(i, v.width)
		size := uint(end - start)
		if size > inlineKey || start+inlineKey > len(data) {
			return i
		}
		words, mask := data[start:start+inlineKey], &keyMasks[size]
		k := key{le.Uint64(words) & mask.low, le.Uint64(words[8:]) & mask.high}
		for at := d.hash(k); ; at++ {
			s := &slots[at&(len(slots)-1)]
			if s.number == 0 {
				return i
			}
			if s.key == k && uint(s.size) == size {
				indices[i] = s.number - 1
				break
			}
		}
	}
	return i
}

// estimate guesses how many distinct values the source of v has, from how many
// occur once and twice in a random sample (the Chao1 estimator).
func (d *dictionary) estimate(v *values) int {
	present := v.present()
	wanted := int(5*math.Sqrt(float64(present))) + 1
	gap := max(float64(present)/float64(wanted)-0.5, 0)
	rng := rand.New(rand.NewPCG(1, 1))
	rows := d.indices[:0]
	for i := 0; i < v.count; i += 1 + int(gap*rng.ExpFloat64()) {
		if !v.isNull(i) {
			rows = append(rows, uint32(i))
		}
	}
	// Nearly every access misses the cache. In a loop that does nothing else the misses overlap.
	c := v.cursor()
	for _, i := range rows {
		if value := c.at(int(i)); len(value) > 0 {
			d.touched |= value[0] | value[len(value)-1]
		}
	}
	d.reset(wanted)
	uses, c := rows[:0], v.cursor()
	for _, i := range rows {
		index := d.index(c.at(int(i)))
		if int(index) == len(uses) {
			uses = append(uses, 0)
		}
		uses[index]++
	}
	var seen [4]int
	for _, n := range uses {
		seen[min(n, 3)]++
	}
	d.indices = uses
	return d.len() + seen[1]*(seen[1]-1)/(2*seen[2]+2)
}

// tryDictionary builds a dictionary if that is likely to take fewer bytes than
// otherwise, and estimates how many.
func (e *encoder) tryDictionary(n *node, v *values, otherwise int) (size int, ok bool) {
	d := &e.dictionary
	if v.count < 64 || n.scheme == schemeNone {
		return 0, false
	}
	guess := d.estimate(v)
	if present := v.present(); present < v.count/4 {
		guess = min(guess, present) // even distinct values gain, as the NULLs lose their slots
	}
	if indexBits := bits.Len(uint(guess * 3 / 4)); guess > v.count || v.count*indexBits/8 > otherwise-otherwise/16 {
		return 0, false
	}
	if !d.build(v, v.count*5/8, 2*otherwise) {
		return 0, false
	}
	_, size = e.chooseNumbers(d.indexValues(4))
	entries := len(d.data) + d.len()*n.offsetWidth
	if e.version >= file.V2_2 {
		entries -= entries / 4 // they will be compressed
	}
	size += entries + 128
	return size, size < otherwise
}

// indexValues returns the indices as integers of the given width.
func (d *dictionary) indexValues(width int) *values {
	if width == 4 {
		return fixedValues(arrow.GetBytes(d.indices), 4)
	}
	data := make([]byte, 0, width*len(d.indices))
	for _, index := range d.indices {
		data = appendUint(data, int(index), width)
	}
	return fixedValues(data, width)
}

// buildDeclared builds the dictionary of a field that is declared as one, and
// returns its entries if the index type is small enough to run out.
func (d *dictionary) buildDeclared(n *node, v *values) ([]string, error) {
	if !d.build(v, n.maxEntries, math.MaxInt) {
		return nil, n.errTooManyEntries()
	}
	if n.indexWidth > 2 {
		return nil, nil
	}
	entries := make([]string, d.len())
	for i := range entries {
		entries[i] = string(d.entry(i))
	}
	return entries, nil
}

// storeDictionary returns the dictionary buffer of a mini-block page. Entries of
// varying width follow two words, the bits of a word and where the bytes start,
// and their offsets.
func (e *encoder) storeDictionary(n *node) ([]byte, *pb.CompressiveEncoding) {
	d, w := &e.dictionary, n.offsetWidth
	block := e.pooled.take(len(d.data) + w*(len(d.offsets)+2))
	if n.kind == kindBytes {
		block = appendUint(appendUint(block, 8*w, w), w*(len(d.offsets)+2), w)
		block = appendOffsets(block, d.offsets, 0, w)
	}
	block = n.appendValues(block, d.data)
	if e.version < file.V2_2 || n.scheme == schemeNone || len(block) > 1<<30 {
		return block, describePlain(n, nil)
	}
	s := schemeLZ4
	if n.scheme == schemeZstd {
		s = schemeZstd
	}
	return e.compressor.append(s, e.pooled.take(len(block)+len(block)/128+64), block), describeGeneral(s, describePlain(n, nil))
}

// appendValues appends gathered values in their stored form.
func (n *node) appendValues(dst, data []byte) []byte {
	if n.boolean {
		return column.AppendBits(dst, data)
	}
	return append(dst, data...)
}

// appendOffsets appends offsets plus shift as integers of 4 or 8 bytes.
func appendOffsets(dst []byte, offsets []int32, shift, width int) []byte {
	start := len(dst)
	dst = slices.Grow(dst, width*len(offsets))[:start+width*len(offsets)]
	if width == 4 {
		out := arrow.GetData[int32](dst[start:])[:len(offsets)]
		for i, offset := range offsets {
			out[i] = offset + int32(shift)
		}
		return dst
	}
	out := arrow.GetData[int64](dst[start:])[:len(offsets)]
	for i, offset := range offsets {
		out[i] = int64(offset) + int64(shift)
	}
	return dst
}
