package scalar

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Builder makes a segment from the entries of other segments, which it streams,
// and from new rows, which it sorts in runs and spills if they do not fit.
type Builder struct {
	kind     Kind
	typ      keyType
	memory   int64
	exchange exchange.Exchange
	segments []stream

	mu        sync.Mutex
	runs      []run
	nullLists indexfile.IDSet
	// lacksNullLists is true if a segment does not list its NULL lists, so that nullLists may lack some.
	lacksNullLists bool
}

// run is sorted entries, in blocks. A block has a column of ids and, unless its entries
// are NULL, a column of keys: words if they are narrow, and values if they are wide.
type run []exchange.Ref

// NewBuilder prepares a segment on a column of a plain type that the kind takes. A quarter of
// memory goes to each of sorting and holding runs, and an eighth to each of merging and
// writing. The caller must call Close.
func NewBuilder(kind Kind, values arrow.DataType, memory int64, tempDir string) *Builder {
	return &Builder{kind: kind, typ: typeOf(kind.keyTypeOf(values)), memory: memory, exchange: exchange.NewLocal(memory/4, tempDir)}
}

// Close releases what was spilled.
func (b *Builder) Close() { _ = b.exchange.Close() }

// AddSegment includes the entries of a segment, which must stay open until Write
// returns.
func (b *Builder) AddSegment(ctx context.Context, segment Segment, remap indexfile.Remap) error {
	b.addNullLists(segment, remap)
	if sets, isBitmaps := segment.(*bitmaps); isBitmaps {
		ordered, err := sets.batchesAscend(ctx)
		if err != nil {
			return err
		}
		if !ordered {
			return b.addUnordered(ctx, sets, remap)
		}
	}
	return b.addOrdered(segment, remap)
}

// AddPart includes the entries of a segment that another Builder has written for this one. Its files
// must stay open until Write returns.
func (b *Builder) AddPart(ctx context.Context, open indexfile.Opener) (Segment, error) {
	part, err := openKeys(ctx, b.kind, b.typ, open)
	if err != nil {
		return nil, err
	}
	b.addNullLists(part, indexfile.KeepIDs)
	return part, b.addOrdered(part, indexfile.KeepIDs)
}

func (b *Builder) addOrdered(segment Segment, remap indexfile.Remap) error {
	entries, err := segment.entries()
	if err != nil {
		return err
	}
	b.segments = append(b.segments, remapped(entries, remap))
	return nil
}

// addUnordered makes a run of each batch of keys, since all keys together may not fit in memory.
func (b *Builder) addUnordered(ctx context.Context, segment *bitmaps, remap indexfile.Remap) error {
	nextBatch, err := segment.sortedBatches()
	if err != nil {
		return err
	}
	for {
		entries, err := nextBatch()
		if entries == nil || err != nil {
			return err
		}
		r, err := b.runOf(ctx, remapped(entries, remap))
		if err != nil {
			return err
		}
		b.runs = append(b.runs, r)
	}
}

func (b *Builder) addNullLists(segment Segment, remap indexfile.Remap) {
	nullLists, listed := segment.nullLists()
	b.lacksNullLists = b.lacksNullLists || !listed
	for ids := range indexfile.Batches(nullLists, make([]uint64, blockRows)) {
		remap(ids)
		b.nullLists.Add(slices.DeleteFunc(ids, isDropped)...)
	}
}

// Sorter takes new rows, on one goroutine. There may be one for each core.
type Sorter struct {
	builder *Builder
	maker   entryMaker
	pending batch
	nulls   []uint64
	radix   radixSorter
}

const (
	// entryBytes is what an entry takes while it is sorted, beside a wide key's bytes.
	entryBytes = 64
	// maxRunRows keeps the memory that a sorter touches small, at the price of more
	// runs to merge.
	maxRunRows = 1 << 20
	// blockRows and blockBytes bound the blocks of a run.
	blockRows  = 8 << 10
	blockBytes = 128 << 10
)

// NewSorter returns a sorter. Its rows become part of the segment when Flush is called.
func (b *Builder) NewSorter() *Sorter {
	s := &Sorter{builder: b, maker: entryMaker{kind: b.kind}}
	s.pending.reset(b.typ.wide)
	return s
}

// Add takes rows, and keeps no reference to its arguments.
func (s *Sorter) Add(ctx context.Context, values arrow.Array, ids []uint64) error {
	err := s.maker.each(values, ids, func(values arrow.Array, ids []uint64) error { return s.addEntries(ctx, values, ids) })
	if len(s.maker.nullLists) > 0 {
		s.builder.mu.Lock()
		defer s.builder.mu.Unlock()
		s.builder.nullLists.Add(s.maker.nullLists...)
		s.maker.nullLists = s.maker.nullLists[:0]
	}
	return err
}

