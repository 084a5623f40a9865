package fulltext

import (
	"context"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Checksum is a digest of the terms of some rows, and of their positions if the index has
// them. It does not depend on their order.
type Checksum struct{ Documents, Sum uint64 }

func (c *Checksum) add(term, id uint64, position, times uint32) {
	c.Sum += indexfile.EntryHash(term+uint64(position)*0xC2B2AE3D27D4EB4F, id) * uint64(times)
}

// verifyBytes bounds each of the vocabulary and the lists that a check holds.
const verifyBytes = 32 << 20

// SumRows returns the checksum that an index of some rows should have.
func SumRows(settings analyzer.Settings, rows iter.Seq2[indexfile.Rows, error]) (sum Checksum, err error) {
	vocabulary := analyzer.NewVocabulary(settings)
	var step uint32
	if settings.Positions {
		step = settings.PositionStep()
	}
	var tokens []uint32
	for batch, err := range rows {
		if err != nil {
			return sum, err
		}
		for id, text := range textsOf(batch) {
			tokens = vocabulary.Append(tokens[:0], text)
			var isDocument uint64
			for i, term := range tokens {
				if term != analyzer.Dropped {
					sum.add(xxh3.Hash(vocabulary.At(term)), id, uint32(i)*step, 1)
					isDocument = 1
				}
			}
			sum.Documents += isDocument
		}
		if vocabulary.Bytes() > verifyBytes {
			vocabulary = analyzer.NewVocabulary(settings)
		}
	}
	return sum, nil
}

// Verify reads all of a segment and checks its structure. It returns the checksum of the
// documents that remap keeps.
func (s *Segment) Verify(ctx context.Context, remap indexfile.Remap) (sum Checksum, err error) {
	for _, files := range s.partitions {
		p, err := s.load(ctx, files)
		if err != nil {
			return sum, err
		}
		numbers := p.dropDead(remap)
		v := &summer{Checksum: &sum, numbers: numbers, ids: p.ids, lengths: make([]uint32, len(p.ids))}
		for _, rows := range p.chunks(verifyBytes) {
			if err := p.walk(ctx, rows, v); err != nil {
				return sum, err
			}
		}
		if !slices.Equal(v.lengths, p.lengths) {
			return sum, p.docs.Damaged("its documents have other lengths than their posting lists give")
		}
		sum.Documents += uint64(len(p.ids))
	}
	return sum, nil
}

// summer is the listVisitor of Verify.
type summer struct {
	*Checksum
	numbers []uint32 // for block.renumber
	ids     []uint64
	lengths []uint32
}

func (v *summer) add(term []byte, b *block) {
	b.renumber(v.numbers)
	hash, positions := xxh3.Hash(term), b.positions
	for i, doc := range b.docs[:b.n] {
		count := b.counts[i]
		v.lengths[doc] += count
		if len(b.positions) == 0 {
			v.Checksum.add(hash, v.ids[doc], 0, count)
			continue
		}
		addUp(positions[:count], 0)
		for _, position := range positions[:count] {
			v.Checksum.add(hash, v.ids[doc], position, 1)
		}
		positions = positions[count:]
	}
}

func (*summer) endList([]byte) error { return nil }
