package vector

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Builder makes a segment from the entries of other segments of the same model,
// which it streams, and from new rows, which it encodes in runs and spills if
// they do not fit.
type Builder struct {
	*Model
	memory                 int64
	exchange               exchange.Exchange
	partitioner, codewords *centroidFinder
	segments               []oldSegment
	parts                  []*Segment
	only                   Range // the partitions that get entries

	mu        sync.Mutex
	runBlocks [][]runBlock // by partition
}

type oldSegment struct {
	*Segment
	remap indexfile.Remap
}

// runBlock is the entries that one run has in one partition: a column of ids and a
// column of codes.
type runBlock struct {
	run int
	ref exchange.Ref
}

// NewBuilder prepares a segment. A quarter of memory goes to holding runs, and
// half to encoding and later to whole partitions. The caller must call Close.
func NewBuilder(m *Model, memory int64, tempDir string) *Builder {
	b := &Builder{Model: m, memory: memory, exchange: exchange.NewLocal(memory/4, tempDir), runBlocks: make([][]runBlock, m.Partitions)}
	b.only = Range{0, m.Partitions}
	b.partitioner = newCentroidFinder(m.centroids.values, m.Dim, 1, m.Metric == Dot)
	if m.Kind == PQ {
		b.codewords = newCentroidFinder(m.codebook.values, m.Dim, m.SubVectors, false)
	}
	return b
}

func cores() int { return runtime.GOMAXPROCS(0) }

func partitionBytes(memory int64) int64 { return memory / 2 }

// Close releases what was spilled.
func (b *Builder) Close() { _ = b.exchange.Close() }

// AddSegment includes the entries of a segment, which must stay open until Write
// returns. The graphs of the first one are extended, and not built anew.
func (b *Builder) AddSegment(segment *Segment, remap indexfile.Remap) {
	b.segments = append(b.segments, oldSegment{segment, remap})
}

// RunRows is the most rows that a run should have, with an Encoder on each core.
func (b *Builder) RunRows() int64 {
	return max(panelRows, min(b.memory/6/int64(cores()), 256<<20)/int64(b.codeBytes()+16))
}

// Encoder takes new rows, on one goroutine.
type Encoder struct {
	*Builder
	work     *workspace
	vectors  []float32 // of the last rows, which have no partition yet
	ids      []uint64
	assigned []uint32 // the rows' partitions
	codes    []byte
}

// NewEncoder returns an encoder for runs of up to so many rows.
func (b *Builder) NewEncoder(rows int64) *Encoder {
	return &Encoder{
		Builder: b, work: newWorkspace(b.Dim, max(1, b.SubVectors)), vectors: make([]float32, panelRows*b.Dim),
		ids: make([]uint64, 0, rows), assigned: make([]uint32, 0, rows), codes: make([]byte, 0, rows*int64(b.codeBytes())),
	}
}

// Add takes the rows whose id is not Dropped, and keeps no reference to its arguments.
func (e *Encoder) Add(values arrow.Array, ids []uint64) {
	width, stored := e.codeBytes(), listBytes(values)
	buffer := func() []float32 { return e.vectors[(len(e.ids)-len(e.assigned))*e.Dim:] }
	e.eachValid(e.Metric, values, ids, buffer, func(row int, v []float32) {
		e.ids, e.codes = append(e.ids, ids[row]), slices.Grow(e.codes, width)[:len(e.codes)+width]
		switch code := e.codes[len(e.codes)-width:]; {
		case e.Kind == Flat && e.Metric == Cosine:
			e.encode(code, v)
		case e.Kind == Flat:
			copy(code, stored[row*width:])
		case e.Kind != PQ:
			e.bounds.quantize(code, v)
		}
		if len(e.ids)-len(e.assigned) == panelRows {
			e.assign()
		}
	})
}

func (b bounds) quantize(code []byte, v []float32) {
	if b.High == b.Low {
		clear(code)
		return
	}
	span := b.High - b.Low
	for i, x := range v {
		level := (float64(x) - b.Low) * 255 / span
		if level < 0 {
			level = 0
		} else if level > 255 {
			level = 255
		}
		code[i] = byte(level)
	}
}

