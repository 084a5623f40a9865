package decode

import (
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// constant reads a constant page, whose layout is in the package comment.
type constant struct {
	*storedColumn
	value    *vector // nil if the page has none
	allNull  bool    // there are no levels because every value is NULL
	rep, def []uint16
	rowStart []int32 // each row's first level, under lists
	zeros    vector
}

func openConstant(s *storedColumn, p *file.Page, layout *pb.ConstantLayout) (page, error) {
	c := &constant{storedColumn: s, zeros: vector{kind: kindFixed, width: 1}}
	buffers := make([][]byte, len(p.Buffers))
	if len(buffers) > 3 || len(buffers)%2 == 1 && layout.InlineValue != nil {
		return nil, errBuffers
	}
	var err error
	for i, buffer := range p.Buffers {
		buffers[i], err = s.file.Bytes(buffer)
		if err != nil {
			return nil, err
		}
	}
	if len(buffers)%2 == 1 {
		err, buffers = c.parseValue(buffers[0]), buffers[1:]
	} else if layout.InlineValue != nil {
		err = c.setValue(layout.GetInlineValue())
	}
	if err != nil {
		return nil, err
	}
	defLevels, err := s.levels.newLevelMap(layout.GetLayers())
	if err != nil {
		return nil, err
	}
	if len(buffers) == 2 {
		if err := c.loadLevels(buffers[0], buffers[1], layout, p.Rows); err != nil {
			return nil, err
		}
	}
	if err := defLevels.translate(c.def); err != nil {
		return nil, err
	}
	if (len(c.rep) > 0) != s.levels.underList() {
		return nil, errLevels
	}
	// Lance describes structs without fields as all NULL, and reads them as present.
	shape := s.node.values
	fieldless := shape.kind == kindStruct && len(shape.children) == 0
	c.allNull = !fieldless && c.value == nil && len(c.def) == 0 && len(defLevels) == 2 && defLevels[1] == nullAt(0)
	valueless := shape.kind == kindNull || fieldless
	if c.value == nil && !c.allNull && !valueless && (len(c.def) == 0 || countBelow(c.def, 1) > 0) {
		return nil, malformed("a constant page lacks its value")
	}
	return c, nil
}

func (c *constant) parseValue(data []byte) error {
	if len(data) < 4 || uint64(len(data)-4) < 4*uint64(le.Uint32(data)) {
		return errShort
	}
	sizes := view[uint32](data[4:])[:le.Uint32(data)]
	data = data[4+4*len(sizes):]
	switch shape := c.node.values; {
	case len(sizes) == 1 && int(sizes[0]) == len(data):
		return c.setValue(data)
	case len(sizes) != 2 || int(sizes[0])+int(sizes[1]) != len(data) || shape.kind != kindVariable:
		return errType
	}
	c.value = variableVector()
	switch offsets, bytes := data[:sizes[0]], data[sizes[0]:]; len(offsets) {
	case 8:
		return appendVariable(c.value, bytes, view[uint32](offsets), []span{{0, 1}})
	case 16:
		return appendVariable(c.value, bytes, view[uint64](offsets), []span{{0, 1}})
	}
	return errOffsets
}

func (c *constant) setValue(data []byte) error {
	shape := c.node.values
	c.value = &vector{kind: shape.kind, width: shape.width, n: 1, data: data}
	return require(shape.kind == kindFixed && len(data) == shape.width || shape.kind == kindBit && len(data) == 1)
}

func (c *constant) loadLevels(rep, def []byte, layout *pb.ConstantLayout, rows int64) (err error) {
	if layout.GetNumRepValues() > maxValuesPerByte*uint64(len(rep)) {
		return errCount
	}
	c.rep, err = pageLevels(rep, layout.GetRepCompression(), layout.GetNumRepValues())
	if err != nil {
		return err
	}
	entries := int(rows)
	if len(c.rep) > 0 {
		entries = len(c.rep)
		for i, level := range c.rep {
			if level == c.levels.maxRep {
				c.rowStart = append(c.rowStart, int32(i))
			}
		}
		if int64(len(c.rowStart)) != rows || c.rowStart[0] != 0 {
			return errLevels
		}
		c.rowStart = append(c.rowStart, int32(entries))
	}
	if layout.GetNumDefValues() > uint64(entries) {
		return errCount
	}
	c.def, err = pageLevels(def, layout.GetDefCompression(), layout.GetNumDefValues())
	if err != nil {
		return err
	}
	if len(c.def) > 0 && len(c.def) != entries {
		return errLevels
	}
	return nil
}

// pageLevels decodes a buffer of levels, which are bare u16 if it has no encoding.
func pageLevels(data []byte, encoding *pb.CompressiveEncoding, n uint64) ([]uint16, error) {
	decoder, err := newLevelDecoder(encoding)
	if err != nil {
		return nil, err
	}
	if decoder == nil {
		decoder, n = &levelDecoder{codec: flat{}, out: fixedVector(2)}, uint64(len(data)/2)
	}
	if n > maxBytes {
		return nil, errCount
	}
	return decoder.decode(data, n)
}

func (c *constant) read(dst *vector, sel []span) error {
	n := 0
	for _, s := range sel {
		if c.rowStart != nil {
			s = span{int(c.rowStart[s.lo]), int(c.rowStart[s.hi])}
		}
		n += s.len()
		if len(c.def) > 0 {
			n += countBelow(c.def[s.lo:s.hi], c.levels.visible) - s.len()
		}
		c.levels.add(c.rep, c.def, s)
	}
	switch {
	case c.allNull:
		dst.appendNulls(n)
	case c.value == nil:
		dst.appendZeros(n)
	default:
		c.zeros.reset()
		c.zeros.appendZeros(n)
		return dst.lookUp(c.value, &c.zeros)
	}
	return nil
}
