package encode

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// In format 2.0 every field has a column, and a page is a tree of array encodings
// whose leaves name its buffers. Fixed-width values are flat, after a validity
// bitmap if they need one. Strings and lists store the u64 end of each value, to
// which a NULL adds an adjustment larger than any end. A struct's column has one
// page, with nothing but a row count, and so a struct cannot be NULL.

// encodeArrays makes a page for n and for each field below it.
func (e *encoder) encodeArrays(n *node, spans []span) error {
	p := arrayPage{page: page{column: n, rows: countSpans(spans)}, e: e}
	if p.rows == 0 {
		return nil
	}
	var valid []byte
	if n.kind != kindNull {
		valid = e.validity(spans)
	}
	switch {
	case valid != nil && !n.field.Nullable:
		return n.errNull()
	case n.field.IsBlob():
		return e.encodeBlobArray(&p, spans, valid)
	case valid != nil && (n.kind == kindStruct || n.kind == kindPacked):
		return fault.Input("column %q has a NULL struct, which Lance format 2.0 cannot store; use a table of format 2.1 or later", n.field.Path())
	}

	var items []span
	switch n.kind {
	case kindStruct:
	case kindNull:
		p.encoding = allNulls()
	case kindList:
		p.encoding, items = p.list(spans, valid)
	default:
		v, err := e.gather(n, spans, valid)
		if err != nil {
			return err
		}
		p.encoding, err = p.leaf(n, v)
		if err != nil {
			return err
		}
	}
	e.job.pages = append(e.job.pages, p.page)
	if n.isLeaf() {
		return nil
	}
	for i, child := range n.children {
		if n.kind == kindStruct {
			items = childSpans(spans, i)
		}
		if err := e.encodeArrays(child, items); err != nil {
			return err
		}
	}
	return nil
}

// closingPages returns the page of each struct column, and an empty page for a
// packed struct that has no other, since Lance tells the two apart by their first.
func closingPages(plan *plan, rows []int64) (pages []page) {
	for i, n := range plan.columns {
		p := arrayPage{page: page{column: n, rows: int(rows[i])}}
		switch {
		case n.kind == kindStruct:
			p.encoding = &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Struct{Struct: &pb.ArrayStruct{}}}
		case n.kind == kindPacked && p.rows == 0:
			p.encoding = p.packed(n, &values{})
		default:
			continue
		}
		pages = append(pages, p.page)
	}
	return pages
}

// arrayPage collects a page's buffers as its encodings are made.
type arrayPage struct {
	page
	e *encoder
}

func (p *arrayPage) leaf(n *node, v *values) (*pb.ArrayEncoding, error) {
	d := &p.e.dictionary
	switch {
	case n.indexWidth > 0:
		return p.declaredDictionary(n, v)
	case n.kind == kindPacked:
		return p.packed(n, v), nil
	case n.kind != kindBytes && v.present() == 0:
		return allNulls(), nil
	case n.field.Plain().Type.ID() == arrow.STRING && n.offsetWidth == 4 && v.count >= 64 &&
		d.build(v, min(math.MaxUint8, v.count/2), math.MaxInt):
		// In a dictionary that the writer chose, index 0 is NULL.
		if d.len() == 0 {
			d.index(nil) // Lance never writes an empty one
		}
		indices := p.e.pooled.take(v.count)
		for i, index := range d.indices {
			if v.isNull(i) {
				indices = append(indices, 0)
			} else {
				indices = append(indices, byte(index+1))
			}
		}
		return p.dictionary(n, fixedValues(indices, 1), d.entries(n)), nil
	}
	return p.plain(n, v), nil
}

// entries returns a copy of the dictionary's values.
func (d *dictionary) entries(n *node) *values {
	if n.kind == kindBytes {
		return variableValues(slices.Clone(d.data), slices.Clone(d.offsets))
	}
	return fixedValues(slices.Clone(d.data), n.width)
}

// declaredDictionary stores NULL as one more entry.
func (p *arrayPage) declaredDictionary(n *node, v *values) (encoding *pb.ArrayEncoding, err error) {
	d := &p.e.dictionary
	p.entries, err = d.buildDeclared(n, v)
	if err != nil {
		return nil, err
	}
	var valid []byte
	if v.valid != nil {
		null := d.len()
		if null == n.maxEntries {
			return nil, n.errTooManyEntries()
		}
		for i, flag := range v.valid {
			if flag == 0 {
				d.indices[i] = uint32(null)
			}
		}
		d.data = append(d.data, make([]byte, n.width)...)
		d.offsets = append(d.offsets, int32(len(d.data)))
		valid = append(slices.Repeat([]byte{1}, null), 0)
	}
	entries, indices := d.entries(n), d.indexValues(n.indexWidth)
	entries.valid = valid
	indices.parts[0].data = append(p.e.pooled.take(indices.size), indices.parts[0].data...)
	return p.dictionary(n, indices, entries), nil
}

func (p *arrayPage) dictionary(n *node, indices, entries *values) *pb.ArrayEncoding {
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Dictionary{Dictionary: &pb.ArrayDictionary{
		Indices:            noNulls(p.flat(8*indices.width, indices.buffer())),
		Items:              p.plain(n, entries),
		NumDictionaryItems: uint32(entries.count),
	}}}
}

