package encode

import (
	"io"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// A blob's column holds only descriptors (see schema.Field.Stored). Those of version 2 are an
// ordinary packed struct. Those of version 1 are never NULL as such: a NULL has the size 0, and
// a position that is 1 in format 2.0, and later its definition level shifted left by 16 bits.

const descriptorBytes = 16

// Payload starts a blob's bytes in the file itself, and returns their position. The caller
// must write all of them to out before it uses the Writer again.
func (w *Writer) Payload() (position int64, out io.Writer, err error) {
	if w.ended {
		return 0, nil, errEnded
	}
	// This also keeps the layout of the file independent of timing.
	w.pipe.unwritten.Wait()
	span, err := w.pipe.out.WriteBuffer()
	return span.Offset, w.pipe.out, err
}

// gatherDescriptors collects those of version 1. nullAt returns the position that stands for
// a NULL in a row.
func (e *encoder) gatherDescriptors(n *node, spans []span, valid []byte, nullAt func(row int) uint64) (*values, error) {
	v, err := e.gatherPacked(n, spans, valid)
	if err != nil {
		return nil, err
	}
	for row, flag := range valid {
		if flag == 0 {
			descriptor := v.parts[0].data[row*descriptorBytes:]
			le.PutUint64(descriptor, nullAt(row))
			le.PutUint64(descriptor[8:], 0)
		}
	}
	return v, nil
}

// encodeBlobArray makes a page of version 1 descriptors in format 2.0.
func (e *encoder) encodeBlobArray(p *arrayPage, spans []span, valid []byte) error {
	v, err := e.gatherDescriptors(p.column, spans, valid, func(int) uint64 { return 1 })
	if err != nil {
		return err
	}
	p.encoding = p.packed(p.column, v)
	e.job.pages = append(e.job.pages, p.page)
	return nil
}

// encodeBlobPage makes one in a later format. No list lies above it.
func (e *encoder) encodeBlobPage(p *page, l *levels, spans []span, valid []byte) error {
	v, err := e.gatherDescriptors(p.column, spans, valid, func(row int) uint64 { return uint64(l.def[row]) << 16 })
	if err != nil {
		return err
	}
	allValid := &levels{count: v.count, layers: []pb.RepDefLayer{pb.RepDefLayer_REPDEF_ALL_VALID_ITEM}}
	if err := e.encodeFixed(p, allValid, v); err != nil {
		return err
	}
	layout := &pb.BlobLayout{InnerLayout: p.encoding.(*pb.PageLayout), Layers: l.layers}
	p.encoding = &pb.PageLayout{Layout: &pb.PageLayout_BlobLayout{BlobLayout: layout}}
	return nil
}
