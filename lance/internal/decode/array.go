package decode

import (
	"fmt"
	"strings"

	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// arrayPage is a page of format 2.0, or a part of one. Its encoding is a tree
// whose leaves are flat buffers, much like those of an Arrow array.
type arrayPage func(dst *vector, sel []span) error

func (a arrayPage) read(dst *vector, sel []span) error { return a(dst, sel) }

// arrayOpener turns the encodings of one page into readers.
type arrayOpener struct {
	*storedColumn
	buffers []file.Span
}

func (s *storedColumn) openArray(i int) (page, error) {
	var encoding pb.ArrayEncoding
	if err := s.file.PageEncoding(&s.column.Pages[i], &encoding); err != nil {
		return nil, err
	}
	o := arrayOpener{s, s.column.Pages[i].Buffers}
	if s.node.values.kind == kindList {
		return o.list(encoding.GetList(), i)
	}
	return o.array(&encoding, s.node.values)
}

func (o arrayOpener) array(encoding *pb.ArrayEncoding, shape *vector) (arrayPage, error) {
	switch e := encoding.GetKind().(type) {
	case *pb.ArrayEncoding_Flat:
		return o.flat(e.Flat, shape)
	case *pb.ArrayEncoding_Nullable:
		return o.nullable(e.Nullable, shape)
	case *pb.ArrayEncoding_FixedSizeList:
		return o.fixedList(e.FixedSizeList, shape)
	case *pb.ArrayEncoding_Binary:
		return o.binary(e.Binary, shape)
	case *pb.ArrayEncoding_Fsst:
		return o.symbols(e.Fsst, shape)
	case *pb.ArrayEncoding_Dictionary:
		return o.dictionary(e.Dictionary, shape)
	case *pb.ArrayEncoding_PackedStruct:
		return o.packedStruct(e.PackedStruct, shape)
	case *pb.ArrayEncoding_Struct:
		return func(dst *vector, sel []span) error { dst.n += total(sel); return nil },
			require(shape.kind == kindStruct && len(shape.children) == 0)
	case nil, *pb.ArrayEncoding_List:
		return nil, errType
	}
	m := encoding.ProtoReflect()
	return nil, unsupported(fmt.Sprintf("the experimental encoding %s", m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Name()))
}

func (o arrayOpener) buffer(b *pb.ArrayBuffer) (file.Span, error) {
	if b.GetBufferType() != 0 {
		return file.Span{}, unsupported("a buffer outside its page")
	}
	if int(b.GetBufferIndex()) >= len(o.buffers) {
		return file.Span{}, errBuffers
	}
	return o.buffers[b.GetBufferIndex()], nil
}

func (o arrayOpener) flat(e *pb.ArrayFlat, shape *vector) (arrayPage, error) {
	buffer, err := o.buffer(e.GetBuffer())
	if err != nil {
		return nil, err
	}
	bits := e.GetBitsPerValue()
	if err := require(shape.kind == kindBit && bits == 1 || shape.kind == kindFixed && bits == uint64(8*shape.width)); err != nil {
		return nil, err
	}
	scheme := e.GetCompression().GetScheme()
	if shape.kind == kindFixed && (scheme == "" || scheme == "none") {
		return func(dst *vector, sel []span) (err error) {
			dst.n += total(sel)
			dst.data, err = o.gather(dst.data, buffer, dst.width, sel)
			return err
		}, nil
	}
	// Bitmaps are small and compressed buffers have no parts, so both are loaded whole.
	data, err := o.file.Bytes(buffer)
	if err != nil {
		return nil, err
	}
	switch scheme {
	case "", "none":
	case "zstd":
		data, err = decompressZstd(nil, data)
	case "lz4":
		data, err = decompressLZ4(nil, data)
	default:
		err = unsupported(fmt.Sprintf("the compression scheme %.40q", scheme))
	}
	buffers := [][]byte{data}
	return func(dst *vector, sel []span) error {
		if len(sel) == 0 {
			return nil
		}
		return flat{}.decode(dst, buffers, sel[len(sel)-1].hi, sel)
	}, err
}

func (o arrayOpener) nullable(e *pb.ArrayNullable, shape *vector) (arrayPage, error) {
	switch {
	case e.GetNoNulls() != nil:
		return o.array(e.GetNoNulls().GetValues(), shape)
	case e.GetAllNulls() != nil:
		return func(dst *vector, sel []span) error { dst.appendNulls(total(sel)); return nil }, nil
	}
	valid := &vector{kind: kindBit}
	validity, err := o.array(e.GetSomeNulls().GetValidity(), valid)
	if err != nil {
		return nil, err
	}
	values, err := o.array(e.GetSomeNulls().GetValues(), shape)
	return func(dst *vector, sel []span) error {
		valid.reset()
		if err := validity(valid, sel); err != nil {
			return err
		}
		dst.applyValidity(dst.n, valid.data, span{0, valid.n})
		return values(dst, sel)
	}, err
}

func (o arrayOpener) fixedList(e *pb.ArrayFixedSizeList, shape *vector) (arrayPage, error) {
	if shape.kind != kindFixedList || int(e.GetDimension()) != shape.width {
		return nil, errType
	}
	items, err := o.array(e.GetItems(), shape.children[0])
	var scaled []span
	return func(dst *vector, sel []span) error {
		dst.n += total(sel)
		scaled = scale(scaled, sel, dst.width)
		return items(dst.children[0], scaled)
	}, err
}

// extents reads the u64 end offsets of strings or lists. That of a NULL has the
// adjustment added to it.
type extents struct {
	page       arrayPage
	adjustment uint64
	ends       *vector
	sel        []span
}

func (o arrayOpener) extents(e *pb.ArrayEncoding, adjustment uint64) (_ *extents, err error) {
	x := &extents{adjustment: adjustment, ends: fixedVector(8)}
	x.page, err = o.array(e, x.ends)
	return x, err
}

// read appends the offsets and nulls of the selected rows to dst, and what they
// cover, moved by base, to covered. No offset may exceed limit.
func (x *extents) read(dst *vector, sel, covered []span, base int, limit uint64) ([]span, error) {
	x.sel = x.sel[:0]
	for _, s := range sel {
		x.sel = append(x.sel, span{max(s.lo-1, 0), s.hi})
	}
	x.ends.reset()
	if err := x.page(x.ends, x.sel); err != nil {
		return nil, err
	}
	ends, floor := view[uint64](x.ends.data), uint64(0)
	for _, s := range sel {
		first := uint64(0)
		if s.lo > 0 {
			first, ends = ends[0], ends[1:]
			if first >= x.adjustment {
				first -= x.adjustment
			}
		}
		if first < floor {
			return nil, errOffsets
		}
		floor = first
		shift := dst.offsets[dst.n] - int64(first)
		out := extend(&dst.offsets, s.len())
		for i, end := range ends[:s.len()] {
			if end >= x.adjustment {
				end -= x.adjustment
				dst.setNull(dst.n + i)
			}
			if end < floor || end > limit {
				return nil, errOffsets
			}
			out[i], floor = int64(end)+shift, end
		}
		dst.n, ends = dst.n+s.len(), ends[s.len():]
		covered = addSpan(covered, base+int(first), base+int(floor))
	}
	return covered, nil
}

// maxItems bounds the items or bytes of a page, so that sums cannot overflow.
const maxItems = 1 << 40

func (o arrayOpener) binary(e *pb.ArrayBinary, shape *vector) (arrayPage, error) {
	if shape.kind != kindVariable {
		return nil, errType
	}
	x, err := o.extents(e.GetIndices(), e.GetNullAdjustment())
	if err != nil {
		return nil, err
	}
	text := fixedVector(1)
	if e.GetBytes().GetFlat() == nil {
		return nil, unsupported("string bytes that are not flat")
	}
	bytes, err := o.array(e.GetBytes(), text)
	var covered []span
	return func(dst *vector, sel []span) (err error) {
		covered, err = x.read(dst, sel, covered[:0], 0, maxItems)
		if err != nil {
			return err
		}
		text.data = dst.data
		err = bytes(text, covered)
		dst.data, text.data = text.data, nil
		return err
	}, err
}

// list reads a page of list offsets. They count from the page's first item,
// which follows the items of all earlier pages in the child's column.
func (o arrayOpener) list(e *pb.ArrayList, index int) (arrayPage, error) {
	s := o.storedColumn
	if s.itemStarts == nil {
		s.itemStarts = []int{0}
	}
	for i := len(s.itemStarts) - 1; i <= index; i++ {
		var earlier pb.ArrayEncoding
		if err := s.file.PageEncoding(&s.column.Pages[i], &earlier); err != nil {
			return nil, err
		}
		if earlier.GetList() == nil || earlier.GetList().GetNumItems() > uint64(maxItems-s.itemStarts[i]) {
			return nil, errType
		}
		s.itemStarts = append(s.itemStarts, s.itemStarts[i]+int(earlier.GetList().GetNumItems()))
	}
	x, err := o.extents(e.GetOffsets(), e.GetNullOffsetAdjustment())
	return func(dst *vector, sel []span) (err error) {
		s.items, err = x.read(dst, sel, s.items, s.itemStarts[index], e.GetNumItems())
		return err
	}, err
}

func (o arrayOpener) symbols(e *pb.ArrayFsst, shape *vector) (arrayPage, error) {
	table, err := parseSymbols(e.GetSymbolTable())
	if err != nil {
		return nil, err
	}
	if shape.kind != kindVariable {
		return nil, errType
	}
	codes := variableVector()
	inner, err := o.array(e.GetBinary(), codes)
	return func(dst *vector, sel []span) error {
		codes.reset()
		if err := inner(codes, sel); err != nil {
			return err
		}
		for i := range min(codes.n, 8*len(codes.nulls)) {
			if codes.isNull(i) {
				dst.setNull(dst.n + i)
			}
		}
		return expandSymbols(dst, table, codes.data, codes.offsets)
	}, err
}

// dictionary reads indices into a list of entries. If the column is not declared
// as a dictionary, index 0 is NULL and the entries count from 1.
func (o arrayOpener) dictionary(e *pb.ArrayDictionary, shape *vector) (arrayPage, error) {
	entries := shape.blank()
	if !strings.HasPrefix(o.node.field.Proto().GetLogicalType(), "dict:") {
		entries.appendNulls(1)
	}
	items, err := o.array(e.GetItems(), entries)
	if err != nil {
		return nil, err
	}
	if count := int(e.GetNumDictionaryItems()); int64(count) > 8*o.file.Size() {
		return nil, errCount
	} else if err := items(entries, addSpan(nil, 0, count)); err != nil {
		return nil, err
	}
	indexEncoding := e.GetIndices()
	if inner := indexEncoding.GetNullable().GetNoNulls(); inner != nil {
		indexEncoding = inner.GetValues()
	}
	indices := fixedVector(int(indexEncoding.GetFlat().GetBitsPerValue() / 8))
	if !isWordSize(indices.width) {
		return nil, unsupported("dictionary indices that are not flat")
	}
	inner, err := o.array(indexEncoding, indices)
	return func(dst *vector, sel []span) error {
		indices.reset()
		if err := inner(indices, sel); err != nil {
			return err
		}
		return dst.lookUp(entries, indices)
	}, err
}

func (o arrayOpener) packedStruct(e *pb.ArrayPackedStruct, shape *vector) (arrayPage, error) {
	buffer, err := o.buffer(e.GetBuffer())
	if err != nil {
		return nil, err
	}
	bits := make([]uint64, len(e.GetInner()))
	for i, inner := range e.GetInner() {
		bits[i] = packedBits(inner)
	}
	width, err := packedWidth(shape, bits)
	rows := fixedVector(width)
	return func(dst *vector, sel []span) (err error) {
		rows.n = total(sel)
		rows.data, err = o.gather(rows.data[:0], buffer, width, sel)
		if err == nil {
			unpackStructs(dst, rows)
		}
		return err
	}, err
}

// packedBits returns the width of a packed struct's child, or 0.
func packedBits(e *pb.ArrayEncoding) uint64 {
	switch {
	case e.GetNullable().GetNoNulls() != nil:
		return packedBits(e.GetNullable().GetNoNulls().GetValues())
	case e.GetNullable().GetSomeNulls() != nil:
		return packedBits(e.GetNullable().GetSomeNulls().GetValues())
	case e.GetFixedSizeList() != nil:
		return uint64(e.GetFixedSizeList().GetDimension()) * packedBits(e.GetFixedSizeList().GetItems())
	}
	return e.GetFlat().GetBitsPerValue()
}
