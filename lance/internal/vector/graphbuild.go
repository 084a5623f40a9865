package vector

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lakegraft/graft/internal/base/pool"
)

// oldGraph is a stored graph, whose surviving nodes are the first of a new one.
type oldGraph struct {
	layers []oldLayer
	// newNumber has each node's new number, or removed.
	newNumber []uint32
	survivors int
}

const removed = math.MaxUint32

// oldLayer is a layer of a stored graph, checked to name only nodes that exist. The
// bottom layer has every node, in order.
type oldLayer struct {
	nodes, targets []uint32
	offsets        []int32
}

func (l oldLayer) neighbours(slot int) []uint32 { return l.targets[l.offsets[slot]:l.offsets[slot+1]] }

// buildGraph builds the graph of some codes, from an old one if that is not nil.
//
// It adds nodes in batches that are small beside the graph. First each node of a
// batch finds its neighbours, which changes nothing that another reads. Then each
// worker adds the reverse edges to its share of the lists. So there are no locks,
// and the graph does not depend on the number of workers.
func buildGraph(ctx context.Context, params graphParams, s codeSpace, old *oldGraph, workers int, advance func(int64)) (*graph, error) {
	g, n := &graph{graphParams: params, codeSpace: s}, len(s.bias)
	if n == 0 {
		return g, nil
	}
	if old != nil && (2*old.survivors < len(old.newNumber) || 4*old.survivors < n) {
		old = nil
	}
	levels, order := g.assignLevels(old)
	workerState := make([]*graphWorker, workers)
	for i := range workerState {
		workerState[i] = g.newWorker()
	}
	if old != nil {
		if err := g.copyEdges(ctx, old, workerState); err != nil {
			return nil, err
		}
	}
	advance(int64(n - len(order)))
	for len(order) > 0 {
		batch := order[:min(len(order), 1+(n-len(order))/64, 1024)]
		err := pool.Run(ctx, workers, len(batch), func(_ context.Context, worker, i int) error {
			workerState[worker].insert(batch[i], int(levels[batch[i]]))
			return nil
		})
		if err != nil {
			return nil, err
		}
		err = pool.Run(ctx, workers, workers, func(_ context.Context, worker, share int) error {
			for _, node := range batch {
				workerState[worker].addReverseEdges(node, int(levels[node]), uint32(share), uint32(workers))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		order = order[len(batch):]
		advance(int64(len(batch)))
	}
	workerState[0].connectUnreachable()
	return g, nil
}

// assignLevels gives each node a level, makes the empty layers and picks the entry. It
// returns the other nodes that have to be added, the highest first.
func (g *graph) assignLevels(old *oldGraph) (levels []uint8, order []uint32) {
	random, top, first := rand.New(rand.NewPCG(1, 2)), g.Levels-1, 0
	levels = make([]uint8, len(g.bias))
	if old != nil {
		for level, l := range old.layers[:min(len(old.layers), g.Levels)] {
			for _, node := range l.nodes {
				node = old.newNumber[node]
				if node != removed {
					levels[node], top, g.entry = uint8(level), level, node
				}
			}
		}
		first = old.survivors
	}
	for node := first; node < len(levels); node++ {
		levels[node] = uint8(min(int(random.ExpFloat64()/math.Log(float64(g.Edges))), top))
		order = append(order, uint32(node))
	}
	random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(levels[b], levels[a]) })
	if old == nil {
		g.entry, order = order[0], order[1:]
	}
	g.layers = []*layer{newLayer(nil, len(levels), 2*g.Edges)}
	for level := range levels[g.entry] {
		var nodes []uint32
		for node, own := range levels {
			if own > level {
				nodes = append(nodes, uint32(node))
			}
		}
		g.layers = append(g.layers, newLayer(nodes, len(nodes), g.Edges))
	}
	return levels, order
}

// copyEdges copies the edges between the surviving nodes of an old graph. A node that
// has lost a neighbour selects its neighbours again, from those that are left and from
// the neighbours of the lost ones.
func (g *graph) copyEdges(ctx context.Context, old *oldGraph, workerState []*graphWorker) error {
	const step = 256
	for level, l := range g.layers[:min(len(g.layers), len(old.layers))] {
		was, slots := old.layers[level], make([]int32, len(old.newNumber))
		for slot, node := range was.nodes {
			slots[node] = int32(slot) + 1
		}
		err := pool.Run(ctx, len(workerState), (len(slots)+step-1)/step, func(_ context.Context, worker, task int) error {
			for node := task * step; node < min(len(slots), (task+1)*step); node++ {
				if slots[node] > 0 && old.newNumber[node] != removed {
					workerState[worker].copyList(l, old.newNumber[node], was.neighbours(int(slots[node]-1)), was, slots, old.newNumber)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *graphWorker) copyList(l *layer, node uint32, ends []uint32, was oldLayer, slots []int32, place []uint32) {
	defer w.clearVisited()
	take := func(ends []uint32) {
		for _, end := range ends {
			if _, ok := l.find(place[end]); ok && place[end] != removed {
				w.visit(place[end : end+1])
			}
		}
	}
	w.visit([]uint32{node})
	take(ends)
	e, kept := l.list(node), len(w.visited)-1
	if kept == len(ends) {
		others := w.visited[1:][:min(kept, l.limit)]
		for i, distance := range w.distancesFrom(node, others) {
			e.add(others[i], distance)
		}
		return
	}
	for _, end := range ends {
		if place[end] == removed && slots[end] > 0 {
			take(was.neighbours(int(slots[end] - 1)))
		}
	}
	w.selectAmong(e, node, w.visited[1:], min(max(len(ends), w.Edges), l.limit))
}

// insert gives a new node its own edges.
func (w *graphWorker) insert(node uint32, level int) {
	start := w.entry
	for at := len(w.layers) - 1; at >= 0; at-- {
		breadth := w.EFConstruction
		if at > level {
			breadth = 1
		}
		w.search(w.layers[at], node, start, breadth)
		start = w.beam[0].node()
		if at <= level {
			w.selectNeighbours(w.layers[at].list(node), w.beam, w.Edges)
		}
	}
}

// addReverseEdges links a new node's neighbours back to it. It handles only the
// neighbours whose number modulo shares is share, so that workers never change the same
// list.
func (w *graphWorker) addReverseEdges(node uint32, level int, share, shares uint32) {
	for _, l := range w.layers[:level+1] {
		e := l.list(node)
		for i, end := range e.neighbours[:*e.count] {
			if end%shares == share {
				w.link(l, end, node, e.distances[i])
			}
		}
	}
}

// connectUnreachable adds an edge to each node that no path from the entry reaches. The
// edge comes from its nearest reachable neighbour whose list has room, or else from the
// node that was connected last.
func (w *graphWorker) connectUnreachable() {
	l, last, done := w.layers[0], w.entry, 0
	reached := func(node uint32) bool { return w.seen[node/64]>>(node%64)&1 != 0 }
	flood := func(node uint32) {
		for w.visit([]uint32{node}); done < len(w.visited); done++ {
			w.visit(l.neighbours(w.visited[done]))
		}
	}
	flood(w.entry)
	for node := range uint32(l.len()) {
		if reached(node) {
			continue
		}
		e, from, least := l.list(node), last, infinity
		for i, end := range e.neighbours[:*e.count] {
			if reached(end) && len(l.neighbours(end)) <= l.limit && e.distances[i] < least {
				from, least = end, e.distances[i]
			}
		}
		l.list(from).add(node, w.distancesFrom(from, []uint32{node})[0])
		last = node
		flood(node)
	}
	w.clearVisited()
}
