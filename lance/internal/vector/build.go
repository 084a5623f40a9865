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
)

// Builder makes a segment from the entries of other segments of the same model,
// which it streams, and from new rows, which it encodes in runs and spills if
// they do not fit.
type Builder struct {
	*Model
	memory            int64
	exchange          exchange.Exchange
	partitions, words *matcher
	segments          []source

	mu     sync.Mutex
	pieces [][]piece // by partition
}

type source struct {
	*Segment
	remap Remap
}

// piece is the ids and then the codes that one run has in one partition.
type piece struct {
	run int
	ref exchange.Ref
}

// NewBuilder prepares a segment. A quarter of memory goes to holding runs, and
// half to encoding and later to whole partitions. The caller must call Close.
func NewBuilder(m *Model, memory int64, tempDir string) *Builder {
	b := &Builder{Model: m, memory: memory, exchange: exchange.NewLocal(memory/4, tempDir), pieces: make([][]piece, m.Partitions)}
	b.partitions = newMatcher(m.centroids.values, m.Dim, 1, m.Metric == Dot)
	if m.Kind == PQ {
		b.words = newMatcher(m.codebook.values, m.Dim, m.SubVectors, false)
	}
	return b
}

func cores() int { return runtime.GOMAXPROCS(0) }

func partitionBytes(memory int64) int64 { return memory / 2 }

// Close releases what was spilled.
func (b *Builder) Close() { _ = b.exchange.Close() }

// AddSegment includes the entries of a segment, which must stay open until Write
// returns. The graphs of the first one are extended, and not built anew.
func (b *Builder) AddSegment(segment *Segment, remap Remap) {
	b.segments = append(b.segments, source{segment, remap})
}

// RunRows is the most rows that a run should have, with an Encoder on each core.
func (b *Builder) RunRows() int64 {
	return max(panelRows, min(b.memory/6/int64(cores()), 256<<20)/int64(b.codeBytes()+16))
}

// Encoder takes new rows, on one goroutine.
type Encoder struct {
	*Builder
	space   *workspace
	vectors []float32 // of the last rows, which have no partition yet
	ids     []uint64
	homes   []uint32 // the rows' partitions
	codes   []byte
}

// NewEncoder returns an encoder for runs of up to so many rows.
func (b *Builder) NewEncoder(rows int64) *Encoder {
	return &Encoder{
		Builder: b, space: newWorkspace(b.Dim, max(1, b.SubVectors)), vectors: make([]float32, panelRows*b.Dim),
		ids: make([]uint64, 0, rows), homes: make([]uint32, 0, rows), codes: make([]byte, 0, rows*int64(b.codeBytes())),
	}
}

// Add takes the rows whose id is not Dropped, and keeps no reference to its arguments.
func (e *Encoder) Add(values arrow.Array, ids []uint64) {
	width, stored := e.codeBytes(), listBytes(values)
	room := func() []float32 { return e.vectors[(len(e.ids)-len(e.homes))*e.Dim:] }
	e.admitted(e.Metric, values, ids, room, func(row int, v []float32) {
		e.ids, e.codes = append(e.ids, ids[row]), slices.Grow(e.codes, width)[:len(e.codes)+width]
		switch code := e.codes[len(e.codes)-width:]; {
		case e.Kind == Flat && e.Metric == Cosine:
			e.encode(code, v)
		case e.Kind == Flat:
			copy(code, stored[row*width:])
		case e.Kind != PQ:
			e.bounds.quantize(code, v)
		}
		if len(e.ids)-len(e.homes) == panelRows {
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
	first, n := len(e.homes), len(e.ids)-len(e.homes)
	vectors := e.vectors[:n*e.Dim]
	e.partitions.match(e.space, vectors)
	e.homes = append(e.homes, e.space.labels[0][:n]...)
	if e.Kind != PQ {
		return
	}
	for row := 0; row < n && e.Metric != Dot; row++ {
		v := vectors[row*e.Dim:][:e.Dim]
		subtract(v, v, e.centroid(int(e.homes[first+row])))
	}
	e.words.match(e.space, vectors)
	width := e.codeBytes()
	codes := e.codes[first*width:]
	clear(codes)
	for part := range e.space.labels {
		at, shift := part*e.Bits/8, part*e.Bits%8
		for row, word := range e.space.labels[part][:n] {
			codes[row*width+at] |= byte(word << shift)
		}
	}
}

// Flush turns the rows taken so far into a run. Runs are written in the order of
// their numbers.
func (e *Encoder) Flush(ctx context.Context, run int) error {
	e.assign()
	width, counts := e.codeBytes(), make([]int, e.Partitions)
	for _, home := range e.homes {
		counts[home]++
	}
	blocks := make([]block, e.Partitions)
	for home, n := range counts {
		blocks[home] = block{make([]uint64, 0, n), make([]byte, 0, n*width)}
	}
	for row, home := range e.homes {
		b := &blocks[home]
		b.ids, b.codes = append(b.ids, e.ids[row]), append(b.codes, e.codes[row*width:][:width]...)
	}
	e.ids, e.homes, e.codes = e.ids[:0], e.homes[:0], e.codes[:0]
	codeType := &arrow.FixedSizeBinaryType{ByteWidth: width}
	for home, b := range blocks {
		if len(b.ids) == 0 {
			continue
		}
		ref, err := e.exchange.Put(ctx, []arrow.Array{numbers(arrow.PrimitiveTypes.Uint64, arrow.GetBytes(b.ids)), numbers(codeType, b.codes)})
		if err != nil {
			return err
		}
		e.mu.Lock()
		e.pieces[home] = append(e.pieces[home], piece{run, ref})
		e.mu.Unlock()
	}
	return nil
}

// atMost bounds the entries of a partition.
func (b *Builder) atMost(partition int) (n int) {
	for _, s := range b.segments {
		n += s.sizeOf(partition)
	}
	for _, p := range b.pieces[partition] {
		n += int(p.ref.Rows)
	}
	return n
}

// entries yields a partition, once. If old is not nil, it notes there what becomes
// of the entries of the first segment.
func (b *Builder) entries(ctx context.Context, partition int, old *oldGraph) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		for i, s := range b.segments {
			for some, err := range s.read(ctx, partition, true) {
				s.remap(some.ids)
				if i == 0 && old != nil {
					old.note(some.ids)
				}
				if !yield(some.kept(b.codeBytes()), err) {
					return
				}
			}
		}
		slices.SortFunc(b.pieces[partition], func(x, y piece) int { return x.run - y.run })
		for _, p := range b.pieces[partition] {
			columns, err := b.exchange.Get(ctx, p.ref)
			b.exchange.Drop(p.ref)
			if err != nil {
				yield(block{}, err)
				return
			}
			if !yield(block{arrow.GetData[uint64](column.Values(columns[0].Data())), column.Values(columns[1].Data())}, ctx.Err()) {
				return
			}
		}
	}
}

func (g *oldGraph) note(ids []uint64) {
	for _, id := range ids {
		if id == Dropped {
			g.place = append(g.place, gone)
		} else {
			g.place, g.survivors = append(g.place, uint32(g.survivors)), g.survivors+1
		}
	}
}

// kept removes the dropped entries, in place.
func (b block) kept(width int) block {
	n := 0
	for i, id := range b.ids {
		if id == Dropped {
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
