package task

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// RegroupTask copies pieces of the exchange, so that those of each reader are adjacent.
type RegroupTask struct {
	// Pieces are in the order in which they are stored, and Ranks says in which order they are wanted.
	Pieces []exchange.Ref
	Ranks  []int
}

// Order returns the indexes of the pieces, in the order in which they are written.
func (t *RegroupTask) Order() []int {
	order := make([]int, len(t.Pieces))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return t.Ranks[a] - t.Ranks[b] })
	return order
}

// Run implements Task.
func (t *RegroupTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	held := make([][]arrow.Array, len(t.Pieces))
	for i, ref := range t.Pieces {
		held[i], err = j.Exchange.Get(ctx, ref)
		if err != nil {
			return r, err
		}
	}
	r.Routed = make([]exchange.Ref, len(held))
	for _, i := range t.Order() {
		r.Routed[i], err = j.Exchange.Put(ctx, held[i])
		if err != nil {
			return r, err
		}
		held[i] = nil
	}
	return r, nil
}

// Gatherer is a task that reads a piece from each of many tasks of an earlier round.
type Gatherer interface {
	// Gathered points to those pieces, in the order in which they are read. The task shares
	// them with nobody, so the caller may replace them by copies.
	Gathered() []*exchange.Ref
}

var _ = []Gatherer{&FallbacksTask{}, &CollectFillsTask{}, &JoinTask{}, &CollectTask{}, &RouteTask{}, &DecideSourceTask{}}

// pointInto gives a task its own copy of a list, and returns pointers to its entries.
func pointInto(refs *[]exchange.Ref) []*exchange.Ref {
	*refs = slices.Clone(*refs)
	pointers := make([]*exchange.Ref, len(*refs))
	for i := range pointers {
		pointers[i] = &(*refs)[i]
	}
	return pointers
}

// Gathered implements Gatherer.
func (t *FallbacksTask) Gathered() []*exchange.Ref { return pointInto(&t.Keys) }

// Gathered implements Gatherer.
func (t *CollectFillsTask) Gathered() []*exchange.Ref { return pointInto(&t.Ungrouped) }

// Gathered implements Gatherer.
func (t *CollectTask) Gathered() []*exchange.Ref { return pointInto(&t.Ungrouped) }

// Gathered implements Gatherer.
func (t *RouteTask) Gathered() []*exchange.Ref { return pointInto(&t.Segments) }

// Gathered implements Gatherer.
func (t *DecideSourceTask) Gathered() []*exchange.Ref {
	return append(pointInto(&t.Excluded), pointInto(&t.Updates)...)
}

// Gathered implements Gatherer.
func (t *JoinTask) Gathered() []*exchange.Ref {
	pointers := pointInto(&t.Source)
	for i := range t.Table {
		pointers = append(pointers, &t.Table[i].Ref)
	}
	return pointers
}
