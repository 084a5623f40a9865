package scalar

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// pageRows is the size of the BTREE pages that graft writes.
const pageRows = 4096

// Create starts a file of a segment.
type Create func(name string) (store.Writer, error)

// writer turns a stream into files.
type writer struct {
	typ    keyType
	format file.Version
	create Create
	memory int64
}

// output is a file being written.
type output struct {
	*encode.Writer
	columns *arrow.Schema
}

func (o output) write(columns ...arrow.Array) error {
	if o.Rows()+int64(columns[0].Len()) > math.MaxUint32 {
		return fault.Unsupported("an index segment cannot have more than %d entries", uint32(math.MaxUint32))
	}
	return o.Write(array.NewRecordBatch(o.columns, columns, int64(columns[0].Len())))
}

// file writes one file, with the rows that fill gives it, and returns its size.
func (w writer) file(name string, columns *arrow.Schema, fill func(output) error) (int64, error) {
	tree, err := schema.FromArrow(columns)
	if err != nil {
		return 0, err
	}
	out, err := w.create(name)
	if err != nil {
		return 0, err
	}
	defer out.Abort()
	encoder, err := encode.NewWriter(out, tree, w.format, encode.Options{BufferBytes: min(w.memory, encode.DefaultBufferBytes)})
	if err != nil {
		return 0, err
	}
	defer encoder.Abort()
	if err := fill(output{encoder, columns}); err != nil {
		return 0, err
	}
	result, err := encoder.Close()
	if err != nil {
		return 0, err
	}
	return result.Size, out.Close()
}

// each calls use for every batch of a stream.
func each(ctx context.Context, next stream, use func(*batch) error) error {
	for ctx.Err() == nil {
		b, err := next(ctx)
		if err != nil || len(b.ids) == 0 {
			return err
		}
		if err := use(&b); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w writer) btree(ctx context.Context, entries stream) (sizes []int64, err error) {
	var pages pageSummaries
	pages.min.reset(w.typ.wide)
	pages.max.reset(w.typ.wide)
	pages.last.reset(w.typ.wide)
	sizes = make([]int64, 2)
	sizes[0], err = w.file(pagesFile, pagesSchema(w.typ), func(out output) error {
		return each(ctx, entries, func(b *batch) error {
			pages.add(b)
			if b.null() {
				return out.write(column.Nulls(w.typ.DataType, len(b.ids)), uint64Array(slices.Clone(b.ids)))
			}
			return out.write(w.typ.array(&b.keys), uint64Array(slices.Clone(b.ids)))
		})
	})
	if err != nil {
		return nil, err
	}
	sizes[1], err = w.file(lookupFile, lookupSchema(w.typ), func(out output) error {
		out.SetMetadata("batch_size", []byte(strconv.Itoa(pageRows)))
		out.SetMetadata("range_partitioned", []byte("false"))
		return pages.write(w.typ, out)
	})
	return sizes, err
}

// pageSummaries gathers the rows of the lookup file.
type pageSummaries struct {
	rows, nulls int
	min, max    keys // those that are not NULL
	last        keys // the latest key, unless it has ended a page
}

func (p *pageSummaries) add(b *batch) {
	start := p.rows
	p.rows += len(b.ids)
	if b.null() {
		p.nulls = p.rows
		return
	}
	for i := (pageRows - start%pageRows) % pageRows; i < b.len(); i += pageRows {
		p.min.add(&b.keys, i, i+1)
	}
	for i := pageRows - 1 - start%pageRows; i < b.len(); i += pageRows {
		p.max.add(&b.keys, i, i+1)
	}
	p.last.reset(b.wide())
	if p.rows%pageRows != 0 {
		p.last.add(&b.keys, b.len()-1, b.len())
	}
}

func (p *pageSummaries) write(t keyType, out output) (err error) {
	pages := (p.rows + pageRows - 1) / pageRows
	if pages == 0 {
		return nil
	}
	p.max.add(&p.last, 0, p.last.len())
	var ends [2]arrow.Array
	for i, k := range []*keys{&p.min, &p.max} {
		ends[i], err = column.Concat([]arrow.Array{column.Nulls(t.DataType, pages-k.len()), t.array(k)})
		if err != nil {
			return err
		}
	}
	nulls, index := array.NewUint32Builder(memory.DefaultAllocator), array.NewUint32Builder(memory.DefaultAllocator)
	for page := range pages {
		nulls.Append(uint32(min(max(p.nulls-page*pageRows, 0), pageRows)))
		index.Append(uint32(page))
	}
	return out.write(ends[0], ends[1], nulls.NewArray(), index.NewArray())
}

func (w writer) bitmaps(ctx context.Context, entries stream) ([]int64, error) {
	size, err := w.file(bitmapsFile, bitmapsSchema(w.typ), func(out output) error {
		s := &bitmapWriter{typ: w.typ, out: out, encoded: array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary), parts: map[uint32]*roaring.Bitmap{}}
		s.keys.reset(w.typ.wide)
		err := each(ctx, entries, s.add)
		if err == nil {
			err = s.endBitmap(true)
		}
		out.SetMetadata("lance:index_stats", fmt.Appendf(nil, `{"num_bitmaps":%d}`, out.Rows()))
		return err
	})
	return []int64{size}, err
}

