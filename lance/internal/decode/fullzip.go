package decode

import (
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// fullZip reads a full-zip page, whose layout is in the package comment.
//
// Up to release 11, Lance could write a control word of one zero byte in a page that
// declares none: when a column had a validity bitmap, but no NULL in that page. Only
// the size of a row reveals this.
type fullZip struct {
	*storedColumn
	data, index file.Span
	indexSize   int // 0 if there is no index
	defLevels   levelMap

	controlSize  int
	defBits      uint32
	lengthSize   int
	width        int
	variable     bool
	decodeValues valueDecoder
	verbatim     bool // stored values are the column's own
}

// zipScratch is shared by the pages of a column.
type zipScratch struct {
	bytes    []byte
	sel      []span
	rep, def []uint16
	values   vector
}

// valueDecoder appends to dst the values whose stored forms are in src.
type valueDecoder func(dst, src *vector) error

// zippedValues returns a vector for stored values, which have either a fixed
// number of bits or a length of so many bits.
func zippedValues(valueBits, lengthBits uint64) (_ *vector, lengthSize int, _ error) {
	switch {
	case lengthBits == 0 && valueBits%8 == 0 && valueBits <= 8*maxBytes:
		return fixedVector(int(valueBits / 8)), 0, nil
	case lengthBits%8 == 0 && lengthBits <= 64 && isWordSize(int(lengthBits/8)):
		return variableVector(), int(lengthBits / 8), nil
	}
	return nil, 0, errType
}

func openFullZip(s *storedColumn, p *file.Page, layout *pb.FullZipLayout) (page, error) {
	values, lengthSize, err := zippedValues(uint64(layout.GetBitsPerValue()), uint64(layout.GetBitsPerOffset()))
	if err != nil {
		return nil, err
	}
	z := &fullZip{storedColumn: s, defBits: layout.GetBitsDef(), lengthSize: lengthSize, width: values.width, variable: lengthSize > 0}
	z.defLevels, err = s.levels.newLevelMap(layout.GetLayers())
	if err != nil {
		return nil, err
	}
	if layout.GetBitsRep() > 16 || z.defBits > 16 || (layout.GetBitsRep() > 0) != s.levels.underList() {
		return nil, errLevels
	}
	z.controlSize = int(layout.GetBitsRep()+z.defBits+7) / 8
	if z.controlSize == 3 {
		z.controlSize = 4
	}
	encoding := layout.GetValueCompression()
	z.decodeValues, err = newValueDecoder(encoding, s.node.values, values)
	if err != nil {
		return nil, err
	}
	z.verbatim = encoding.GetVariable() != nil || isBare(encoding) && packedSize(s.node.values) >= 0
	switch indexed := z.variable || s.levels.underList(); {
	case indexed && len(p.Buffers) == 2:
		z.index, z.indexSize = p.Buffers[1], int(p.Buffers[1].Size/(p.Rows+1))
		if !isWordSize(z.indexSize) {
			return nil, errShort
		}
	case indexed || len(p.Buffers) != 1:
		return nil, errBuffers
	}
	z.data = p.Buffers[0]
	if z.controlSize == 0 && !z.variable && p.Rows > 0 && z.data.Size == p.Rows*int64(z.width+1) {
		z.controlSize = 1
	}
	return z, nil
}

// isBare reports whether an encoding is flat values, in lists without validity.
func isBare(encoding *pb.CompressiveEncoding) bool {
	if list := encoding.GetFixedSizeList(); list != nil {
		return !list.GetHasValidity() && isBare(list.GetValues())
	}
	return encoding.GetFlat() != nil
}

func (z *fullZip) read(dst *vector, sel []span) (err error) {
	rows, scratch := total(sel), &z.zip
	if z.verbatim && z.indexSize == 0 && z.controlSize == 0 {
		z.levels.count += rows
		out := dst.extendPacked(rows)
		*out, err = z.gather(*out, z.data, z.width, sel)
		return err
	}
	width := z.controlSize + z.width
	var firstRowSize uint64
	if z.indexSize > 0 {
		sel, firstRowSize, err = z.byteRanges(sel)
		if err != nil {
			return err
		}
		if err := dst.checkRoom(total(sel)); err != nil {
			return err
		}
		width = 1
	}
	scratch.bytes, err = z.gather(scratch.bytes[:0], z.data, width, sel)
	if err != nil {
		return err
	}
	if z.controlSize == 0 && z.variable && z.hasUndeclaredControlWord(scratch.bytes, firstRowSize) {
		z.controlSize = 1
	}
	if z.verbatim && z.variable {
		return z.unzip(dst, scratch.bytes, rows)
	}
	values := &scratch.values
	values.kind, values.width = kindFixed, z.width
	if z.variable {
		values.kind = kindVariable
	}
	values.reset()
	if err := z.unzip(values, scratch.bytes, rows); err != nil {
		return err
	}
	return z.decodeValues(dst, values)
}

// hasUndeclaredControlWord looks at the first row of data, which is one value of
// variable size.
func (z *fullZip) hasUndeclaredControlWord(data []byte, rowSize uint64) bool {
	header := 1 + z.lengthSize
	return len(data) >= header && data[0] == 0 && rowSize-uint64(header) == uintAt(data[1:], z.lengthSize)
}

// byteRanges looks up where the selected rows are.
func (z *fullZip) byteRanges(sel []span) (_ []span, firstRowSize uint64, err error) {
	scratch := &z.zip
	scratch.sel = scratch.sel[:0]
	for _, s := range sel {
		scratch.sel = append(scratch.sel, span{s.lo, s.hi + 1})
	}
	scratch.bytes, err = z.gather(scratch.bytes[:0], z.index, z.indexSize, scratch.sel)
	if err != nil {
		return nil, 0, err
	}
	scratch.sel = scratch.sel[:0]
	index, floor := scratch.bytes, uint64(0)
	if len(index) >= 2*z.indexSize {
		firstRowSize = uintAt(index[z.indexSize:], z.indexSize) - uintAt(index, z.indexSize)
	}
	for _, s := range sel {
		lo, hi := uintAt(index, z.indexSize), uintAt(index[s.len()*z.indexSize:], z.indexSize)
		if lo < floor || hi < lo || hi > uint64(z.data.Size) {
			return nil, 0, errOffsets
		}
		scratch.sel = addSpan(scratch.sel, int(lo), int(hi))
		index, floor = index[(s.len()+1)*z.indexSize:], hi
	}
	return scratch.sel, firstRowSize, nil
}

// unzip parts the entries of so many rows into levels and stored values.
func (z *fullZip) unzip(values *vector, data []byte, rows int) (err error) {
	if z.controlSize+z.lengthSize+z.width == 0 {
		values.n, z.levels.count = rows, z.levels.count+rows
		return nil
	}
	reps, defs, maxRep, entries := z.zip.rep[:0], z.zip.def[:0], z.levels.maxRep, 0
	values.data = reserve(values.data, len(data))
	for ; len(data) > 0; entries++ {
		if len(data) < z.controlSize {
			return errShort
		}
		control := uintAt(data, z.controlSize)
		data = data[z.controlSize:]
		rep, level := uint16(control>>z.defBits), control&(1<<z.defBits-1)
		if level >= uint64(len(z.defLevels)) || rep > maxRep || entries == 0 && rep != maxRep {
			return errLevels
		}
		if rep == maxRep {
			rows--
		}
		def := z.defLevels[level]
		if maxRep > 0 {
			reps = append(reps, rep)
		}
		if z.defBits > 0 {
			defs = append(defs, def)
		}
		switch {
		case def >= z.levels.visible:
		case def != 0 && z.variable:
			values.endValue()
		default:
			data, err = values.takeZipped(data, z.lengthSize)
			if err != nil {
				return err
			}
		}
	}
	z.zip.rep, z.zip.def = reps, defs
	if rows != 0 {
		return errLevels
	}
	z.levels.add(reps, defs, span{0, entries})
	return nil
}

// takeZipped appends the value at the start of data and returns the rest.
func (v *vector) takeZipped(data []byte, lengthSize int) ([]byte, error) {
	if len(data) < lengthSize+v.width {
		return nil, errShort
	}
	if v.kind == kindFixed {
		copy(extend(&v.data, v.width), data)
		v.n++
		return data[v.width:], nil
	}
	length, data := uintAt(data, lengthSize), data[lengthSize:]
	if length > uint64(len(data)) {
		return nil, errShort
	}
	v.appendValue(data[:length])
	return data[length:], nil
}
