package decode

import "github.com/lakegraft/graft/lance/internal/pb"

// newExpander prepares an encoding that works value by value, as those of
// full-zip pages do. stored is the shape of its input.
func newExpander(encoding *pb.CompressiveEncoding, shape, stored *vector) (expander, error) {
	if stored.kind == kindFixed {
		return newFixedExpander(encoding, shape, stored.width)
	}
	if packed := encoding.GetVariablePackedStruct(); packed != nil {
		return variableStructs(packed, shape)
	}
	if shape.kind != kindVariable {
		return nil, errType
	}
	switch e := encoding.GetCompression().(type) {
	case *pb.CompressiveEncoding_Variable:
		return func(dst, src *vector) error {
			for i := range src.n {
				dst.appendValue(src.value(i))
			}
			return nil
		}, nil
	case *pb.CompressiveEncoding_Fsst:
		if inner := e.Fsst.GetValues(); inner.GetVariable() == nil {
			return nil, misplaced(inner)
		}
		table, err := parseSymbols(e.Fsst.GetSymbolTable())
		return func(dst, src *vector) error { return expandSymbols(dst, table, src.data, src.offsets) }, err
	case *pb.CompressiveEncoding_General:
		if inner := e.General.GetValues(); inner.GetVariable() == nil {
			return nil, misplaced(inner)
		}
		inflate, err := inflaterOf(e.General.GetCompression())
		return func(dst, src *vector) (err error) {
			for i := 0; i < src.n && err == nil; i++ {
				if value := src.value(i); len(value) > 0 {
					dst.data, err = inflate(dst.data, value)
				}
				dst.endValue()
			}
			return err
		}, err
	}
	return nil, misplaced(encoding)
}

func newFixedExpander(encoding *pb.CompressiveEncoding, shape *vector, width int) (expander, error) {
	if packed := encoding.GetPackedStruct(); packed != nil {
		if packed.GetValues().GetFlat() == nil {
			return nil, misplaced(packed.GetValues())
		}
		size, err := packedWidth(shape, packed.GetBitsPerValue())
		if err != nil {
			return nil, err
		}
		return func(dst, src *vector) error { unpackStructs(dst, src); return nil }, require(size == width)
	}
	// A value is a bitmap for each level of fixed-size lists that has NULL items,
	// each padded to a byte, and then the innermost items.
	var nullable []bool
	items, size := 1, 0
	for list := encoding.GetFixedSizeList(); list != nil; list = encoding.GetFixedSizeList() {
		if items *= shape.width; shape.kind != kindFixedList || list.GetItemsPerValue() != uint64(shape.width) || items > maxBytes {
			return nil, errType
		}
		if nullable = append(nullable, list.GetHasValidity()); list.GetHasValidity() {
			size += (items + 7) / 8
		}
		encoding, shape = list.GetValues(), shape.children[0]
	}
	switch bits := flatBits(encoding); {
	case bits < 0:
		return nil, misplaced(encoding)
	case shape.kind == kindFixed && bits == 8*shape.width, shape.kind == kindBit && bits == 1:
		size += (items*bits + 7) / 8
	default:
		return nil, errType
	}
	return func(dst, src *vector) error {
		for i := range src.n {
			appendZipped(dst, src.data[i*width:][:width], nullable)
		}
		return nil
	}, require(size == width)
}

func appendZipped(v *vector, value []byte, nullable []bool) {
	items := 1
	for _, hasValidity := range nullable {
		v.n += items
		items, v = items*v.width, v.children[0]
		if hasValidity {
			v.applyValidity(v.n, value, span{0, items})
			value = value[(items+7)/8:]
		}
	}
	if v.kind == kindBit {
		v.appendBits(value, span{0, items})
		return
	}
	copy(extend(&v.data, len(value)), value)
	v.n += items
}