// bitmapWriter gathers the ids of each value.
type bitmapWriter struct {
	typ     keyType
	out     output
	keys    keys // those not yet written; the last is the current value
	encoded *array.BinaryBuilder

	parts map[uint32]*roaring.Bitmap // the current value's ids, by upper half
	lows  []uint32
	highs []uint32
	bytes []byte
}

func (s *bitmapWriter) add(b *batch) error {
	if b.null() {
		s.addIDs(b.ids)
		return nil
	}
	for i := 0; i < b.len(); {
		if last := s.keys.len() - 1; last < 0 || compare(&s.keys, last, &b.keys, i) != 0 {
			if err := s.endBitmap(false); err != nil {
				return err
			}
			s.keys.add(&b.keys, i, i+1)
		}
		end := gallop(&b.keys, i, &b.keys, i, 1)
		s.addIDs(b.ids[i:end])
		i = end
	}
	return nil
}

func (s *bitmapWriter) addIDs(ids []uint64) {
	for len(ids) > 0 {
		high := uint32(ids[0] >> 32)
		for s.lows = s.lows[:0]; len(ids) > 0 && uint32(ids[0]>>32) == high; ids = ids[1:] {
			s.lows = append(s.lows, uint32(ids[0]))
		}
		if s.parts[high] == nil {
			s.parts[high], s.highs = roaring.New(), append(s.highs, high)
		}
		s.parts[high].AddMany(s.lows)
	}
}

// endBitmap finishes the bitmap of the current value, if there is one. It writes the
// pending rows once they fill a batch, or if last is true.
func (s *bitmapWriter) endBitmap(last bool) error {
	if len(s.highs) == 0 {
		return nil
	}
	le := binary.LittleEndian
	slices.Sort(s.highs)
	s.bytes = le.AppendUint32(s.bytes[:0], uint32(len(s.highs)))
	for _, high := range s.highs {
		s.parts[high].RunOptimize()
		data, _ := s.parts[high].ToBytes() // it writes to memory
		s.bytes = append(le.AppendUint32(le.AppendUint32(s.bytes, high), uint32(len(data))), data...)
	}
	clear(s.parts)
	s.highs = s.highs[:0]
	s.encoded.Append(s.bytes)
	if s.keys.len() == 0 {
		return s.out.write(column.Nulls(s.typ.DataType, 1), s.encoded.NewArray())
	}
	if !last && s.keys.len() < batchRows && s.encoded.DataLen()+len(s.keys.bytes) < batchBytes {
		return nil
	}
	values := s.typ.array(&s.keys)
	s.keys.reset(s.typ.wide)
	return s.out.write(values, s.encoded.NewArray())
}
