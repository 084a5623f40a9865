package decode

import (
	"fmt"

	"github.com/lakegraft/graft/lance/internal/fsst"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// codec decodes the values of a chunk, or of a block such as a dictionary.
type codec interface {
	// buffers returns how many buffers the values take.
	buffers() int
	// decode appends the selected ones of the n values in the buffers, and may
	// change the list of buffers but not their bytes.
	decode(dst *vector, buffers [][]byte, n int, sel []span) error
}

// framing tells apart the two forms that some encodings have.
type framing bool

const (
	inChunk framing = false
	inBlock framing = true // always one buffer
)

// newCodec checks that an encoding can produce values of a vector's shape.
func newCodec(encoding *pb.CompressiveEncoding, shape *vector, form framing) (codec, error) {
	bits := valueBits(encoding)
	fits := shape.kind == kindFixed && bits == 8*shape.width
	isWord := fits && isWordSize(shape.width)
	switch e := encoding.GetCompression().(type) {
	case *pb.CompressiveEncoding_Flat:
		return flat{}, require(fits || shape.kind == kindBit && bits == 1)
	case *pb.CompressiveEncoding_InlineBitpacking:
		return &bitPacked{inline: true}, require(isWord)
	case *pb.CompressiveEncoding_OutOfLineBitpacking:
		width := flatBits(e.OutOfLineBitpacking.GetValues())
		return &bitPacked{width: width}, require(isWord && 0 <= width && width <= bits)
	case *pb.CompressiveEncoding_ByteStreamSplit:
		return byteStreams{}, require(fits && flatBits(e.ByteStreamSplit.GetValues()) == bits)
	case *pb.CompressiveEncoding_Rle:
		lengthBits := flatBits(e.Rle.GetRunLengths())
		if flatBits(e.Rle.GetValues()) < 0 || lengthBits < 0 {
			return nil, unsupported("run-length encoding with compressed runs")
		}
		return &runs{form: form, lengthSize: lengthBits / 8}, require(isWord && lengthBits%8 == 0 && isWordSize(lengthBits/8))
	case *pb.CompressiveEncoding_Variable:
		offsetBits := flatBits(e.Variable.GetOffsets())
		if offsetBits != 32 && offsetBits != 64 {
			return nil, unsupported("compressed string offsets")
		}
		return variable{form: form, offsetSize: offsetBits / 8}, require(shape.kind == kindVariable)
	case *pb.CompressiveEncoding_Fsst:
		table, err := parseSymbols(e.Fsst.GetSymbolTable())
		if err != nil {
			return nil, err
		}
		inner, err := newCodec(e.Fsst.GetValues(), shape, form)
		return &symbols{codec: inner, table: table, codes: variableVector()}, err
	case *pb.CompressiveEncoding_General:
		decompress, err := decompressorOf(e.General.GetCompression())
		if err != nil {
			return nil, err
		}
		inner, err := newCodec(e.General.GetValues(), shape, form)
		return &general{codec: inner, decompress: decompress}, err
	case *pb.CompressiveEncoding_FixedSizeList:
		if shape.kind != kindFixedList || e.FixedSizeList.GetItemsPerValue() != uint64(shape.width) {
			return nil, errType
		}
		if items := e.FixedSizeList.GetValues(); items.GetFlat() == nil && items.GetFixedSizeList() == nil {
			return nil, misplaced(items)
		}
		inner, err := newCodec(e.FixedSizeList.GetValues(), shape.children[0], form)
		return &fixedLists{items: inner, nullable: e.FixedSizeList.GetHasValidity()}, err
	case *pb.CompressiveEncoding_PackedStruct:
		width, err := packedWidth(shape, e.PackedStruct.GetBitsPerValue())
		if err != nil {
			return nil, err
		}
		rows := fixedVector(width)
		inner, err := newCodec(e.PackedStruct.GetValues(), rows, form)
		return &packedStructs{codec: inner, rows: rows}, err
	}
	return nil, misplaced(encoding)
}

func require(fits bool) error {
	if !fits {
		return errType
	}
	return nil
}

// misplaced refuses an encoding where Lance is not known to use it.
func misplaced(encoding *pb.CompressiveEncoding) error {
	m := encoding.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil {
		return unsupported(fmt.Sprintf("the encoding %s in an unfamiliar place", field.Name()))
	}
	return malformed("an encoding is missing")
}

// flatBits returns the width of a flat encoding, and -1 for any other.
func flatBits(encoding *pb.CompressiveEncoding) int {
	if encoding.GetFlat() == nil {
		return -1
	}
	return int(min(encoding.GetFlat().GetBitsPerValue(), 1<<40))
}

// valueBits returns the width of the values that an encoding yields, or -1.
func valueBits(encoding *pb.CompressiveEncoding) int {
	switch e := encoding.GetCompression().(type) {
	case *pb.CompressiveEncoding_InlineBitpacking:
		return int(min(e.InlineBitpacking.GetUncompressedBitsPerValue(), 1<<40))
	case *pb.CompressiveEncoding_OutOfLineBitpacking:
		return int(min(e.OutOfLineBitpacking.GetUncompressedBitsPerValue(), 1<<40))
	case *pb.CompressiveEncoding_Rle:
		return valueBits(e.Rle.GetValues())
	case *pb.CompressiveEncoding_ByteStreamSplit:
		return valueBits(e.ByteStreamSplit.GetValues())
	case *pb.CompressiveEncoding_General:
		return valueBits(e.General.GetValues())
	}
	return flatBits(encoding)
}

// maxValuesPerByte is more than the encoding of any dictionary or repetition
// levels achieves. It bounds the memory that a false count can claim.
const maxValuesPerByte = 1 << 15

// decodeBlock appends all n values of a block.
func decodeBlock(c codec, dst *vector, data []byte, n uint64) error {
	switch {
	case c.buffers() != 1:
		return errBuffers
	case n > min(maxBytes, maxValuesPerByte*uint64(len(data)+1)):
		return errCount
	case n == 0:
		return nil
	}
	return c.decode(dst, [][]byte{data}, int(n), []span{{0, int(n)}})
}

// levelDecoder decodes blocks of levels. A nil one yields none.
type levelDecoder struct {
	codec codec
	out   *vector
	block [1][]byte
	all   [1]span
}

func newLevelDecoder(encoding *pb.CompressiveEncoding) (_ *levelDecoder, err error) {
	if encoding == nil {
		return nil, nil
	}
	d := &levelDecoder{out: fixedVector(2)}
	d.codec, err = newCodec(encoding, d.out, inBlock)
	return d, err
}

// decode returns n levels, which are valid until the next call.
func (d *levelDecoder) decode(data []byte, n uint64) ([]uint16, error) {
	if d == nil || n == 0 {
		return nil, nil
	}
	d.out.reset()
	d.block[0], d.all[0] = data, span{0, int(n)}
	err := d.codec.decode(d.out, d.block[:], int(n), d.all[:])
	return view[uint16](d.out.data), err
}

// variable is n+1 offsets followed by the bytes. In a chunk the offsets count
// from the start of the buffer. In a block they count from the first byte, and
// follow two words that give their width in bits and that byte's position.
type variable struct {
	form       framing
	offsetSize int
}

func (variable) buffers() int { return 1 }

func (c variable) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	offsets, data := buffers[0], buffers[0]
	if c.form == inBlock {
		header := 2 * c.offsetSize
		if len(data) < header {
			return errShort
		}
		start := uintAt(data[c.offsetSize:], c.offsetSize)
		if uintAt(data, c.offsetSize) != uint64(8*c.offsetSize) || start < uint64(header) || start > uint64(len(data)) {
			return errOffsets
		}
		offsets, data = data[header:start], data[start:]
	}
	switch {
	case len(offsets) < (n+1)*c.offsetSize:
		return errShort
	case c.offsetSize == 4:
		return appendVariable(dst, data, view[uint32](offsets), sel)
	}
	return appendVariable(dst, data, view[uint64](offsets), sel)
}

