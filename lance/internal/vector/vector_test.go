package vector

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
)

var ctx = context.Background()

const ample = 64 << 20

func need[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func quiet(string, int64) func(int64) { return func(int64) {} }

// clustered returns vectors around so many centres, which depend only on the dimension.
func clustered(n, dim, centres int, seed uint64) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, 0, n*dim)
	for range n {
		centre := rand.New(rand.NewPCG(uint64(random.IntN(centres)), 1))
		for range dim {
			values = append(values, float32(centre.NormFloat64()+0.4*random.NormFloat64()))
		}
	}
	return values
}

func listOf(values []float32, dim int) arrow.Array {
	f32 := arrow.PrimitiveTypes.Float32
	items := []arrow.ArrayData{column.FromValues(f32, values).Data()}
	return array.MakeFromData(array.NewData(arrow.FixedSizeListOf(int32(dim), f32), len(values)/dim, []*memory.Buffer{nil}, items, 0, 0))
}

func count(from, n int) (ids []uint64) {
	for i := range n {
		ids = append(ids, uint64(from+i))
	}
	return ids
}

func trained(spec Spec, values []float32, dim int) *Model {
	shape, n := Shape{dim, 4}, len(values)/dim
	sample := NewSample(need(spec.Resolve(shape, int64(n), ample)), shape, int64(n), ample)
	keys := count(0, n)
	rand.New(rand.NewPCG(1, 1)).Shuffle(n, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	sample.Add(listOf(values, dim), keys)
	return need(sample.Train(ctx, quiet))
}

type memoryFile struct{ bytes.Buffer }

func (*memoryFile) Close() error { return nil }
func (*memoryFile) Abort()       {}
func (*memoryFile) StartSync()   {}

// files is a segment in memory.
type files map[string]*memoryFile

func (f files) create(name string) (store.Writer, error) {
	f[name] = &memoryFile{}
	return f[name], nil
}

func (f files) open(name string) (*file.Reader, error) {
	return file.Open(bytes.NewReader(f[name].Bytes()), int64(f[name].Len()), name)
}

// built encodes the vectors, with ids from first, after the entries of old segments.
func built(m *Model, memory int64, values []float32, first int, remap indexfile.Remap, old ...*Segment) (files, error) {
	b, f := NewBuilder(m, memory, ""), files{}
	defer b.Close()
	for _, segment := range old {
		b.AddSegment(segment, remap)
	}
	const runRows = 300
	e := b.NewEncoder(runRows)
	for run, some := range slices.Collect(slices.Chunk(values, runRows*m.Dim)) {
		e.Add(listOf(some, m.Dim), count(first+run*runRows, len(some)/m.Dim))
		need(0, e.Flush(ctx, run))
	}
	_, err := b.Write(ctx, file.V2_2, f.create, func(int64) {})
	return f, err
}

func keepAll([]uint64) {}

func dropThirds(ids []uint64) {
	for i, id := range ids {
		if id%3 == 0 {
			ids[i] = indexfile.Dropped
		}
	}
}

func TestSegmentsFindTheirRows(t *testing.T) {
	const n, dim, k = 1500, 24, 10
	values, queries := clustered(n, dim, 12, 1), clustered(20, dim, 12, 2)
	for _, spec := range []Spec{{Kind: Flat}, {Kind: SQ}, {Kind: HNSW}, {Kind: PQ, SubVectors: 12}, {Kind: PQ, SubVectors: 24, Bits: 4}} {
		for spec.Metric = range Dot + 1 {
			spec.Partitions = 5
			m := trained(spec, values[:1000*dim], dim)
			first := need(Open(m.Shape, need(built(m, ample, values[:1000*dim], 0, nil)).open))
			segment := need(Open(m.Shape, need(built(first.Model, ample, values[1000*dim:], 1000, dropThirds, first)).open))
			var got []uint64
			need(0, segment.Verify(ctx, func(ids []uint64) { got = append(got, ids...) }))
			want := count(0, n)
			dropThirds(want[:1000])
			slices.Sort(got)
			if !segment.Same(m) || !slices.Equal(got, slices.DeleteFunc(slices.Clone(want), func(id uint64) bool { return id == indexfile.Dropped })) {
				t.Fatalf("%+v: the segment has another model, or other ids: %v", spec, got)
			}
			found := 0
			for query := range slices.Chunk(queries, dim) {
				q, truth := need(NewQuery(m.Shape, m.Metric, query)), TopK{K: k}
				q.Measure(listOf(values, dim), want, &truth)
				for _, h := range need(segment.Search(ctx, q, 3*k, k, 3, keepAll)) {
					if slices.ContainsFunc(truth.Sorted(), func(other Hit) bool { return other.ID == h.ID }) {
						found++
					}
				}
			}
			if found < 20*k*9/10 {
				t.Errorf("%+v: found %d of %d neighbours", spec, found, 20*k)
			}
		}
	}
}

func TestLittleMemory(t *testing.T) {
	values := clustered(2000, 16, 5, 1)
	m := trained(Spec{Kind: SQ, Partitions: 4}, values, 16)
	held, spilled := need(built(m, ample, values, 0, nil)), need(built(m, 8<<10, values, 0, nil))
	blocks := func(f files) (all []byte) {
		for partition := range 4 {
			for b, err := range need(Open(m.Shape, f.open)).read(ctx, partition, true) {
				all = slices.Concat(all, arrow.GetBytes(need(b, err).ids), b.codes)
			}
		}
		return all
	}
	if len(blocks(held)) != 2000*24 || !bytes.Equal(blocks(held), blocks(spilled)) {
		t.Error("spilling changed the entries")
	}
	if _, err := built(trained(Spec{Kind: HNSW}, values, 16), 1<<20, values, 0, nil); !errors.Is(err, fault.ErrInput) {
		t.Errorf("a graph that does not fit gave %v", err)
	}
}

func TestMatchFarFromTheOrigin(t *testing.T) {
	const dim = 19
	values := clustered(200, dim, 30, 1)
	for i := range values {
		values[i] += 1e4
	}
	labels, centroids := make([]uint32, 200), values[:27*dim]
	need(0, trainer{dim: dim}.label(ctx, labels, values, newCentroidFinder(centroids, dim, 1, false)))
	for row, label := range labels {
		best := TopK{K: 1}
		for c := range 27 {
			best.Add(Hit{uint64(c), squaresGo(values[row*dim:][:dim], centroids[c*dim:][:dim])})
		}
		if want := best.Sorted()[0].ID; uint64(label) != want {
			t.Fatalf("row %d went to centroid %d, not %d", row, label, want)
		}
	}
}

func TestTrainingGivesThePartitionsAskedFor(t *testing.T) {
	for name, values := range map[string][]float32{"clustered": clustered(6000, 4, 300, 1), "equal": make([]float32, 6000*4)} {
		m := trained(Spec{Kind: Flat, Partitions: 300}, values, 4)
		segment := need(Open(m.Shape, need(built(m, ample, values, 0, nil)).open))
		if largest := slices.Max(segment.entries.partitions.Lengths); segment.Partitions != 300 || segment.entries.Rows != 6000 || name != "equal" && largest > 100 {
			t.Errorf("%s: %d partitions, of up to %d rows", name, segment.Partitions, largest)
		}
	}
}

func spaceOf(m *Model, values []float32) codeSpace {
	s := codeSpace{codes: make([]byte, len(values)/m.Dim*codeStep), width: codeStep}
	for v := range slices.Chunk(values, m.Dim) {
		code := s.code(uint32(len(s.bias)))[:m.Dim]
		m.bounds.quantize(code, v)
		s.bias = append(s.bias, m.biasOf(code))
	}
	return s
}

// checkGraph wants every node reachable, and nearly all found by a narrow search.
func checkGraph(t *testing.T, name string, g *graph) {
	t.Helper()
	w, missed := g.newWorker(), 0
	w.visit([]uint32{g.entry})
	for i := 0; i < len(w.visited); i++ {
		w.visit(g.layers[0].neighbours(w.visited[i]))
	}
	reached := len(w.visited)
	w.clearVisited()
	for node := range uint32(len(g.bias)) {
		start := g.entry
		for _, l := range slices.Backward(g.layers) {
			w.search(l, node, start, 10)
			start = w.beam[0].node()
		}
		if w.beam[0].distance() != 0 {
			missed++
		}
	}
	if reached != len(g.bias) || missed > len(g.bias)/100 {
		t.Errorf("%s: of %d nodes, %d can be reached and %d are not found", name, len(g.bias), reached, missed)
	}
}

func TestGraphs(t *testing.T) {
	const n, dim = 2500, 12
	values := clustered(n, dim, 40, 1)
	clear(values[:200*dim]) // many copies of one vector
	m := trained(Spec{Kind: HNSW, graph: graphParams{Levels: 7, Edges: 8, EFConstruction: 60}}, values, dim)
	grow := func(values []float32, old *oldGraph, workers int) *graph {
		return need(buildGraph(ctx, m.graph, spaceOf(m, values), old, workers, func(int64) {}))
	}
	g := grow(values, nil, 3)
	checkGraph(t, "new", g)
	if !slices.Equal(g.layers[0].links, grow(values, nil, 1).layers[0].links) {
		t.Error("the graph depends on the number of workers")
	}
	for round := range uint64(6) {
		old, ids := &oldGraph{}, count(int(round), n)
		for _, l := range g.layers {
			was := oldLayer{offsets: []int32{0}}
			for slot := range l.len() {
				was.nodes, was.targets = append(was.nodes, l.node(slot)), append(was.targets, l.neighbours(l.node(slot))...)
				was.offsets = append(was.offsets, int32(len(was.targets)))
			}
			old.layers = append(old.layers, was)
		}
		dropThirds(ids)
		old.renumber(ids)
		kept := block{ids, arrow.GetBytes(values)}.withoutDropped(4 * dim)
		values = append(arrow.GetData[float32](kept.codes), clustered(n-len(kept.ids), dim, 40, 2+round)...)
		g = grow(values, old, 2)
		checkGraph(t, "extended", g)
	}
}

func TestHalves(t *testing.T) {
	if fromHalf(0x3c00) != 1 || fromHalf(0x8001) != -0x1p-24 || fromHalf(0x7bff) != 65504 || toHalf(1e9) != 0x7bff || toHalf(1+0x3p-12) != 0x3c01 {
		t.Error("a known value is wrong")
	}
	for h := range 1 << 16 {
		if x := fromHalf(uint16(h)); math.Abs(float64(x)) <= 65504 != (h&0x7c00 != 0x7c00) || h&0x7c00 != 0x7c00 && toHalf(x) != uint16(h) {
			t.Fatalf("%#x is read as %v", h, x)
		}
	}
}

func FuzzSegment(f *testing.F) {
	values := clustered(40, 4, 3, 1)
	for _, spec := range []Spec{{Kind: Flat}, {Kind: SQ, Metric: Dot}, {Kind: HNSW, Metric: Cosine}, {Kind: PQ, SubVectors: 2, Bits: 4}} {
		spec.Partitions = 2
		segment := need(built(trained(spec, values, 4), ample, values, 0, nil))
		f.Add(segment[indexFile].Bytes(), segment[entriesFile].Bytes())
	}
	f.Fuzz(func(t *testing.T, index, entries []byte) {
		s, err := Open(Shape{4, 4}, files{indexFile: {*bytes.NewBuffer(index)}, entriesFile: {*bytes.NewBuffer(entries)}}.open)
		if err == nil && s.entries.Rows < 1<<12 && s.index.Rows < 1<<12 {
			_, searching := s.Search(ctx, need(NewQuery(s.Shape, s.Metric, values[:4])), 5, 5, 1, keepAll)
			_, building := built(s.Model, ample, values, 100, dropThirds, s)
			err = errors.Join(searching, building, s.Verify(ctx, keepAll))
		}
		if bug, ok := errors.AsType[*fault.Bug](err); ok {
			t.Fatalf("%v\n%s", bug, bug.Stack)
		}
	})
}

func FuzzDetails(f *testing.F) {
	for kind := Flat; kind <= HNSW; kind++ {
		f.Add(need(Spec{Kind: kind, Metric: Dot}.Resolve(Shape{32, 4}, 1000, ample)).WithTarget(7).Details().Value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		spec, err := SpecOf(&pb.IndexDetails{Value: value})
		if err != nil || spec.Kind == 0 {
			return
		}
		spec, err = spec.Resolve(Shape{32, 4}, 1000, ample)
		if err == nil && TypeName(spec.Details()) != spec.Kind.String() {
			t.Fatalf("%+v is recorded as %s", spec, TypeName(spec.Details()))
		}
	})
}
