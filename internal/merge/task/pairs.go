package task

import (
	"context"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// pair is a table row and a source row, either of which may be absent, and,
// once it is decided, the clause that applies to them.
type pair struct {
	offset uint32
	clause uint32
	source column.Pick
}

const pairBytes = int(unsafe.Sizeof(pair{}))

// pairsAtOnce is how many pairs a task gathers before it stores them.
func (j *Job) pairsAtOnce() int { return max(int(j.TaskBytes/8)/pairBytes, 1) }

// noBlock is the block of a pair that has no source row.
const noBlock = math.MaxUint32

// PairList is some pairs of one zone, whose source rows fit a task's memory. If Zone
// is -1, it is the rows of Block that a DecideSourceTask has listed.
type PairList struct {
	Zone     int
	Block    int
	Rows     int
	Bytes    int64
	Segments []Segment
}

// Segment is the pairs of a list whose source rows are in one group of blocks, or
// have none if Group is -1. Once routed, source columns follow the pairs.
type Segment struct {
	Group int
	Ref   exchange.Ref
}

// packable types hold no pointers.
type packable interface {
	pair | column.Pick | rowState | copies | uint32 | byte
}

// pack views values as an array for the exchange.
func pack[T packable](values []T) arrow.Array {
	width := int(unsafe.Sizeof(*new(T)))
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*width)
	return packBytes(bytes, width)
}

// packBytes views bytes as an array of values of one width.
func packBytes(bytes []byte, width int) arrow.Array {
	return column.FromValues(&arrow.FixedSizeBinaryType{ByteWidth: width}, bytes)
}

// unpack is the reverse of pack. The result must not be changed.
func unpack[T packable](a arrow.Array) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(column.Values(a.Data())))), a.Len())
}

// putLists stores pairs, which the caller gives up, as lists of bounded size.
func (j *Job) putLists(ctx context.Context, zone int, pairs []pair) ([]PairList, error) {
	var lists []PairList
	for len(pairs) > 0 {
		const held = 3 * int64(pairBytes) // as stored, loaded and sorted
		list := PairList{Zone: zone}
		if j.Resident {
			list.Rows = min(len(pairs), int(j.TaskBytes/2/held)+1)
			list.Bytes = int64(list.Rows) * held
		}
		for ; list.Rows < len(pairs) && (list.Rows == 0 || list.Bytes < j.TaskBytes/2); list.Rows++ {
			if block := pairs[list.Rows].source.Chunk; block != noBlock {
				list.Bytes += j.Blocks[block].RowBytes
			}
			list.Bytes += held
		}
		var err error
		list.Segments, err = j.putSegments(ctx, pairs[:list.Rows])
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
		pairs = pairs[list.Rows:]
	}
	return lists, nil
}

// putSegments stores pairs, which the caller gives up, by group.
func (j *Job) putSegments(ctx context.Context, pairs []pair) ([]Segment, error) {
	byGroup := [][]pair{nil, pairs} // shifted by one, for group -1
	if len(j.Groups) != 2 || !j.Resident && slices.ContainsFunc(pairs, func(p pair) bool { return p.source.Chunk == noBlock }) {
		byGroup = split(pairs, len(j.Groups), func(p *pair) int {
			if p.source.Chunk == noBlock {
				return 0
			}
			return j.Blocks[p.source.Chunk].Group + 1
		})
	}
	var segments []Segment
	for g, pairs := range byGroup {
		if len(pairs) == 0 {
			continue
		}
		ref, err := j.Exchange.Put(ctx, []arrow.Array{pack(pairs)})
		if err != nil {
			return nil, err
		}
		segments = append(segments, Segment{Group: g - 1, Ref: ref})
	}
	return segments, nil
}

// split sorts values into n buckets, keeping their order. The buckets share no
// memory, so that keeping one does not keep the rest.
func split[T any](values []T, n int, bucket func(*T) int) [][]T {
	sizes, buckets := make([]int, n), make([][]T, n)
	for i := range values {
		sizes[bucket(&values[i])]++
	}
	for b, size := range sizes {
		buckets[b] = make([]T, 0, size)
	}
	for i := range values {
		b := bucket(&values[i])
		buckets[b] = append(buckets[b], values[i])
	}
	return buckets
}

func sortedByOffset(pairs []pair) bool {
	for i := 1; i < len(pairs); i++ {
		if pairs[i].offset < pairs[i-1].offset {
			return false
		}
	}
	return true
}

// sortByOffset is a stable radix sort. It may overwrite pairs that are not sorted.
func sortByOffset(pairs []pair) []pair {
	if sortedByOffset(pairs) {
		return pairs
	}
	low, high := uint32(math.MaxUint32), uint32(0)
	for _, p := range pairs {
		low, high = min(low, p.offset), max(high, p.offset)
	}
	const bits, mask = 11, 1<<11 - 1
	spare := make([]pair, len(pairs))
	for shift := 0; shift < 32 && (high-low)>>shift > 0; shift += bits {
		var starts [mask + 2]int
		for _, p := range pairs {
			starts[(p.offset-low)>>shift&mask+1]++
		}
		for digit := range mask {
			starts[digit+1] += starts[digit]
		}
		for _, p := range pairs {
			at := &starts[(p.offset-low)>>shift&mask]
			spare[*at] = p
			*at++
		}
		pairs, spare = spare, pairs
	}
	return pairs
}

func offsetsOf(pairs []pair, shift uint32) []uint32 { return offsetsIn(nil, pairs, shift) }

// offsetsIn may use the memory of offsets, which is empty.
func offsetsIn(offsets []uint32, pairs []pair, shift uint32) []uint32 {
	offsets = slices.Grow(offsets, len(pairs))[:len(pairs)]
	for i, p := range pairs {
		offsets[i] = p.offset - shift
	}
	return offsets
}

// ListOf returns the list of some segments of a zone.
func ListOf(zone int, segments []Segment) PairList {
	list := PairList{Zone: zone, Segments: segments}
	for _, segment := range segments {
		list.Rows += int(segment.Ref.Rows)
	}
	return list
}

// RefsOf lists where the segments of lists are in the exchange.
func RefsOf(lists []PairList) (refs []exchange.Ref) {
	for _, list := range lists {
		for _, segment := range list.Segments {
			refs = append(refs, segment.Ref)
		}
	}
	return refs
}

// CountPairs returns the number of pairs in some lists.
func CountPairs(lists []PairList) (n int) {
	for _, list := range lists {
		n += list.Rows
	}
	return n
}

// eachSegment passes the pairs of every ref to visit, which must not change them.
func (j *Job) eachSegment(ctx context.Context, refs []exchange.Ref, visit func([]pair)) error {
	j, stop := j.readingAhead(ctx, refs)
	defer stop()
	for _, ref := range refs {
		arrays, err := j.Exchange.Get(ctx, ref)
		if err != nil {
			return err
		}
		visit(unpack[pair](arrays[0]))
	}
	return nil
}

// ByZone returns the lists of each of so many zones.
func ByZone(lists []PairList, zones int) [][]PairList {
	return split(lists, zones, func(l *PairList) int { return l.Zone })
}
