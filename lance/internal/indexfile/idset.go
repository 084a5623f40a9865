package indexfile

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/lance/internal/decode"
)

// Layout is one of the two ways in which a set of 64-bit ids is stored. Both group the ids
// by their upper 32 bits, which for addresses is the fragment. The numbers are little-endian.
type Layout uint8

const (
	// Sized is Lance's own layout, and that of all indexes but NGRAM. A size of 0 would stand
	// for a whole fragment, which has no place in an index and counts as damage.
	//
	//	count: u32, and count times { upper: u32, size: u32, a portable Roaring bitmap }
	Sized Layout = iota
	// Portable is the portable layout of 64-bit Roaring bitmaps.
	//
	//	count: u64, and count times { upper: u32, a portable Roaring bitmap }
	Portable
)

// Group is those ids of a set that have the same upper 32 bits.
type Group struct {
	High uint64 // the upper half, shifted into position
	Low  *roaring.Bitmap
}

var errShort = errors.New("it is cut short")

// Parse decodes a stored set. The result shares the memory of data.
func (l Layout) Parse(data []byte) (set []Group, err error) {
	defer func() {
		if recover() != nil { // the library trusts its input
			set, err = nil, errors.New("its structure is broken")
		}
	}()
	le := binary.LittleEndian
	countBytes, headerBytes := 4, 8
	if l == Portable {
		countBytes, headerBytes = 8, 4
	}
	if len(data) < countBytes {
		return nil, errShort
	}
	rest := data[countBytes:]
	for range le.Uint32(data) {
		if len(rest) < headerBytes {
			return nil, errShort
		}
		group := Group{uint64(le.Uint32(rest)) << 32, roaring.New()}
		body := rest[headerBytes:]
		if l == Sized {
			size := uint64(le.Uint32(rest[4:]))
			if size == 0 {
				return nil, errors.New("it names a whole fragment")
			}
			if size > uint64(len(body)) {
				return nil, errShort
			}
			body = body[:size]
		}
		used, err := group.Low.FromUnsafeBytes(body)
		if err == nil {
			err = group.Low.Validate()
		}
		if err != nil {
			return nil, err
		}
		if l == Sized {
			used = int64(len(body))
		}
		set = append(set, group)
		rest = rest[headerBytes+int(used):]
	}
	return set, nil
}

// GlobalSet returns the Sized set in the global buffer that an entry of the metadata
// names, and whether there is such an entry.
func GlobalSet(f *decode.File, key string) (set []Group, found bool, err error) {
	data, err := Global(f, key)
	if err != nil || Text(f, key) == "" {
		return nil, false, err
	}
	set, err = Sized.Parse(data)
	if err != nil {
		return nil, false, f.Damaged("its set of NULL rows cannot be read: " + err.Error())
	}
	return set, true, nil
}

// Batches yields the ids of a set in batches of at most len(buffer), which the caller may change.
func Batches(set []Group, buffer []uint64) iter.Seq[[]uint64] {
	return func(yield func([]uint64) bool) {
		for _, group := range set {
			each := group.Low.ManyIterator()
			for {
				n := each.NextMany64(group.High, buffer)
				if n == 0 {
					break
				}
				if !yield(buffer[:n]) {
					return
				}
			}
		}
	}
}

// IDSet gathers ids in any order. The zero value is empty.
type IDSet struct {
	groups map[uint32]*roaring.Bitmap
	highs  []uint32 // the keys of groups
	lows   []uint32
}

// Add adds ids.
func (s *IDSet) Add(ids ...uint64) {
	if s.groups == nil {
		s.groups = map[uint32]*roaring.Bitmap{}
	}
	for len(ids) > 0 {
		high := uint32(ids[0] >> 32)
		s.lows = s.lows[:0]
		for len(ids) > 0 && uint32(ids[0]>>32) == high {
			s.lows = append(s.lows, uint32(ids[0]))
			ids = ids[1:]
		}
		if s.groups[high] == nil {
			s.groups[high] = roaring.New()
			s.highs = append(s.highs, high)
		}
		s.groups[high].AddMany(s.lows)
	}
}

// Empty says whether the set has no id.
func (s *IDSet) Empty() bool { return len(s.highs) == 0 }

// Clear removes all ids.
func (s *IDSet) Clear() {
	clear(s.groups)
	s.highs = s.highs[:0]
}

// AppendTo appends the stored form of the set.
func (s *IDSet) AppendTo(dst []byte, layout Layout) []byte {
	le := binary.LittleEndian
	dst = le.AppendUint32(dst, uint32(len(s.highs)))
	if layout == Portable {
		dst = le.AppendUint32(dst, 0)
	}
	slices.Sort(s.highs)
	for _, high := range s.highs {
		s.groups[high].RunOptimize()
		data, _ := s.groups[high].ToBytes() // it writes to memory
		dst = le.AppendUint32(dst, high)
		if layout == Sized {
			dst = le.AppendUint32(dst, uint32(len(data)))
		}
		dst = append(dst, data...)
	}
	return dst
}
