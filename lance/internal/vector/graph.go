package vector

import (
	"math"
	"math/bits"
	"slices"

	"github.com/lakegraft/graft/internal/base/poison"
)

// graph is the HNSW graph of one partition. Its nodes are the partition's rows.
type graph struct {
	graphParams
	codeSpace
	layers []*layer // from the bottom, which has every node
	entry  uint32   // a node of the top layer
}

// graphParams are the settings of a graph, as its file records them.
type graphParams struct {
	Levels         int  `json:"max_level"`
	Edges          int  `json:"m"` // that a new node makes; the bottom layer keeps twice as many
	EFConstruction int  `json:"ef_construction"`
	Prefetch       *int `json:"prefetch_distance"`
}

// codeSpace measures distances between the scalar codes of a partition. The distance of
// a and b is bias[a] + bias[b] - 2 * (the dot product of their codes); see biasOf.
type codeSpace struct {
	codes []byte
	width int // of a code, padded to codeStep
	bias  []float64
}

func (s *codeSpace) code(node uint32) []byte { return s.codes[int(node)*s.width:][:s.width] }

// layer has a list of edges for each of its nodes. An edge is diverse if no shorter
// edge of the list occludes it, which is HNSW's heuristic for choosing neighbours. The
// diverse edges come first. The others are spare: they only fill the list, and are
// removed first.
type layer struct {
	nodes []uint32 // ascending; nil in the bottom layer
	limit int      // the most edges of a node; a list has room for one more
	// links has, for each node, the number of edges, the number of diverse ones, and
	// the neighbours. If the second number is 0, the diverse edges have not been
	// selected yet.
	links     []uint32
	distances []float32
}

const listHeader = 2

func newLayer(nodes []uint32, n, limit int) *layer {
	return &layer{nodes, limit, make([]uint32, n*(listHeader+limit+1)), make([]float32, n*(limit+1))}
}

func (l *layer) len() int { return len(l.distances) / (l.limit + 1) }

func (l *layer) node(slot int) uint32 {
	if l.nodes == nil {
		return uint32(slot)
	}
	return l.nodes[slot]
}

func (l *layer) find(node uint32) (slot int, ok bool) {
	if l.nodes == nil {
		return int(node), true
	}
	return slices.BinarySearch(l.nodes, node)
}

// edgeList is a view of the edges of one node. Its slices have the full capacity of a
// list, and count says how much of that is used.
type edgeList struct {
	count, diverse *uint32
	neighbours     []uint32
	distances      []float32
}

func (l *layer) list(node uint32) edgeList {
	slot, _ := l.find(node)
	links := l.links[slot*(listHeader+l.limit+1):][:listHeader+l.limit+1]
	return edgeList{&links[0], &links[1], links[listHeader:], l.distances[slot*(l.limit+1):][:l.limit+1]}
}

func (l *layer) neighbours(node uint32) []uint32 {
	slot, _ := l.find(node)
	links := l.links[slot*(listHeader+l.limit+1):]
	return links[listHeader:][:links[0]]
}

func (e edgeList) add(end uint32, distance float32) {
	e.neighbours[*e.count], e.distances[*e.count] = end, distance
	*e.count++
}

func (e edgeList) swap(i, j uint32) {
	e.neighbours[i], e.neighbours[j], e.distances[i], e.distances[j] = e.neighbours[j], e.neighbours[i], e.distances[j], e.distances[i]
}

// candidate packs a distance, a node and the flag expanded into one word, so that
// candidates sort by distance. A node is expanded once a search has visited its
// neighbours.
type candidate uint64

const expanded candidate = 1

// maxNodes leaves a bit of a candidate for its flag.
const maxNodes = math.MaxInt32

func newCandidate(node uint32, distance float32) candidate {
	word := math.Float32bits(distance)
	return candidate(word^(uint32(int32(word)>>31)|1<<31))<<32 | candidate(node)<<1
}

func (c candidate) node() uint32 { return uint32(c) >> 1 }

func (c candidate) distance() float32 {
	word := uint32(c >> 32)
	return math.Float32frombits(word ^ (uint32(int32(^word)>>31) | 1<<31))
}

// graphWorker has the buffers with which one goroutine searches and changes a graph.
type graphWorker struct {
	*graph
	seen     []uint64 // a bit for each node
	visited  []uint32 // those set in seen
	beam     []candidate
	spare    []candidate
	nodes    []uint32
	measured []float32
}

func (g *graph) newWorker() *graphWorker {
	return &graphWorker{graph: g, seen: make([]uint64, len(g.bias)/64+1)}
}

// distancesFrom returns the distances from a node to others, until its next call.
func (w *graphWorker) distancesFrom(from uint32, to []uint32) []float32 {
	w.measured = slices.Grow(w.measured[:0], len(to))[:len(to)]
	poison.Fill(w.measured)
	w.codeDistances(w.measured, from, to)
	return w.measured
}

// visit marks nodes as seen, and returns those that were not.
func (w *graphWorker) visit(nodes []uint32) []uint32 {
	from, seen := len(w.visited), w.seen
	fresh, n := slices.Grow(w.visited, len(nodes))[:from+len(nodes)], from
	for _, node := range nodes {
		word := seen[node/64]
		fresh[n], seen[node/64] = node, word|1<<(node%64)
		n += int(^word >> (node % 64) & 1)
	}
	w.visited = fresh[:n]
	return fresh[from:n]
}

func (w *graphWorker) clearVisited() {
	for _, node := range w.visited {
		w.seen[node/64] = 0
	}
	w.visited = w.visited[:0]
}