// symbols is FSST over another encoding of the compressed values.
type symbols struct {
	codec
	table *fsst.Table
	codes *vector
}

func parseSymbols(stored []byte) (*fsst.Table, error) {
	table, err := fsst.ParseTable(stored)
	if err != nil {
		return nil, malformed(err.Error())
	}
	return table, nil
}

func (c *symbols) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	if inner, ok := c.codec.(variable); ok && inner == (variable{inChunk, 4}) && len(sel) == 1 && len(buffers[0]) >= 4*(n+1) {
		// A scan needs no copy of the codes.
		return expandSymbols(dst, c.table, buffers[0], view[uint32](buffers[0])[sel[0].lo:sel[0].hi+1])
	}
	c.codes.reset()
	if err := c.codec.decode(c.codes, buffers, n, sel); err != nil {
		return err
	}
	return expandSymbols(dst, c.table, c.codes.data, c.codes.offsets)
}

func expandSymbols[T uint32 | int64](dst *vector, table *fsst.Table, codes []byte, offsets []T) error {
	ends := extend(&dst.offsets, len(offsets)-1)
	data, err := fsst.Decode(table, reserve(dst.data, len(codes)), codes, offsets, ends)
	if err != nil {
		return malformed(err.Error())
	}
	dst.data, dst.n = data, dst.n+len(ends)
	return nil
}

// general is another encoding whose first buffer is compressed.
type general struct {
	codec
	decompress decompressor
	raw        []byte
}

func (c *general) decode(dst *vector, buffers [][]byte, n int, sel []span) (err error) {
	c.raw, err = c.decompress(c.raw[:0], buffers[0])
	if err != nil {
		return err
	}
	buffers[0] = c.raw
	return c.codec.decode(dst, buffers, n, sel)
}

// fixedLists is the items of fixed-size lists, after their validity if they have one.
type fixedLists struct {
	items    codec
	nullable bool
	sel      []span
}

func (c *fixedLists) buffers() int {
	if c.nullable {
		return c.items.buffers() + 1
	}
	return c.items.buffers()
}

func (c *fixedLists) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	items := dst.children[0]
	n *= dst.width
	if n > maxBytes {
		return errCount
	}
	c.sel = scale(c.sel, sel, dst.width)
	if c.nullable {
		if len(buffers[0]) < (n+7)/8 {
			return errShort
		}
		items.applyValidity(items.n, buffers[0], c.sel...)
		buffers = buffers[1:]
	}
	dst.n += total(sel)
	return c.items.decode(items, buffers, n, c.sel)
}
