package fulltext

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// run is posting lists in the order of their terms, in pages of the exchange. A page has a column
// of terms, one of the lists' lengths, and one of their blocks. Those are as in version 2, but each
// is followed by its positions and has no bound.
type run struct {
	pages []exchange.Ref
	// documents are those that the lists number from 0. If they are nil, the run continues the one
	// before it, with other terms of the same documents.
	documents *documents
	// base is the number of the first document in the partition that the run joins.
	base uint32
	size runSize
}

// runSize has what a merge of runs needs memory for, in bytes.
type runSize struct{ lists, terms, longestList int64 }

// runPageBytes is the size of a page. A merge holds one of each run.
const runPageBytes = 64 << 10

// runWriter makes a run. Its user fills the block.
type runWriter struct {
	run
	block
	exchange     exchange.Exchange
	terms, lists binaries
	lengths      []uint32
	length       int // of the list being written
}

func (w *runWriter) flushBlock() {
	w.lists.data = w.appendPositions(w.appendPostings(w.lists.data, V2))
	w.length += w.n
	w.reset()
}

// finishList ends the list of a term, and leaves it out if it is empty.
func (w *runWriter) finishList(ctx context.Context, term []byte) error {
	if w.n > 0 {
		w.flushBlock()
	}
	if w.length == 0 {
		return nil
	}
	w.terms.add(term)
	listBytes := w.lists.endValue()
	w.lengths = append(w.lengths, uint32(w.length))
	w.length = 0
	w.size.lists += listBytes
	w.size.terms += int64(len(term)) + 8
	w.size.longestList = max(w.size.longestList, listBytes)
	if len(w.terms.data)+len(w.lists.data)+20*len(w.lengths) < runPageBytes {
		return nil
	}
	return w.flushPage(ctx)
}

func (w *runWriter) flushPage(ctx context.Context) error {
	if len(w.lengths) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	ref, err := w.exchange.Put(ctx, []arrow.Array{w.terms.take(), takeNumbers(uint32Type, &w.lengths), w.lists.take()})
	w.pages = append(w.pages, ref)
	return err
}

// finish returns the run, and makes w ready for the next.
func (w *runWriter) finish(ctx context.Context) (*run, error) {
	err := w.flushPage(ctx)
	finished := w.run
	w.run = run{}
	return &finished, err
}

// piece is the list of one term in one run.
type piece struct {
	data         []byte
	length, base uint32
}

// cursor is a place in a run.
type cursor struct {
	*run
	order        int // among the runs
	term         []byte
	row          int
	terms, lists *column.ByteValues
	lengths      []uint32
}

// advance moves to the next list, and says whether there is one.
func (c *cursor) advance(ctx context.Context, from exchange.Exchange) (bool, error) {
	c.row++
	if c.row >= len(c.lengths) {
		if len(c.pages) == 0 {
			return false, nil
		}
		page, err := from.Get(ctx, c.pages[0])
		if err != nil {
			return false, err
		}
		from.Drop(c.pages[0])
		c.pages, c.row = c.pages[1:], 0
		c.terms, c.lengths, c.lists = column.ByteValuesOf(page[0]), column.ValuesOf[uint32](page[1]), column.ByteValuesOf(page[2])
	}
	c.term = c.terms.At(c.row)
	return true, nil
}

// cursors is a heap, with the least term of the earliest run on top.
type cursors []*cursor

func (h *cursors) Len() int      { return len(*h) }
func (h *cursors) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursors) Push(c any)    { *h = append(*h, c.(*cursor)) }

func (h *cursors) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(bytes.Compare(a.term, b.term), a.order-b.order) < 0
}

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// mergeRuns passes use the pieces of all runs by term, and those of one term in the order of the runs.
// It consumes the runs, and stops early if use returns false.
func mergeRuns(ctx context.Context, from exchange.Exchange, runs []*run, use func(term []byte, p piece) bool) error {
	var h cursors
	for i, r := range runs {
		c := &cursor{run: r, order: i}
		more, err := c.advance(ctx, from)
		if err != nil {
			return err
		}
		if more {
			heap.Push(&h, c)
		}
	}
	for len(h) > 0 {
		c := h[0]
		if !use(c.term, piece{c.lists.At(c.row), c.lengths[c.row], c.base}) {
			return nil
		}
		switch more, err := c.advance(ctx, from); {
		case err != nil:
			return err
		case more:
			heap.Fix(&h, 0)
		default:
			heap.Pop(&h)
		}
	}
	return nil
}
