package fulltext

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// inverter turns rows into runs, by a counting sort of their tokens. It is for one goroutine.
type inverter struct {
	vocabulary *analyzer.Vocabulary
	out        runWriter
	// A run ends at so many tokens, or once the vocabulary has so many bytes.
	mostTokens     int
	mostVocabulary int64

	tokens []uint32 // the term of each token of the rows so far, or analyzer.Dropped
	rows   []analyzedRow

	places          []uint32 // by term: first its count, and then its next place in docs
	terms           []sortedTerm
	docs, positions []uint32 // of each token that has a term, by term
}

type analyzedRow struct {
	id  uint64
	end int // in tokens
}

type sortedTerm struct {
	prefix        uint64 // decides most comparisons
	number, count uint32
}

// invert returns the runs of some rows. After an error, those of later calls are wrong.
func (v *inverter) invert(ctx context.Context, batches []indexfile.Rows) (runs []*run, err error) {
	flush := func() error {
		r, err := v.flush(ctx)
		runs = append(runs, r)
		return err
	}
	for _, batch := range batches {
		for id, text := range textsOf(batch) {
			v.tokens = v.vocabulary.Append(v.tokens, text)
			v.rows = append(v.rows, analyzedRow{id, len(v.tokens)})
			if len(v.tokens)+4*len(v.rows) < v.mostTokens && v.vocabulary.Bytes() < v.mostVocabulary {
				continue
			}
			if err := flush(); err != nil {
				return nil, err
			}
		}
	}
	if len(v.rows) > 0 {
		err = flush()
	}
	return runs, err
}

// flush makes a run of the rows so far.
func (v *inverter) flush(ctx context.Context) (*run, error) {
	v.sortTerms()
	v.out.documents = v.sortTokens()
	var start int
	for _, term := range v.terms {
		v.writeList(start, start+int(term.count))
		start += int(term.count)
		if err := v.out.finishList(ctx, v.vocabulary.At(term.number)); err != nil {
			return nil, err
		}
	}
	v.tokens, v.rows = v.tokens[:0], v.rows[:0]
	if v.vocabulary.Bytes() >= v.mostVocabulary {
		v.vocabulary = analyzer.NewVocabulary(v.vocabulary.Settings)
	}
	return v.out.finish(ctx)
}

// sortTerms lists the terms of the tokens in order, and gives each its places.
func (v *inverter) sortTerms() {
	// A term's entry is one after its number, which puts that of Dropped at 0 and saves a branch.
	places := resized(v.places, v.vocabulary.Len()+1)
	clear(places)
	for _, term := range v.tokens {
		places[term+1]++
	}
	v.terms = v.terms[:0]
	for number, count := range places[1:] {
		if count > 0 {
			var prefix [8]byte
			copy(prefix[:], v.vocabulary.At(uint32(number)))
			v.terms = append(v.terms, sortedTerm{binary.BigEndian.Uint64(prefix[:]), uint32(number), count})
		}
	}
	slices.SortFunc(v.terms, func(a, b sortedTerm) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(v.vocabulary.At(a.number), v.vocabulary.At(b.number))
	})
	var next uint32
	for _, term := range v.terms {
		places[term.number+1] = next
		next += term.count
	}
	places[0] = next // dropped tokens come last, where no list looks
	v.places = places
}

// sortTokens puts the document and the position of each token in its place, and returns the documents.
func (v *inverter) sortTokens() *documents {
	v.docs = resized(v.docs, len(v.tokens))
	if v.vocabulary.Positions {
		v.positions = resized(v.positions, len(v.tokens))
	}
	found := &documents{make([]uint64, 0, len(v.rows)), make([]uint32, 0, len(v.rows))}
	places, docs, positions, step := v.places, v.docs, v.positions, v.vocabulary.PositionStep()
	var start int
	for _, row := range v.rows {
		doc, droppedBefore := uint32(len(found.ids)), places[0]
		for i, term := range v.tokens[start:row.end] {
			place := places[term+1]
			places[term+1]++
			docs[place] = doc
			if positions != nil {
				positions[place] = uint32(i) * step
			}
		}
		length := uint32(row.end-start) - (places[0] - droppedBefore)
		if length > 0 {
			found.ids = append(found.ids, row.id)
			found.lengths = append(found.lengths, length)
		}
		start = row.end
	}
	return found
}

// writeList turns the sorted tokens of one term into postings.
func (v *inverter) writeList(start, end int) {
	out := &v.out
	for start < end {
		doc, next := v.docs[start], start+1
		for next < end && v.docs[next] == doc {
			next++
		}
		out.docs[out.n], out.counts[out.n] = doc, uint32(next-start)
		out.n++
		if v.positions != nil {
			var previous uint32
			for _, position := range v.positions[start:next] {
				out.positions = append(out.positions, position-previous)
				previous = position
			}
		}
		if out.n == blockLen {
			out.flushBlock()
		}
		start = next
	}
}

// resized returns n numbers of any value, in the memory of s if they fit.
func resized(s []uint32, n int) []uint32 { return slices.Grow(s[:0], n)[:n] }
