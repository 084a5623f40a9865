package fulltext

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store"
)

// storedLists decodes some rows of a file of posting lists. It trusts nothing in them.
type storedLists struct {
	*partition
	// Each list of offsets says, for a row of one level, where its items are in the next.
	blockOffsets []int32
	blocks       *column.ByteValues
	// positions has a value for each list in version 2, and some for each posting in version 1.
	positions                    *column.ByteValues
	postingOffsets, valueOffsets []int32 // version 1
}

func (p *partition) readLists(ctx context.Context, rows rowRange) (*storedLists, error) {
	defer p.lists.Prefetch(ctx, store.Selection{Start: int64(rows.start), End: int64(rows.end)})()
	read := func(name string) (arrow.Array, error) {
		c, err := p.lists.Column(name)
		if err != nil {
			return nil, err
		}
		return c.Read(int64(rows.start), rows.end-rows.start)
	}
	open := func(list arrow.Array) ([]int32, arrow.Array) {
		return column.Offsets[int32](list.Data()), list.(*array.List).ListValues()
	}
	a, err := read(postingsColumn)
	if err != nil {
		return nil, err
	}
	l := &storedLists{partition: p}
	l.blockOffsets, a = open(a)
	l.blocks = column.ByteValuesOf(a)
	if !p.Positions {
		return l, ctx.Err()
	}
	name := positionsColumn
	if p.Version == V1 {
		name = positionsV1Column
	}
	a, err = read(name)
	if err != nil {
		return nil, err
	}
	if p.Version == V1 {
		l.postingOffsets, a = open(a)
		l.valueOffsets, a = open(a)
	}
	l.positions = column.ByteValuesOf(a)
	return l, ctx.Err()
}

// each decodes each block of a row's list into b, and calls use. It says whether the list is sound.
func (l *storedLists) each(row, length int, b *block, use func()) bool {
	firstBlock := int(l.blockOffsets[row])
	if int(l.blockOffsets[row+1])-firstBlock != (length+blockLen-1)/blockLen {
		return false
	}
	var positions input
	switch {
	case !l.Positions:
	case l.Version == V2:
		positions.data = l.positions.At(row)
	case int(l.postingOffsets[row+1]-l.postingOffsets[row]) != length:
		return false
	}
	last := int64(-1)
	for done := 0; done < length; done += blockLen {
		in := input{data: l.blocks.At(firstBlock + done/blockLen)}
		in.uint32() // the bound
		b.reset()
		b.readPostings(&in, min(blockLen, length-done), l.Version)
		for i, doc := range b.docs[:b.n] {
			if int64(doc) <= last || b.counts[i] == 0 {
				return false
			}
			last = int64(doc)
		}
		switch {
		case !in.finished() || last >= l.docs.Rows:
			return false
		case !l.Positions:
		case l.Version == V2:
			b.readPositions(&positions)
		default:
			positions.broken = !l.readPositionsV1(b, int(l.postingOffsets[row])+done)
		}
		if positions.broken {
			return false
		}
		use()
	}
	return positions.finished()
}

// readPositionsV1 reads the positions of a block whose first posting has a given number.
func (l *storedLists) readPositionsV1(b *block, posting int) bool {
	for i, count := range b.counts[:b.n] {
		first, end := int(l.valueOffsets[posting+i]), int(l.valueOffsets[posting+i+1])
		if end-first != 1+(int(count)+blockLen-1)/blockLen {
			return false
		}
		start := len(b.positions)
		b.positions = slices.Grow(b.positions, int(count))[:start+int(count)]
		own := b.positions[start:]
		for at := 0; at < len(own); at += blockLen {
			in := input{data: l.positions.At(first + 1 + at/blockLen)}
			if len(own)-at >= blockLen {
				in.ascending((*[blockLen]uint32)(own[at:]))
			} else {
				in.fixed(own[at:])
			}
			if !in.finished() {
				return false
			}
		}
		for at := len(own) - 1; at > 0; at-- {
			own[at] -= own[at-1]
		}
	}
	return true
}
