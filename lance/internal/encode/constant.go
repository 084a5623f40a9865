package encode

import (
	"bytes"

	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// maxInlineValue is the widest value that a constant page's description may hold.
const maxInlineValue = 32

func constantPage(layout *pb.ConstantLayout) *pb.PageLayout {
	return &pb.PageLayout{Layout: &pb.PageLayout_ConstantLayout{ConstantLayout: layout}}
}

// encodeNulls lays out a page without values. Unless the leaf is a top-level
// field it has a buffer for each kind of level, empty if there are none.
func (e *encoder) encodeNulls(l *levels) (*pb.PageLayout, []buffer) {
	layout := &pb.ConstantLayout{Layers: l.layers}
	if len(l.layers) == 1 {
		return constantPage(layout), nil
	}
	store := func(levels []uint16, encoding **pb.CompressiveEncoding, count *uint64) buffer {
		c := levelCodec{width: 16}
		if levels != nil && e.version >= file.V2_2 {
			c = chooseLevelCodec(levels, len(levels), e.version)
			*encoding, *count = c.describe(), uint64(len(levels))
		}
		return buffer{c.append(nil, levels, &e.scratch)}
	}
	return constantPage(layout), []buffer{
		store(l.rep, &layout.RepCompression, &layout.NumRepValues),
		store(l.def, &layout.DefCompression, &layout.NumDefValues),
	}
}

// encodeConstant lays out a page of one repeated value and no levels, or returns
// nil. A string goes in a buffer: the u32 count and u32 sizes of the buffers of an
// Arrow array of one row, and then those buffers.
func (e *encoder) encodeConstant(n *node, l *levels, v *values) (*pb.PageLayout, []buffer) {
	scalar := n.kind == kindBytes || (n.kind == kindFixed || n.kind == kindBool) && n.width <= maxInlineValue
	if e.version < file.V2_2 || !scalar || n.indexWidth > 0 || l.rep != nil || l.def != nil {
		return nil, nil
	}
	c := v.cursor()
	value := c.at(0)
	if len(value) > bigValue || len(value)*v.count != v.size {
		return nil, nil
	}
	for i := 1; i < v.count; i++ {
		if !bytes.Equal(c.at(i), value) {
			return nil, nil
		}
	}
	layout := &pb.ConstantLayout{Layers: l.layers}
	if n.kind != kindBytes {
		layout.InlineValue = value
		return constantPage(layout), nil
	}
	head := appendUint(appendUint(appendUint(nil, 2, 4), 2*n.offsetWidth, 4), len(value), 4)
	head = appendUint(appendUint(head, 0, n.offsetWidth), len(value), n.offsetWidth)
	return constantPage(layout), []buffer{{head, value}}
}
