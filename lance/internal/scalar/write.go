package scalar

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// pageRows is the size of the BTREE pages that graft writes.
const pageRows = 4096

// writer turns a stream into files.
type writer struct {
	*indexfile.Folder
	kind   Kind
	typ    keyType
	memory int64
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

func (w writer) btree(ctx context.Context, entries stream) error {
	var pages pageSummaries
	pages.min.reset(w.typ.wide)
	pages.max.reset(w.typ.wide)
	pages.last.reset(w.typ.wide)
	err := w.Write(pagesFile, pagesSchema(w.typ), w.memory, func(out indexfile.Output) error {
		return each(ctx, entries, func(b *batch) error {
			pages.add(b)
			if b.null() {
				return out.Append(column.Nulls(w.typ.DataType, len(b.ids)), uint64Array(slices.Clone(b.ids)))
			}
			return out.Append(w.typ.array(&b.keys), uint64Array(slices.Clone(b.ids)))
		})
	})
	if err != nil {
		return err
	}
	return w.Write(lookupFile, lookupSchema(w.typ), w.memory, func(out indexfile.Output) error {
		out.SetText("batch_size", strconv.Itoa(pageRows))
		out.SetText("range_partitioned", "false")
		return pages.write(w.typ, out)
	})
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

func (p *pageSummaries) write(t keyType, out indexfile.Output) (err error) {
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
	return out.Append(ends[0], ends[1], nulls.NewArray(), index.NewArray())
}

// bitmaps writes a set of ids for each key. nullLists has all NULL rows of a label index, or is nil.
func (w writer) bitmaps(ctx context.Context, entries stream, nullLists *indexfile.IDSet) error {
	return w.Write(w.kind.Files()[0], bitmapsSchema(w.kind, w.typ), w.memory, func(out indexfile.Output) error {
		s := &bitmapWriter{writer: w, out: out, encoded: array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)}
		s.keys.reset(w.typ.wide)
		err := each(ctx, entries, s.add)
		if err == nil {
			err = s.endBitmap(true)
		}
		if w.kind != Trigrams {
			out.SetText("lance:index_stats", fmt.Sprintf(`{"num_bitmaps":%d}`, out.Rows()))
		}
		if nullLists != nil {
			out.SetGlobal(nullListsKey, nullLists.AppendTo(nil, indexfile.Sized))
		}
		return err
	})
}

// bitmapWriter gathers the ids of each value.
type bitmapWriter struct {
	writer
	out     indexfile.Output
	keys    keys // those not yet written; the last is the current value
	encoded *array.BinaryBuilder

	ids   indexfile.IDSet // of the current value
	bytes []byte
}

func (s *bitmapWriter) add(b *batch) error {
	if b.null() {
		s.ids.Add(b.ids...)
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
		s.ids.Add(b.ids[i:end]...)
		i = end
	}
	return nil
}

// endBitmap finishes the bitmap of the current value, if there is one. It writes the
// pending rows once they fill a batch, or if last is true.
func (s *bitmapWriter) endBitmap(last bool) error {
	if s.ids.Empty() {
		return nil
	}
	s.bytes = s.ids.AppendTo(s.bytes[:0], s.kind.setLayout())
	s.ids.Clear()
	s.encoded.Append(s.bytes)
	if s.keys.len() == 0 {
		return s.out.Append(column.Nulls(s.typ.DataType, 1), s.encoded.NewArray())
	}
	if !last && s.keys.len() < batchRows && s.encoded.DataLen()+len(s.keys.bytes) < batchBytes {
		return nil
	}
	values := s.typ.array(&s.keys)
	s.keys.reset(s.typ.wide)
	return s.out.Append(values, s.encoded.NewArray())
}
