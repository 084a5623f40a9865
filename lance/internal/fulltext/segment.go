package fulltext

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Segment is an open segment. It is safe for concurrent use.
type Segment struct {
	Spec
	partitions []partitionFiles
}

type partitionFiles struct{ docs, terms, lists *decode.File }

// Open reads the metadata of a segment's files.
func Open(open indexfile.Opener) (*Segment, error) {
	spec, numbers, err := readMetadata(open)
	if err != nil {
		return nil, err
	}
	s := &Segment{Spec: spec}
	for _, number := range numbers {
		files, err := s.openPartition(open, number)
		if err != nil {
			return nil, err
		}
		s.partitions = append(s.partitions, files)
	}
	return s, nil
}

func (s *Segment) openPartition(open indexfile.Opener, number uint64) (p partitionFiles, err error) {
	p.docs, err = indexfile.OpenWith(open, partitionFile(number, "docs"), docsSchema)
	if err != nil {
		return p, err
	}
	p.terms, err = indexfile.OpenWith(open, partitionFile(number, "tokens"), termsSchema)
	if err != nil {
		return p, err
	}
	p.lists, err = indexfile.Open(open, partitionFile(number, "invert"))
	if err != nil {
		return p, err
	}
	if err := s.check(p.lists); err != nil {
		return p, err
	}
	return p, indexfile.CheckColumns(p.lists, s.listsSchema(true), s.listsSchema(false))
}

// AnyIDs says whether test is true of any batch of the documents' ids, which it may change.
func (s *Segment) AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error) {
	const batchRows = 64 << 10
	for _, p := range s.partitions {
		c, err := p.docs.Column(rowIDColumn)
		if err != nil {
			return false, err
		}
		for start := int64(0); start < p.docs.Rows && ctx.Err() == nil; start += batchRows {
			ids, err := c.Borrow(start, int(min(batchRows, p.docs.Rows-start)))
			if err != nil {
				return false, err
			}
			if test(column.ValuesOf[uint64](ids)) {
				return true, nil
			}
		}
	}
	return false, ctx.Err()
}

// documents has the row id and the number of terms of each of some documents.
type documents struct {
	ids     []uint64
	lengths []uint32
}

// partition is a stored partition, with all but its posting lists in memory.
type partition struct {
	Spec
	partitionFiles
	documents
	fst         *fst
	listLengths []uint32
	tokens      int64 // of all stored documents
}

func (s *Segment) load(ctx context.Context, files partitionFiles) (*partition, error) {
	defer files.docs.Prefetch(ctx, store.Selection{End: files.docs.Rows})()
	defer files.terms.Prefetch(ctx, store.Selection{End: files.terms.Rows})()
	if files.terms.Rows != 1 {
		return nil, files.terms.Damaged("it does not have just one row")
	}
	var err error
	read := func(f *decode.File, name string) (a arrow.Array) {
		if err == nil {
			a, err = f.ReadAll(name)
		}
		return a
	}
	ids, lengths := read(files.docs, rowIDColumn), read(files.docs, termCountColumn)
	terms, listLengths := read(files.terms, termsColumn), read(files.lists, listLengthColumn)
	if err != nil {
		return nil, err
	}
	p := &partition{Spec: s.Spec, partitionFiles: files, listLengths: column.ValuesOf[uint32](listLengths)}
	p.documents = documents{column.ValuesOf[uint64](ids), column.ValuesOf[uint32](lengths)}
	for _, length := range p.lengths {
		p.tokens += int64(length)
	}
	p.fst, err = parseFST(column.ByteValuesOf(terms).At(0))
	if err != nil {
		return nil, files.terms.Damaged(err.Error())
	}
	return p, nil
}

// dropDead leaves only the documents that remap keeps, with their new ids. It returns for each
// stored document its number among those, or dropped.
func (p *partition) dropDead(remap indexfile.Remap) (numbers []uint32) {
	remap(p.ids)
	numbers = make([]uint32, len(p.ids))
	var kept uint32
	for i, id := range p.ids {
		numbers[i] = dropped
		// Early releases keep a document for a row without terms.
		if id != indexfile.Dropped && p.lengths[i] > 0 {
			numbers[i] = kept
			p.ids[kept], p.lengths[kept] = id, p.lengths[i]
			kept++
		}
	}
	p.documents = documents{p.ids[:kept], p.lengths[:kept]}
	return numbers
}

// rowRange is the rows from start up to end.
type rowRange struct{ start, end int }

// chunks cuts the lists into ranges that take about so many bytes each when they are read.
func (p *partition) chunks(bytes int64) (chunks []rowRange) {
	const listBytes = 48 // offsets and a bound
	var postings int64
	for _, length := range p.listLengths {
		postings += int64(length)
	}
	postingBytes := int64(2)
	if p.Positions {
		postingBytes += 2 * p.tokens / max(postings, 1)
	}
	if p.Positions && p.Version == V1 {
		postingBytes = 2*postingBytes + 24
	}
	var start int
	var held int64
	for i, length := range p.listLengths {
		held += listBytes + postingBytes*int64(length)
		if held >= bytes || i == len(p.listLengths)-1 {
			chunks = append(chunks, rowRange{start, i + 1})
			start, held = i+1, 0
		}
	}
	return chunks
}

// listVisitor takes posting lists, in the order of their terms.
type listVisitor interface {
	// add takes the next postings of a list, and may change them.
	add(term []byte, postings *block)
	endList(term []byte) error
}

// walk passes the lists in a range of rows to a visitor. Lance numbers terms in the order in which
// it met them, so walk reads the whole range, and then picks its terms from all that there are.
func (p *partition) walk(ctx context.Context, rows rowRange, visitor listVisitor) error {
	lists, err := p.readLists(ctx, rows)
	if err != nil {
		return err
	}
	var b block
	err = p.fst.each(p.lists.Rows, func(term []byte, number int) error {
		if number < rows.start || number >= rows.end {
			return nil
		}
		if !lists.each(number-rows.start, int(p.listLengths[number]), &b, func() { visitor.add(term, &b) }) {
			return p.lists.Damaged("a posting list cannot be read")
		}
		return visitor.endList(term)
	})
	if errors.Is(err, errBrokenFST) {
		return p.terms.Damaged(err.Error())
	}
	return err
}
