package text

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// AppendAbsent adds a NULL for a field that the text left out.
func (b *Builder) AppendAbsent() {
	b.absent = append(b.absent, b.rows)
	b.AppendNull()
}

// Mask returns a boolean for each value since the last Finish, which says whether the
// text left out a field. children is the path to that field through structs, and is
// empty for the value itself. The mask is true where the field or a struct around it is
// absent, and NULL where a struct around it is an explicit NULL.
func (b *Builder) Mask(children []int) arrow.Array {
	absent := column.Bitmap(b.rows, false)
	valid := column.Bitmap(b.rows, true)
	for level, depth := b, 0; ; depth++ {
		for _, row := range level.absent {
			bitutil.SetBit(absent, row)
		}
		if depth == len(children) {
			break
		}
		for _, row := range level.nulls {
			bitutil.SetBitTo(valid, row, bitutil.BitIsSet(absent, row))
		}
		level = level.children[children[depth]]
	}
	return column.New(arrow.FixedWidthTypes.Boolean, b.rows, valid, absent)
}