// search is a beam search for the nearest neighbours of a node that is not linked yet.
// It leaves up to breadth of them in w.beam, the nearest first. It expands a few nodes
// at a time, so that their cache misses overlap.
func (w *graphWorker) search(l *layer, node, start uint32, breadth int) {
	w.beam = append(w.beam[:0], newCandidate(start, w.distancesFrom(node, w.visit([]uint32{start}))[0]))
	for next, round := 0, 0; next < len(w.beam); round++ {
		var lists [4][]uint32
		for n := 0; n < min(len(lists), 1+round/4) && next < len(w.beam); next++ {
			if w.beam[next]&expanded == 0 {
				w.beam[next] |= expanded
				lists[n] = l.neighbours(w.beam[next].node())
				n++
			}
		}
		from := len(w.visited)
		for _, list := range lists {
			w.visit(list)
		}
		next = min(next, w.offer(w.visited[from:], w.distancesFrom(node, w.visited[from:]), breadth))
	}
	w.clearVisited()
}

// offer puts those nodes into the beam that are near enough, and returns the first
// position of the beam that has changed.
func (w *graphWorker) offer(nodes []uint32, distances []float32, breadth int) (first int) {
	beam, worst := w.beam, candidate(math.MaxUint64)
	if len(beam) == breadth {
		worst = beam[breadth-1]
	}
	better, n := slices.Grow(w.spare[:0], len(nodes))[:len(nodes)], 0
	for i, node := range nodes {
		c := newCandidate(node, distances[i])
		better[n] = c
		n += below(c, worst)
	}
	w.spare, first = better, breadth
	for _, c := range better[:n] {
		if len(beam) < breadth {
			beam = append(beam, c)
		} else if c > beam[breadth-1] {
			continue
		}
		at := rank(beam[:len(beam)-1], c)
		copy(beam[at+1:], beam[at:])
		beam[at], first = c, min(first, at)
	}
	w.beam = beam
	return first
}

// below is 1 if a is less than b, and has no branch to mispredict.
func below(a, b candidate) int {
	_, borrow := bits.Sub64(uint64(a), uint64(b), 0)
	return int(borrow)
}

// rank counts the candidates below c.
func rank(sorted []candidate, c candidate) (at int) {
	for n := uint(len(sorted)); n > 0; n /= 2 {
		at += int(n-n/2) & -below(sorted[at+int(n/2)], c)
	}
	return at
}

// occludes says whether a node's shorter edge makes its longer one needless: the far
// neighbour is nearer to the near neighbour than to the node. between is the distance
// of the two neighbours. Of several identical neighbours, the first occludes the rest.
func occludes(shorter, longer, between float32) bool {
	return between < longer || between == longer && shorter == longer
}

// selectNeighbours fills a list with up to n of the sorted candidates, the diverse ones
// first. It overwrites candidates.
func (w *graphWorker) selectNeighbours(e edgeList, candidates []candidate, n int) {
	*e.count, w.spare = 0, w.spare[:0]
	for len(candidates) > 0 && int(*e.count) < n {
		c, rest := candidates[0], candidates[1:]
		e.add(c.node(), c.distance())
		if int(*e.count) == n {
			break
		}
		w.nodes, candidates = w.nodes[:0], rest[:0]
		for _, other := range rest {
			w.nodes = append(w.nodes, other.node())
		}
		for i, between := range w.distancesFrom(c.node(), w.nodes) {
			if occludes(c.distance(), rest[i].distance(), between) {
				w.spare = append(w.spare, rest[i])
			} else {
				candidates = append(candidates, rest[i])
			}
		}
	}
	*e.diverse = *e.count
	if int(*e.count) < n {
		slices.Sort(w.spare)
		for _, c := range w.spare[:min(len(w.spare), n-int(*e.count))] {
			e.add(c.node(), c.distance())
		}
	}
}

// selectAmong is selectNeighbours for nodes whose distances are not known yet.
func (w *graphWorker) selectAmong(e edgeList, node uint32, others []uint32, n int) {
	w.beam = w.beam[:0]
	for i, distance := range w.distancesFrom(node, others) {
		w.beam = append(w.beam, newCandidate(others[i], distance))
	}
	slices.Sort(w.beam)
	w.selectNeighbours(e, w.beam[:min(len(w.beam), max(w.EFConstruction, n))], n)
}

// link adds an edge from node to end. If the list is then too long, it removes the
// longest spare edge, or the longest of all if none is spare. To save time it compares
// only the new edge with the diverse ones, and not every pair.
func (w *graphWorker) link(l *layer, node, end uint32, distance float32) {
	e := l.list(node)
	if *e.diverse == 0 {
		w.selectAmong(e, node, e.neighbours[:*e.count], l.limit)
	}
	between, diverse := w.distancesFrom(end, e.neighbours[:*e.diverse]), true
	for i, d := range between {
		if e.distances[i] <= distance && occludes(e.distances[i], distance, d) {
			diverse = false
			break
		}
	}
	e.add(end, distance)
	if diverse {
		for i := len(between) - 1; i >= 0; i-- {
			if e.distances[i] > distance && between[i] < e.distances[i] {
				*e.diverse--
				e.swap(uint32(i), *e.diverse)
			}
		}
		e.swap(*e.diverse, *e.count-1)
		*e.diverse++
	}
	if int(*e.count) <= l.limit {
		return
	}
	longest := *e.diverse % *e.count // the first spare edge, or else the first
	for i := longest + 1; i < *e.count; i++ {
		if e.distances[i] > e.distances[longest] {
			longest = i
		}
	}
	*e.count--
	e.swap(longest, *e.count)
	*e.diverse = min(*e.diverse, *e.count)
}