func (p *arrayPage) plain(n *node, v *values) *pb.ArrayEncoding {
	if n.kind == kindBytes {
		return p.binary(n, v)
	}
	return p.nullable(v.valid, func() *pb.ArrayEncoding { return p.fixed(n, v, 0) })
}

// fixed describes the values of n from the given dimension inward.
func (p *arrayPage) fixed(n *node, v *values, depth int) *pb.ArrayEncoding {
	switch {
	case depth < len(n.dimensions):
		items := p.nullable(v.items[depth], func() *pb.ArrayEncoding { return p.fixed(n, v, depth+1) })
		list := &pb.ArrayFixedSizeList{Dimension: uint32(n.dimensions[depth]), Items: items}
		return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_FixedSizeList{FixedSizeList: list}}
	case n.boolean:
		return p.bitmap(v.parts[0].data)
	}
	return p.flat(n.itemBits(), v.buffer())
}

func (p *arrayPage) packed(n *node, v *values) *pb.ArrayEncoding {
	packed := &pb.ArrayPackedStruct{Buffer: p.add(v.buffer())}
	for _, child := range n.children {
		var unstored arrayPage
		packed.Inner = append(packed.Inner, unstored.plain(child, &values{items: make([][]byte, len(child.dimensions))}))
	}
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_PackedStruct{PackedStruct: packed}}
}

func (p *arrayPage) binary(n *node, v *values) *pb.ArrayEncoding {
	ends, size := p.e.pooled.take(8*v.count), 0
	for _, part := range v.parts {
		ends = appendOffsets(ends, part.offsets[1:], size-int(part.offsets[0]), 8)
		size += len(part.bytes())
	}
	binary := &pb.ArrayBinary{Indices: p.ends(ends, v.valid, size), NullAdjustment: uint64(size + 1)}
	if n.scheme.compresses() && n.indexWidth == 0 && size > 0 && size <= maxFSSTBytes {
		p.e.text = p.e.text[:0]
		for _, part := range v.buffer() {
			p.e.text = append(p.e.text, part...)
		}
		binary.Bytes = p.flat(8, buffer{p.e.compressor.append(n.scheme, p.e.pooled.take(size), p.e.text)})
		binary.Bytes.GetFlat().Compression = &pb.ArrayCompression{Scheme: string(n.scheme)}
	} else {
		binary.Bytes = p.flat(8, v.buffer())
	}
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Binary{Binary: binary}}
}

// list also returns the items of the lists that are not NULL.
func (p *arrayPage) list(spans []span, valid []byte) (*pb.ArrayEncoding, []span) {
	var items []span
	ends, count := p.e.pooled.take(8*p.rows), 0
	for _, s := range spans {
		o, child := offsetsOf(s.data), s.data.Children()[0]
		for i := s.from; i < s.to; i++ {
			if own := (span{child, o.at(i), o.at(i + 1)}); valid == nil || valid[len(ends)/8] != 0 {
				items, count = appendSpan(items, own), count+own.len()
			}
			ends = le.AppendUint64(ends, uint64(count))
		}
	}
	list := &pb.ArrayList{Offsets: p.ends(ends, valid, count), NullOffsetAdjustment: uint64(count + 1), NumItems: uint64(count)}
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_List{List: list}}, items
}

// ends marks the NULLs among u64 ends, the last of which is given, and stores them.
func (p *arrayPage) ends(ends, valid []byte, last int) *pb.ArrayEncoding {
	words := arrow.GetData[uint64](ends)
	for i, flag := range valid {
		words[i] += uint64(1-flag) * uint64(last+1)
	}
	return noNulls(p.flat(64, buffer{ends}))
}

func (p *arrayPage) add(b buffer) *pb.ArrayBuffer {
	p.buffers = append(p.buffers, b)
	return &pb.ArrayBuffer{BufferIndex: uint32(len(p.buffers) - 1)}
}

func (p *arrayPage) flat(bits int, b buffer) *pb.ArrayEncoding {
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Flat{Flat: &pb.ArrayFlat{BitsPerValue: uint64(bits), Buffer: p.add(b)}}}
}

func (p *arrayPage) bitmap(flags []byte) *pb.ArrayEncoding {
	return p.flat(1, buffer{column.AppendBits(p.e.pooled.take(len(flags)/8+1), flags)})
}

// nullable takes the values as a function, so that their buffers follow the bitmap.
func (p *arrayPage) nullable(valid []byte, values func() *pb.ArrayEncoding) *pb.ArrayEncoding {
	if valid == nil {
		return noNulls(values())
	}
	some := &pb.ArrayNullable_SomeNull{Validity: p.bitmap(valid), Values: values()}
	return nullability(&pb.ArrayNullable{Nullability: &pb.ArrayNullable_SomeNulls{SomeNulls: some}})
}

func noNulls(values *pb.ArrayEncoding) *pb.ArrayEncoding {
	return nullability(&pb.ArrayNullable{Nullability: &pb.ArrayNullable_NoNulls{NoNulls: &pb.ArrayNullable_NoNull{Values: values}}})
}

func allNulls() *pb.ArrayEncoding {
	return nullability(&pb.ArrayNullable{Nullability: &pb.ArrayNullable_AllNulls{AllNulls: &pb.ArrayNullable_AllNull{}}})
}

func nullability(n *pb.ArrayNullable) *pb.ArrayEncoding {
	return &pb.ArrayEncoding{Kind: &pb.ArrayEncoding_Nullable{Nullable: n}}
}
