package scalar

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// The bounds of a batch.
const (
	batchRows  = 16 << 10
	batchBytes = 256 << 10
)

// batch is some entries in ascending order. Either all have keys, or all are
// NULL and none has.
type batch struct {
	keys
	ids []uint64
}

func (b *batch) null() bool { return b.len() < len(b.ids) }

func (b *batch) slice(lo, hi int) batch {
	if b.null() {
		return batch{ids: b.ids[lo:hi]}
	}
	return batch{b.keys.slice(lo, hi), b.ids[lo:hi]}
}

// stream returns its next batch, or an empty one at the end. NULLs come first.
// The caller may change a batch, which lasts until the next call.
type stream func(ctx context.Context) (batch, error)

func isDropped(id uint64) bool { return id == indexfile.Dropped }

func remapped(next stream, remap indexfile.Remap) stream {
	return func(ctx context.Context) (batch, error) {
		for {
			b, err := next(ctx)
			if err != nil || len(b.ids) == 0 {
				return b, err
			}
			remap(b.ids)
			b = b.withoutDropped()
			if len(b.ids) > 0 {
				return b, nil
			}
		}
	}
}

func (b *batch) withoutDropped() batch {
	n := slices.Index(b.ids, indexfile.Dropped)
	if n < 0 {
		return *b
	}
	if b.null() {
		return batch{ids: slices.DeleteFunc(b.ids, isDropped)}
	}
	words, ids, wide := b.words, b.ids[:b.len()], b.wide()
	for i := n; i < len(words); i++ {
		id, step := ids[i], 0
		if wide && id != indexfile.Dropped {
			b.offsets[n+1] = b.offsets[n] + int64(copy(b.bytes[b.offsets[n]:], b.at(i)))
		}
		words[n], ids[n] = words[i], id
		if id != indexfile.Dropped {
			step = 1
		}
		n += step
	}
	return b.slice(0, n)
}

// merged joins streams in a tree of two-way merges.
func merged(streams []stream, wide bool) stream {
	switch len(streams) {
	case 0:
		return func(context.Context) (batch, error) { return batch{}, nil }
	case 1:
		return streams[0]
	}
	half := len(streams) / 2
	m := &merger{wide: wide, inputs: [2]stream{merged(streams[:half], wide), merged(streams[half:], wide)}}
	return m.next
}

type merger struct {
	wide   bool
	inputs [2]stream // nil once ended
	heads  [2]batch
	out    batch
}

func (m *merger) next(ctx context.Context) (_ batch, err error) {
	for side, input := range m.inputs {
		if input != nil && len(m.heads[side].ids) == 0 {
			m.heads[side], err = input(ctx)
			if err != nil {
				return batch{}, err
			}
			if len(m.heads[side].ids) == 0 {
				m.inputs[side] = nil
			}
		}
	}
	a, b := &m.heads[0], &m.heads[1]
	var first *batch
	switch {
	case a.null() || len(b.ids) == 0:
		first = a
	case b.null() || len(a.ids) == 0:
		first = b
	case compare(&a.keys, a.len()-1, &b.keys, 0) <= 0:
		first = a
	case compare(&b.keys, b.len()-1, &a.keys, 0) < 0:
		first = b
	}
	if first != nil {
		whole := *first
		*first = batch{}
		return whole, nil
	}
	m.out.reset(m.wide)
	m.out.ids = m.out.ids[:0]
	var i, j int
	if m.wide {
		i, j = m.interleaveWide(a, b)
	} else {
		i, j = m.interleave(a, b)
	}
	*a, *b = a.slice(i, a.len()), b.slice(j, b.len())
	return m.out, nil
}

