package decode

import "github.com/lakegraft/graft/lance/internal/pb"

// newValueDecoder prepares an encoding that works value by value, as those of
// full-zip pages do. stored is the shape of its input.
func newValueDecoder(encoding *pb.CompressiveEncoding, shape, stored *vector) (valueDecoder, error) {
	if stored.kind == kindFixed {
		return newFixedValueDecoder(encoding, shape, stored.width)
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
		decompress, err := decompressorOf(e.General.GetCompression())
		return func(dst, src *vector) (err error) {
			for i := 0; i < src.n && err == nil; i++ {
				if value := src.value(i); len(value) > 0 {
					dst.data, err = decompress(dst.data, value)
				}
				dst.endValue()
				if err == nil {
					err = dst.checkRoom(0)
				}
			}
			return err
		}, err
	}
	return nil, misplaced(encoding)
}

func newFixedValueDecoder(encoding *pb.CompressiveEncoding, shape *vector, width int) (valueDecoder, error) {
	// A value is a bitmap for each level of fixed-size lists that has NULL items,
	// each padded to a byte, and then the innermost items.
	var nullable []bool
	items, size := 1, 0
	for list := encoding.GetFixedSizeList(); list != nil; list = encoding.GetFixedSizeList() {
		items *= shape.width
		if shape.kind != kindFixedList || list.GetItemsPerValue() != uint64(shape.width) || items > maxBytes {
			return nil, errType
		}
		nullable = append(nullable, list.GetHasValidity())
		if list.GetHasValidity() {
			size += (items + 7) / 8
		}
		encoding, shape = list.GetValues(), shape.children[0]
	}
	var appendItems func(v *vector, value []byte)
	switch bits := flatBits(encoding); {
	case encoding.GetConstant() != nil && encoding.GetConstant().Value == nil && (len(nullable) > 0 || shape.kind == kindFixedList):
		// Every item of the page is NULL. Older writers name no list around them, and
		// Lance then reads each whole list as NULL.
		appendItems = func(v *vector, _ []byte) { v.appendNulls(items) }
	case bits < 0:
		return nil, misplaced(encoding)
	case shape.kind == kindFixed && bits == 8*shape.width:
		size += items * shape.width
		appendItems = func(v *vector, value []byte) { copy(extend(v.extendPacked(items), len(value)), value) }
	case shape.kind == kindBit && bits == 1:
		size += (items + 7) / 8
		appendItems = func(v *vector, value []byte) { v.appendBits(value, span{0, items}) }
	case shape.kind == kindBit && bits == 8 && len(nullable) == 0:
		// A boolean on its own takes a whole byte.
		size = 1
		appendItems = func(v *vector, value []byte) { v.appendBits(value, span{0, 1}) }
	default:
		return nil, errType
	}
	return func(dst, src *vector) error {
		for i := range src.n {
			appendItems(enterLists(dst, src.data[i*width:][:width], nullable))
		}
		return nil
	}, require(size == width)
}

// enterLists appends the fixed-size lists of one value. It returns the vector
// and the bytes of their innermost items.
func enterLists(v *vector, value []byte, nullable []bool) (*vector, []byte) {
	items := 1
	for _, hasValidity := range nullable {
		v.n += items
		items, v = items*v.width, v.children[0]
		if hasValidity {
			v.applyValidity(v.n, value, span{0, items})
			value = value[(items+7)/8:]
		}
	}
	return v, value
}
