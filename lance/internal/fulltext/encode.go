package fulltext

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

// listEncoder makes the rows of a file of posting lists. It is for one goroutine.
type listEncoder struct {
	Spec
	weights       *weights
	read, pending block

	// The list being written.
	scale, highest   float32
	blocks           int
	lastDoc          uint32
	ofBlock, ofGroup frontier
	groups           binaries // its second level of impacts

	// The columns.
	postings, impacts, positions binaries
	postingEnds, impactEnds      listEnds
	highests                     []float32
	lengths, blockOffsets        []uint32
	// positionEnds makes lists of blockOffsets in version 2. In version 1 it makes lists of
	// the lists that valueEnds makes of positions.
	positionEnds, valueEnds listEnds
}

// encode returns the columns of a batch, in the order of Spec.listsSchema.
func (e *listEncoder) encode(batch *termBatch) []arrow.Array {
	var start int
	for _, end := range batch.ends {
		e.addList(batch.pieces[start:end])
		start = end
	}
	columns := []arrow.Array{
		e.postingEnds.take(e.postings.take()), takeNumbers(arrow.PrimitiveTypes.Float32, &e.highests), takeNumbers(uint32Type, &e.lengths),
	}
	if e.Version == V2 {
		columns = append(columns, e.impactEnds.take(e.impacts.take()))
	}
	switch {
	case !e.Positions:
		return columns
	case e.Version == V1:
		return append(columns, e.positionEnds.take(e.valueEnds.take(e.positions.take())))
	default:
		return append(columns, e.positions.take(), e.positionEnds.take(takeNumbers(uint32Type, &e.blockOffsets)))
	}
}

// addList joins the pieces of one term.
func (e *listEncoder) addList(pieces []piece) {
	var length int
	for _, p := range pieces {
		length += int(p.length)
	}
	e.scale, e.highest, e.blocks = e.weights.scale(length), 0, 0
	for _, p := range pieces {
		in := input{data: p.data}
		for left := int(p.length); left > 0; left -= blockLen {
			e.read.readPostings(&in, min(left, blockLen), V2)
			if e.Positions {
				e.read.readPositions(&in)
			}
			e.pending.fill(&e.read, p.base, e.flushBlock)
		}
	}
	if e.pending.n > 0 {
		e.flushBlock()
	}
	e.postingEnds.endList(e.postings.len())
	e.highests = append(e.highests, e.highest)
	e.lengths = append(e.lengths, uint32(length))
	if e.Version == V2 {
		e.endImpacts()
	}
	switch {
	case !e.Positions:
	case e.Version == V1:
		e.positionEnds.endList(len(e.valueEnds))
	default:
		e.positions.endValue()
		e.positionEnds.endList(len(e.blockOffsets))
	}
}

func (e *listEncoder) flushBlock() {
	b := &e.pending
	bound := e.weights.highest(b) * e.scale
	e.highest = max(e.highest, bound)
	e.postings.data = b.appendPostings(le.AppendUint32(e.postings.data, math.Float32bits(bound)), e.Version)
	e.postings.endValue()
	if e.Version == V2 {
		e.addImpacts(b)
	}
	switch {
	case !e.Positions:
	case e.Version == V1:
		e.addPositionsV1(b)
	default:
		e.blockOffsets = append(e.blockOffsets, uint32(int64(len(e.positions.data))-e.positions.start(e.positions.len())))
		e.positions.data = b.appendPositions(e.positions.data)
	}
	b.reset()
}

// A list has an item of impacts for each block, and then one for each group of blocks.
func (e *listEncoder) addImpacts(b *block) {
	e.lastDoc = b.docs[b.n-1]
	e.ofBlock = e.weights.frontierOf(b, e.ofBlock)
	e.impacts.data = e.ofBlock.appendTo(e.impacts.data, e.lastDoc)
	e.impacts.endValue()
	for _, x := range e.ofBlock {
		e.ofGroup = e.ofGroup.with(x)
	}
	e.blocks++
	if e.blocks%blocksPerGroup == 0 {
		e.endGroup()
	}
}

func (e *listEncoder) endGroup() {
	e.groups.data = e.ofGroup.appendTo(e.groups.data, e.lastDoc)
	e.groups.endValue()
	e.ofGroup = e.ofGroup[:0]
}

func (e *listEncoder) endImpacts() {
	if len(e.ofGroup) > 0 {
		e.endGroup()
	}
	for i := range e.groups.len() {
		e.impacts.add(e.groups.at(i))
	}
	e.groups.reset()
	e.impactEnds.endList(e.impacts.len())
}

func (e *listEncoder) addPositionsV1(b *block) {
	values, rest := &e.positions, b.positions
	for _, count := range b.counts[:b.n] {
		own := rest[:count]
		rest = rest[count:]
		addUp(own, 0)
		values.data = le.AppendUint32(values.data, count)
		values.endValue()
		for ; len(own) >= blockLen; own = own[blockLen:] {
			values.data = appendAscending(values.data, (*[blockLen]uint32)(own))
			values.endValue()
		}
		if len(own) > 0 {
			values.data = appendFixed(values.data, own)
			values.endValue()
		}
		e.valueEnds.endList(values.len())
	}
}