// interleave merges until an input ends or the output is full, and says how far
// it got in each input. Which side is next is unpredictable, so it does not branch.
func (m *merger) interleave(a, b *batch) (i, j int) {
	n := min(a.len()+b.len(), batchRows)
	words, ids := grow(&m.out.words, n), grow(&m.out.ids, n)
	aWords, aIDs, bWords, bIDs := a.words, a.ids[:a.len()], b.words, b.ids[:b.len()]
	for k := 0; k < n && i < len(aWords) && j < len(bWords); k++ {
		x, y, step := aWords[i], bWords[j], 0
		if y < x {
			step = 1
		}
		mask := -uint64(step)
		words[k], ids[k] = x&^mask|y&mask, aIDs[i]&^mask|bIDs[j]&mask
		i, j = i+1-step, j+step
	}
	m.out = m.out.slice(0, i+j)
	return i, j
}

func (m *merger) interleaveWide(a, b *batch) (i, j int) {
	out := &m.out
	for i < a.len() && j < b.len() && i+j < batchRows && len(out.bytes) < batchBytes {
		from, at := a, i
		if compare(&b.keys, j, &a.keys, i) < 0 {
			from, at, j = b, j, j+1
		} else {
			i++
		}
		out.words, out.ids, out.bytes = append(out.words, from.words[at]), append(out.ids, from.ids[at]), append(out.bytes, from.at(at)...)
		out.offsets = append(out.offsets, int64(len(out.bytes)))
	}
	return i, j
}

func (b *btree) entries() (stream, error) {
	values, err := b.data.Column("values")
	if err != nil {
		return nil, err
	}
	ids, err := b.data.Column("ids")
	if err != nil {
		return nil, err
	}
	step, row := rowsPerBatch(b.data, values), 0
	var out, last keys
	return func(context.Context) (_ batch, err error) {
		start, end := row, b.rows
		if start < b.nulls {
			end = b.nulls
		}
		row = min(start+step, end)
		if row == start {
			return batch{}, nil
		}
		var v, i arrow.Array
		v, err = values.Borrow(int64(start), row-start)
		if err == nil {
			i, err = ids.Borrow(int64(start), row-start)
		}
		if err != nil {
			return batch{}, err
		}
		if start < b.nulls && v.NullN() == v.Len() {
			return batch{ids: column.ValuesOf[uint64](i)}, nil
		}
		out.reset(b.typ.wide)
		b.typ.add(&out, v)
		if start < b.nulls || v.NullN() > 0 || !ascends(&out) || last.len() > 0 && compare(&last, 0, &out, 0) > 0 {
			return batch{}, b.data.Damaged("its values are out of order")
		}
		last.reset(b.typ.wide)
		last.add(&out, out.len()-1, out.len())
		return batch{out, column.ValuesOf[uint64](i)}, nil
	}, nil
}

func ascends(k *keys) bool {
	for i := 1; i < k.len(); i++ {
		if k.words[i-1] >= k.words[i] && compare(k, i-1, k, i) > 0 {
			return false
		}
	}
	return true
}

// entries holds one batch of keys at a time. It needs a segment of which batchesAscend is true.
func (b *bitmaps) entries() (stream, error) {
	nextBatch, err := b.sortedBatches()
	current := merged(nil, b.typ.wide)
	return func(ctx context.Context) (batch, error) {
		for current != nil {
			some, err := current(ctx)
			if err != nil || len(some.ids) > 0 {
				return some, err
			}
			current, err = nextBatch()
			if err != nil {
				return batch{}, err
			}
		}
		return batch{}, nil
	}, err
}

// batchesAscend says whether the streams of sortedBatches, one after another, are in order. They
// are in all segments that graft writes, but the format does not promise it.
func (b *bitmaps) batchesAscend(ctx context.Context) (bool, error) {
	keyColumn, err := b.data.Column(b.keyColumn)
	if err != nil || b.data.Rows <= int64(rowsPerBatch(b.data, keyColumn)) {
		return true, err
	}
	ordered := true
	var k, last keys
	err = b.eachKeyBatch(func(start int64, values arrow.Array) error {
		valid, err := column.DropNulls(values)
		if err != nil {
			return err
		}
		ordered = ordered && (start == 0 || values.NullN() == 0)
		if ordered && valid.Len() > 0 {
			k.reset(b.typ.wide)
			b.typ.add(&k, valid)
			ordered = ascends(&k) && (last.len() == 0 || compare(&last, 0, &k, 0) <= 0)
			last.reset(b.typ.wide)
			last.add(&k, k.len()-1, k.len())
		}
		return ctx.Err()
	})
	return ordered, err
}

