package encode

import (
	"math/bits"
	"slices"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// encodeFullZip lays out each entry as a control word, rep << bits | def, if the
// page has levels, and then its value if it has one:
//
//	fixed width    a bitmap for each dimension with NULL items, then the bytes
//	varying width  the length and the bytes, or nothing for a NULL
//
// Unless all rows are the same size, a second buffer has the offset of each and
// of the end, in the fewest bytes of 1, 2, 4 or 8.
func (e *encoder) encodeFullZip(l *levels, v *values, offsetWidth int, encoding *pb.CompressiveEncoding) (*pb.PageLayout, []buffer) {
	layout := &pb.FullZipLayout{
		NumItems: uint32(l.count), NumVisibleItems: uint32(v.count), ValueCompression: encoding, Layers: l.layers,
		BitsRep: uint32(bits.Len16(l.maxRep)),
	}
	if l.def != nil {
		layout.BitsDef = uint32(bits.Len16(slices.Max(l.def)))
	}
	extra := offsetWidth
	if v.width > 0 {
		extra = 0
		for _, valid := range v.items {
			extra += ceilDiv(len(valid)/v.count, 8)
		}
		layout.Details = &pb.FullZipLayout_BitsPerValue{BitsPerValue: uint32(8 * (v.width + extra))}
	} else {
		layout.Details = &pb.FullZipLayout_BitsPerOffset{BitsPerOffset: uint32(8 * offsetWidth)}
	}
	page := &pb.PageLayout{Layout: &pb.PageLayout_FullZipLayout{FullZipLayout: layout}}
	control := ceilDiv(int(layout.BitsRep+layout.BitsDef), 8)
	if control+extra == 0 {
		return page, []buffer{v.buffer()}
	}

	size := v.size + v.count*extra + l.count*control
	indexWidth := 0
	if v.width == 0 || l.rep != nil {
		indexWidth = 1 << bits.Len(uint(bits.Len(uint(size))-1)/8)
	}
	data, index := e.pooled.take(size), e.pooled.take(indexWidth*(l.count+1))
	c, item := v.cursor(), 0
	for i := range l.count {
		var rep, def uint16
		if l.rep != nil {
			rep = l.rep[i]
		}
		if l.def != nil {
			def = l.def[i]
		}
		if rep == l.maxRep {
			index = appendUint(index, len(data), indexWidth)
		}
		data = appendUint(data, int(rep)<<layout.BitsDef|int(def), control)
		if !l.visible(i) {
			continue
		}
		if value := c.at(item); v.width > 0 {
			for _, valid := range v.items {
				each := len(valid) / v.count
				data = column.AppendBits(data, valid[item*each:][:each])
			}
			data = append(data, value...)
		} else if def == 0 {
			data = append(appendUint(data, len(value), offsetWidth), value...)
		}
		item++
	}
	if indexWidth == 0 {
		return page, []buffer{{data}}
	}
	return page, []buffer{{data}, {appendUint(index, len(data), indexWidth)}}
}
