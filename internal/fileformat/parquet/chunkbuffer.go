package parquet

import (
	"sync"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

const chunkBlockBytes = 64 << 10

var chunkBlocks = sync.Pool{New: func() any { return (*[chunkBlockBytes]byte)(column.Allocate(chunkBlockBytes)) }}

// chunkBuffer holds the pages of an open chunk. Only its first block grows, since a wide
// table has thousands of small chunks. The others are recycled, which spares the copies
// and the fresh memory of a growing slice.
type chunkBuffer struct {
	first  []byte
	blocks []*[chunkBlockBytes]byte
	size   int
}

func (b *chunkBuffer) add(data []byte) {
	n := min(len(data), chunkBlockBytes-len(b.first))
	b.first = append(b.first, data[:n]...)
	b.size += n
	for data = data[n:]; len(data) > 0; data = data[n:] {
		at := b.size % chunkBlockBytes
		if at == 0 {
			b.blocks = append(b.blocks, chunkBlocks.Get().(*[chunkBlockBytes]byte))
		}
		n = copy(b.blocks[len(b.blocks)-1][at:], data)
		b.size += n
	}
}

// drain passes the bytes to emit, which must not keep them, and empties the buffer.
func (b *chunkBuffer) drain(emit func([]byte) error) error {
	err := emit(b.first)
	for i, block := range b.blocks {
		if err == nil {
			err = emit(block[:min(chunkBlockBytes, b.size-(i+1)*chunkBlockBytes)])
		}
		poison.Fill(block[:])
		chunkBlocks.Put(block)
	}
	*b = chunkBuffer{first: poison.Reuse(b.first)}
	return err
}