// sortedBatches returns a function that gives the entries of each batch of keys in turn, and then nil.
func (b *bitmaps) sortedBatches() (func() (stream, error), error) {
	keyColumn, err := b.data.Column(b.keyColumn)
	if err != nil {
		return nil, err
	}
	setColumn, err := b.data.Column(b.setColumn)
	if err != nil {
		return nil, err
	}
	step := int64(rowsPerBatch(b.data, keyColumn))
	var start int64
	var sorter radixSorter
	return func() (stream, error) {
		if start == b.data.Rows {
			return nil, nil
		}
		values, err := keyColumn.Read(start, int(min(step, b.data.Rows-start)))
		if err != nil {
			return nil, err
		}
		e := &bitmapEntries{keys: b.typ.keysOf(values), nulls: values.NullN(), at: -1}
		e.rows = nullsFirst(values, sorter.sortKeys(e.keys))
		inFile := make([]uint32, len(e.rows))
		for i, row := range e.rows {
			inFile[i] = uint32(start) + row
		}
		start += int64(values.Len())
		e.next = b.bitmapsIn(setColumn, inFile)
		return e.batch, nil
	}, nil
}

// nullsFirst lists the rows of values that are NULL, and then the others in their sorted order.
func nullsFirst(values arrow.Array, sorted []pair) []uint32 {
	rows := make([]uint32, 0, values.Len())
	for i := range values.Len() {
		if values.IsNull(i) {
			rows = append(rows, uint32(i))
		}
	}
	for _, p := range sorted {
		if values.IsValid(int(p.payload)) {
			rows = append(rows, uint32(p.payload))
		}
	}
	return rows
}

// bitmapEntries turns the rows of a bitmap index into entries.
type bitmapEntries struct {
	next  func(context.Context) ([]indexfile.Group, error)
	keys  *keys
	rows  []uint32 // in the order of their keys
	nulls int      // how many of rows are NULL

	at    int               // in rows
	parts []indexfile.Group // what is left of that row's bitmap
	rest  func(ids []uint64) int
	out   batch
}

func (e *bitmapEntries) batch(ctx context.Context) (_ batch, err error) {
	out := &e.out
	out.reset(e.keys.wide())
	for out.ids = out.ids[:0]; len(out.ids) < batchRows && len(out.bytes) < batchBytes && !out.null(); {
		switch {
		case e.rest != nil:
			e.expand()
		case len(e.parts) > 0:
			each, high := e.parts[0].Low.ManyIterator(), e.parts[0].High
			e.parts, e.rest = e.parts[1:], func(ids []uint64) int { return each.NextMany64(high, ids) }
		case e.at+1 == len(e.rows):
			return *out, nil
		default:
			e.parts, err = e.next(ctx)
			if err != nil {
				return batch{}, err
			}
			e.at++
		}
	}
	return *out, nil
}

// expand adds a few more entries of the current group.
func (e *bitmapEntries) expand() {
	const most = 256
	out, row, before := &e.out, int(e.rows[e.at]), len(e.out.ids)
	room := most
	if e.at >= e.nulls && e.keys.wide() {
		room = min(most, 1+batchBytes/(1+len(e.keys.at(row))))
	}
	n := e.rest(grow(&out.ids, room))
	out.ids = out.ids[:before+n]
	if n < room {
		e.rest = nil
	}
	for ; n > 0 && e.at >= e.nulls; n-- {
		out.add(e.keys, row, row+1)
	}
}