// assign finds the partitions, and the product codes, of the last rows.
func (e *Encoder) assign() {
	first, n := len(e.assigned), len(e.ids)-len(e.assigned)
	vectors := e.vectors[:n*e.Dim]
	e.partitioner.find(e.work, vectors)
	e.assigned = append(e.assigned, e.work.labels[0][:n]...)
	if e.Kind != PQ {
		return
	}
	for row := 0; row < n && e.Metric != Dot; row++ {
		v := vectors[row*e.Dim:][:e.Dim]
		subtract(v, v, e.centroid(int(e.assigned[first+row])))
	}
	e.codewords.find(e.work, vectors)
	width := e.codeBytes()
	codes := e.codes[first*width:]
	clear(codes)
	for part := range e.work.labels {
		at, shift := part*e.Bits/8, part*e.Bits%8
		for row, word := range e.work.labels[part][:n] {
			codes[row*width+at] |= byte(word << shift)
		}
	}
}

// Flush turns the rows taken so far into a run. Runs are written in the order of
// their numbers.
func (e *Encoder) Flush(ctx context.Context, run int) error {
	e.assign()
	width, counts := e.codeBytes(), make([]int, e.Partitions)
	for _, partition := range e.assigned {
		counts[partition]++
	}
	blocks := make([]block, e.Partitions)
	for partition, n := range counts {
		blocks[partition] = block{make([]uint64, 0, n), make([]byte, 0, n*width)}
	}
	for row, partition := range e.assigned {
		b := &blocks[partition]
		b.ids, b.codes = append(b.ids, e.ids[row]), append(b.codes, e.codes[row*width:][:width]...)
	}
	e.ids, e.assigned, e.codes = e.ids[:0], e.assigned[:0], e.codes[:0]
	codeType := &arrow.FixedSizeBinaryType{ByteWidth: width}
	for partition, b := range blocks {
		if len(b.ids) == 0 {
			continue
		}
		ref, err := e.exchange.Put(ctx, []arrow.Array{column.FromValues(arrow.PrimitiveTypes.Uint64, b.ids), column.FromValues(codeType, b.codes)})
		if err != nil {
			return err
		}
		e.mu.Lock()
		e.runBlocks[partition] = append(e.runBlocks[partition], runBlock{run, ref})
		e.mu.Unlock()
	}
	return nil
}

// maxEntries counts the entries of a partition, including those that will be dropped.
func (b *Builder) maxEntries(partition int) (n int) {
	if !b.only.has(partition) {
		return 0
	}
	for _, part := range b.parts {
		n += part.sizeOf(partition)
	}
	for _, s := range b.segments {
		n += s.sizeOf(partition)
	}
	for _, p := range b.runBlocks[partition] {
		n += int(p.ref.Rows)
	}
	return n
}

// entries yields the entries of a partition, and may be called once for each. If old is
// not nil, it records there the new node number of each entry of the first segment.
func (b *Builder) entries(ctx context.Context, partition int, old *oldGraph) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		if !b.only.has(partition) {
			return
		}
		for i, s := range b.segments {
			for some, err := range s.read(ctx, partition, true) {
				s.remap(some.ids)
				if i == 0 && old != nil {
					old.renumber(some.ids)
				}
				if !yield(some.withoutDropped(b.codeBytes()), err) {
					return
				}
			}
		}
		for _, part := range b.parts {
			for some, err := range part.read(ctx, partition, true) {
				if !yield(some, err) {
					return
				}
			}
		}
		slices.SortFunc(b.runBlocks[partition], func(x, y runBlock) int { return x.run - y.run })
		for _, p := range b.runBlocks[partition] {
			columns, err := b.exchange.Get(ctx, p.ref)
			b.exchange.Drop(p.ref)
			if err != nil {
				yield(block{}, err)
				return
			}
			if !yield(block{column.ValuesOf[uint64](columns[0]), column.Values(columns[1].Data())}, ctx.Err()) {
				return
			}
		}
	}
}

func (g *oldGraph) renumber(ids []uint64) {
	for _, id := range ids {
		if id == indexfile.Dropped {
			g.newNumber = append(g.newNumber, removed)
		} else {
			g.newNumber, g.survivors = append(g.newNumber, uint32(g.survivors)), g.survivors+1
		}
	}
}

// withoutDropped removes the dropped entries, in place.
func (b block) withoutDropped(width int) block {
	n := 0
	for i, id := range b.ids {
		if id == indexfile.Dropped {
			continue
		}
		b.ids[n] = id
		if n < i {
			copy(b.codes[n*width:][:width], b.codes[i*width:])
		}
		n++
	}
	return block{b.ids[:n], b.codes[:n*width]}
}
