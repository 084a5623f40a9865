package decode

import (
	"math"

	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// storedForm is field.Stored. It refuses a fragment that has a blob's children in columns of
// their own, whose blobs would otherwise read as NULL.
func storedForm(field *schema.Field, locate Locator) (*schema.Field, error) {
	stored, err := field.Stored()
	if err != nil || stored == field {
		return stored, err
	}
	for _, part := range field.Tree()[1:] {
		if !part.Parent.IsBlob() {
			continue
		}
		_, _, hasDescriptors := locate(part.Parent.ID)
		if f, _, ok := locate(part.ID); ok && !hasDescriptors {
			return nil, explain(unsupported("a blob whose children have columns of their own"), f, 0, part.Parent.Path())
		}
	}
	return stored, nil
}

// blobPage is a page of the descriptors of version 1 blobs: a packed struct of a u64 position
// and a u64 size for each. With size 0, the position is the definition level shifted left by
// 16 bits, or in format 2.0 is 1 for NULL. Those of version 2 are an ordinary packed struct.
type blobPage struct {
	*storedColumn
	places    *storedColumn
	inner     page
	defLevels levelMap
}

func newBlobPage(s *storedColumn) (*blobPage, error) {
	if s.node.field.BlobVersion() != 1 {
		return nil, errType
	}
	pair := &vector{kind: kindStruct, children: []*vector{fixedVector(8), fixedVector(8)}}
	n := &node{field: s.node.field, values: pair}
	places := &storedColumn{window: window{file: s.file}, node: n, column: s.column, levels: newLevels(n)}
	return &blobPage{storedColumn: s, places: places}, nil
}

func openArrayBlobs(s *storedColumn, index int) (page, error) {
	b, err := newBlobPage(s)
	if err != nil {
		return nil, err
	}
	b.inner, err = b.places.openArray(index)
	return b, err
}

func openBlobs(s *storedColumn, p *file.Page, layout *pb.BlobLayout) (page, error) {
	b, err := newBlobPage(s)
	if err != nil {
		return nil, err
	}
	b.defLevels, err = s.levels.newLevelMap(layout.GetLayers())
	if err != nil {
		return nil, err
	}
	b.inner, err = b.places.openLayout(p, layout.GetInnerLayout())
	return b, err
}

func (b *blobPage) read(dst *vector, sel []span) error {
	pairs := b.places.node.values
	pairs.reset()
	b.places.levels.reset()
	if err := b.inner.read(pairs, sel); err != nil {
		return err
	}
	positions, sizes := view[uint64](pairs.children[0].data), view[uint64](pairs.children[1].data)
	def := make([]uint16, len(sizes))
	for i, size := range sizes {
		switch {
		case size > 0:
			if _, err := b.file.Span(positions[i], size); err != nil {
				return err
			}
		case !b.isV20():
			def[i] = uint16(min(positions[i]>>16, math.MaxUint16))
		case positions[i] == 1:
			dst.setNull(dst.n + i)
		}
	}
	for i, child := range dst.children {
		copy(extend(child.extendPacked(len(sizes)), 8*len(sizes)), pairs.children[i].data)
	}
	dst.n += len(sizes)
	if b.isV20() {
		return nil
	}
	err := b.defLevels.translate(def)
	b.levels.add(nil, def, span{0, len(def)})
	return err
}
