package decode

import "github.com/lakegraft/graft/lance/internal/pb"

const errRepacked = unsupported("a packed struct whose children changed after it was written")

// packedSize returns the bytes of a value inside a packed row, or -1 if the
// vector's values have no fixed size in bytes.
func packedSize(v *vector) int {
	switch v.kind {
	case kindFixed:
		return v.width
	case kindFixedList:
		if item := packedSize(v.children[0]); item >= 0 && item*v.width <= maxBytes {
			return item * v.width
		}
	}
	return -1
}

// packedWidth checks the stated widths of a struct's children and returns their
// sum in bytes.
func packedWidth(shape *vector, bits []uint64) (width int, err error) {
	if shape.kind != kindStruct {
		return 0, errType
	}
	if len(bits) != len(shape.children) {
		return 0, errRepacked
	}
	for i, child := range shape.children {
		size := packedSize(child)
		if size < 0 || bits[i] != uint64(8*size) {
			return 0, errType
		}
		width += size
	}
	return width, nil
}

// extendPacked adds n values to a vector that has a packedSize, and returns the
// buffer to which their bytes must be appended.
func (v *vector) extendPacked(n int) *[]byte {
	v.n += n
	if v.kind == kindFixedList {
		return v.children[0].extendPacked(n * v.width)
	}
	return &v.data
}

// unpackStructs appends rows that hold one value of each child in turn.
func unpackStructs(dst, rows *vector) {
	at := 0
	for _, child := range dst.children {
		size := packedSize(child)
		out := extend(child.extendPacked(rows.n), rows.n*size)
		for i := range rows.n {
			copy(out[i*size:][:size], rows.data[i*rows.width+at:])
		}
		at += size
	}
	dst.n += rows.n
}

// packedStructs is structs of fixed-width children, stored row by row.
type packedStructs struct {
	codec
	rows *vector
}

func (c *packedStructs) decode(dst *vector, buffers [][]byte, n int, sel []span) error {
	c.rows.reset()
	if err := c.codec.decode(c.rows, buffers, n, sel); err != nil {
		return err
	}
	unpackStructs(dst, c.rows)
	return nil
}

// packedChild is one child of a struct whose rows vary in size.
type packedChild struct {
	values       *vector // as stored
	lengthSize   int     // of the prefix of a variable value
	decodeValues valueDecoder
}

// variableStructs returns the decoder of packed rows in which each child has its own
// encoding, and a child of variable size follows its length.
func variableStructs(encoding *pb.VariablePackedStruct, shape *vector) (_ valueDecoder, err error) {
	if shape.kind != kindStruct {
		return nil, errType
	}
	if len(encoding.GetFields()) != len(shape.children) {
		return nil, errRepacked
	}
	children := make([]packedChild, len(shape.children))
	for i, field := range encoding.GetFields() {
		c := &children[i]
		c.values, c.lengthSize, err = zippedValues(field.GetBitsPerValue(), field.GetBitsPerLength())
		if err != nil {
			return nil, err
		}
		c.decodeValues, err = newValueDecoder(field.GetValue(), shape.children[i], c.values)
		if err != nil {
			return nil, err
		}
	}
	return func(dst, rows *vector) error {
		for _, c := range children {
			c.values.reset()
		}
		for i := range rows.n {
			if err := splitRow(children, rows.value(i)); err != nil {
				return err
			}
		}
		for i, c := range children {
			if err := c.decodeValues(dst.children[i], c.values); err != nil {
				return err
			}
		}
		dst.n += rows.n
		return nil
	}, nil
}

func splitRow(children []packedChild, row []byte) (err error) {
	null := len(row) == 0
	for _, c := range children {
		if null {
			c.values.appendZeros(1)
			continue
		}
		row, err = c.values.takeZipped(row, c.lengthSize)
		if err != nil {
			return err
		}
	}
	if len(row) > 0 {
		return malformed("a packed row is longer than its values")
	}
	return nil
}
