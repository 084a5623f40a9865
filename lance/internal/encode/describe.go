package encode

import "github.com/lakegraft/graft/lance/internal/pb"

// These functions build the messages that describe the encodings of formats 2.1 and 2.2.

func describeFlat(bits int) *pb.CompressiveEncoding {
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_Flat{Flat: &pb.Flat{BitsPerValue: uint64(bits)}}}
}

func describeVariable(offsetWidth int) *pb.CompressiveEncoding {
	variable := &pb.Variable{Offsets: describeFlat(8 * offsetWidth)}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_Variable{Variable: variable}}
}

func describeRuns(bits int) *pb.CompressiveEncoding {
	runs := &pb.Rle{Values: describeFlat(bits), RunLengths: describeFlat(8)}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_Rle{Rle: runs}}
}

func describeInline(bits int) *pb.CompressiveEncoding {
	packing := &pb.InlineBitpacking{UncompressedBitsPerValue: uint64(bits)}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_InlineBitpacking{InlineBitpacking: packing}}
}

func describeOutOfLine(bits, width int) *pb.CompressiveEncoding {
	packing := &pb.OutOfLineBitpacking{UncompressedBitsPerValue: uint64(bits), Values: describeFlat(width)}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_OutOfLineBitpacking{OutOfLineBitpacking: packing}}
}

func describeSplit(bits int) *pb.CompressiveEncoding {
	split := &pb.ByteStreamSplit{Values: describeFlat(bits)}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_ByteStreamSplit{ByteStreamSplit: split}}
}

func describeFSST(table []byte, inner *pb.CompressiveEncoding) *pb.CompressiveEncoding {
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_Fsst{Fsst: &pb.Fsst{SymbolTable: table, Values: inner}}}
}

// describeGeneral returns inner itself unless the scheme compresses.
func describeGeneral(s scheme, inner *pb.CompressiveEncoding) *pb.CompressiveEncoding {
	if !s.compresses() {
		return inner
	}
	algorithm := pb.CompressionScheme_COMPRESSION_ALGORITHM_ZSTD
	if s == schemeLZ4 {
		algorithm = pb.CompressionScheme_COMPRESSION_ALGORITHM_LZ4
	}
	general := &pb.General{Compression: &pb.BufferCompression{Scheme: algorithm}, Values: inner}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_General{General: general}}
}

// describePlain describes the uncompressed values of a leaf. items is the
// validity of a vector's items.
func describePlain(n *node, items [][]byte) *pb.CompressiveEncoding {
	switch n.kind {
	case kindBytes:
		return describeVariable(n.offsetWidth)
	case kindPacked:
		return describePacked(n)
	}
	encoding := describeFlat(n.itemBits())
	for i := len(n.dimensions) - 1; i >= 0; i-- {
		list := &pb.FixedSizeList{ItemsPerValue: uint64(n.dimensions[i]), HasValidity: items != nil && items[i] != nil, Values: encoding}
		encoding = &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_FixedSizeList{FixedSizeList: list}}
	}
	return encoding
}

// itemBits returns the size of a fixed value, or of the innermost items of a vector.
func (n *node) itemBits() int {
	if n.boolean {
		return 1
	}
	bits := 8 * n.width
	for _, dimension := range n.dimensions {
		bits /= dimension
	}
	return bits
}

func describePacked(n *node) *pb.CompressiveEncoding {
	if n.width > 0 {
		packed := &pb.PackedStruct{Values: describeFlat(8 * n.width)}
		for _, child := range n.children {
			packed.BitsPerValue = append(packed.BitsPerValue, uint64(8*child.width))
		}
		return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_PackedStruct{PackedStruct: packed}}
	}
	packed := &pb.VariablePackedStruct{}
	for _, child := range n.children {
		field := &pb.VariablePackedStruct_FieldEncoding{Value: describePlain(child, nil)}
		if child.kind == kindBytes {
			field.Layout = &pb.VariablePackedStruct_FieldEncoding_BitsPerLength{BitsPerLength: uint64(8 * child.offsetWidth)}
		} else {
			field.Layout = &pb.VariablePackedStruct_FieldEncoding_BitsPerValue{BitsPerValue: uint64(8 * child.width)}
		}
		packed.Fields = append(packed.Fields, field)
	}
	return &pb.CompressiveEncoding{Compression: &pb.CompressiveEncoding_VariablePackedStruct{VariablePackedStruct: packed}}
}