func (s *Sorter) addEntries(ctx context.Context, values arrow.Array, ids []uint64) (err error) {
	held := len(s.pending.ids) + len(s.nulls) + len(ids)
	if held > maxRunRows || int64(held*entryBytes+len(s.pending.bytes))+column.Size(values) > s.builder.memory/4/int64(runtime.GOMAXPROCS(0)) {
		if err := s.Flush(ctx); err != nil {
			return err
		}
	}
	if values.NullN() == 0 {
		copy(grow(&s.pending.ids, len(ids)), ids)
	} else {
		for i, id := range ids {
			if values.IsNull(i) {
				s.nulls = append(s.nulls, id)
			} else {
				s.pending.ids = append(s.pending.ids, id)
			}
		}
		values, err = column.DropNulls(values)
		if err != nil {
			return err
		}
	}
	s.builder.typ.add(&s.pending.keys, values)
	return nil
}

// Flush turns the rows taken so far into a run.
func (s *Sorter) Flush(ctx context.Context) (err error) {
	b, held := s.builder, &s.pending
	var r run
	for nulls := range slices.Chunk(s.nulls, blockRows) {
		r, err = b.put(ctx, r, batch{ids: slices.Clone(nulls)})
		if err != nil {
			return err
		}
	}
	var pairs []pair
	if held.wide() {
		pairs = s.radix.sortKeys(&held.keys)
	} else {
		pairs = s.radix.sortWords(held.words, held.ids)
	}
	for some := range slices.Chunk(pairs, min(blockRows, 1+blockBytes*held.len()/(1+len(held.bytes)))) {
		block := batch{held.gather(some), make([]uint64, len(some))}
		for i, p := range some {
			block.ids[i] = p.payload
			if held.wide() {
				block.ids[i] = held.ids[p.payload]
			}
		}
		r, err = b.put(ctx, r, block)
		if err != nil {
			return err
		}
	}
	held.reset(b.typ.wide)
	held.ids, s.nulls = held.ids[:0], s.nulls[:0]
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(r) > 0 {
		b.runs = append(b.runs, r)
	}
	return nil
}

// put adds a block to a run. The caller must not reuse the block's memory.
func (b *Builder) put(ctx context.Context, r run, block batch) (run, error) {
	columns := []arrow.Array{uint64Array(block.ids)}
	switch {
	case block.null():
	case block.wide():
		columns = append(columns, b.typ.array(&block.keys))
	default:
		columns = append(columns, uint64Array(block.words))
	}
	ref, err := b.exchange.Put(ctx, columns)
	return append(r, ref), err
}

// runOf stores a stream.
func (b *Builder) runOf(ctx context.Context, entries stream) (r run, err error) {
	err = each(ctx, entries, func(block *batch) (err error) {
		block.words, block.ids = slices.Clone(block.words), slices.Clone(block.ids)
		r, err = b.put(ctx, r, *block)
		return err
	})
	return r, err
}

func (b *Builder) read(r run) stream {
	var k keys
	return func(ctx context.Context) (batch, error) {
		if len(r) == 0 {
			return batch{}, nil
		}
		columns, err := b.exchange.Get(ctx, r[0])
		if err != nil {
			return batch{}, err
		}
		b.exchange.Drop(r[0])
		r = r[1:]
		block := batch{ids: column.ValuesOf[uint64](columns[0])}
		switch {
		case len(columns) == 1:
		case b.typ.wide:
			k.reset(true)
			b.typ.add(&k, columns[1])
			block.keys = k
		default:
			block.words = column.ValuesOf[uint64](columns[1])
		}
		return block, nil
	}
}

func (b *Builder) merge(runs []run) stream {
	streams := make([]stream, len(runs))
	for i, r := range runs {
		streams[i] = b.read(r)
	}
	return merged(streams, b.typ.wide)
}

// reduceRuns merges runs until one merge can take all that are left.
func (b *Builder) reduceRuns(ctx context.Context) error {
	fanIn := max(2, int(b.memory/8/(2*(blockBytes+batchBytes))))
	for len(b.runs) > fanIn {
		n := min(fanIn, len(b.runs)-fanIn+1)
		joined, err := b.runOf(ctx, b.merge(b.runs[:n]))
		if err != nil {
			return err
		}
		b.runs = append(b.runs[n:], joined)
	}
	return nil
}

// Write makes the segment's files. It tells progress of each batch of entries.
func (b *Builder) Write(ctx context.Context, folder *indexfile.Folder, progress func(entries int64)) error {
	if err := b.reduceRuns(ctx); err != nil {
		return err
	}
	next := merged([]stream{merged(b.segments, b.typ.wide), b.merge(b.runs)}, b.typ.wide)
	entries := func(ctx context.Context) (batch, error) {
		some, err := next(ctx)
		progress(int64(len(some.ids)))
		return some, err
	}
	w := writer{folder, b.kind, b.typ, b.memory / 8}
	if b.kind == BTree {
		return w.btree(ctx, entries)
	}
	if b.kind != Labels || b.lacksNullLists {
		return w.bitmaps(ctx, entries, nil)
	}
	return w.bitmaps(ctx, entries, &b.nullLists)
}
