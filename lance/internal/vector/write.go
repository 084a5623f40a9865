package vector

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// output is a file being written.
type output struct {
	*encode.Writer
	file       store.Writer
	columns    *arrow.Schema
	partitions pb.Partitions
	ended      int64 // the rows of those partitions
}

func (o *output) start(out store.Writer, format file.Version, memory int64) error {
	tree, err := schema.FromArrow(o.columns)
	o.file = out
	if err == nil {
		o.Writer, err = encode.NewWriter(out, tree, format, encode.Options{BufferBytes: min(memory, encode.DefaultBufferBytes)})
	}
	return err
}

func (o *output) write(columns ...arrow.Array) error {
	if columns[0].Len() == 0 {
		return nil
	}
	return o.Write(array.NewRecordBatch(o.columns, columns, int64(columns[0].Len())))
}

func (o *output) endPartition() {
	o.partitions.Offsets, o.partitions.Lengths = append(o.partitions.Offsets, uint64(o.ended)), append(o.partitions.Lengths, uint32(o.Rows()-o.ended))
	o.ended = o.Rows()
}

func (o *output) addGlobal(message proto.Message) int {
	data, _ := proto.Marshal(message) // it has no text
	return o.AddGlobal(data)
}

// setRecords is the reverse of records.
func setRecords[T any](o *output, key string, list ...T) {
	texts := make([]string, len(list))
	for i, record := range list {
		texts[i] = string(jsonOf(record))
	}
	o.SetMetadata(key, jsonOf(texts))
}

func jsonOf(value any) []byte {
	data, _ := json.Marshal(value) // its numbers are finite
	return data
}

func (o *output) abort() {
	if o.Writer != nil {
		o.Abort()
	}
	if o.file != nil {
		o.file.Abort()
	}
}

// writer is the state of one call of Builder.Write.
type writer struct {
	*Builder
	aux, index output
	graphs     []graphRecord
	advance    func(more int64)
}

// Write makes the Files of the segment, and returns their sizes.
func (b *Builder) Write(ctx context.Context, format file.Version, create func(name string) (store.Writer, error), advance func(more int64)) (sizes []int64, err error) {
	if err := b.checkPartitions(); err != nil {
		return nil, err
	}
	w := &writer{Builder: b, aux: output{columns: b.entriesSchema()}, index: output{columns: b.indexSchema()}, advance: advance}
	outputs := []*output{&w.aux, &w.index}
	for i, o := range outputs {
		out, err := create(Files()[i])
		if err != nil {
			return nil, err
		}
		defer o.abort()
		if err := o.start(out, format, b.memory/16); err != nil {
			return nil, err
		}
	}
	if b.Kind == HNSW && !b.partsHaveGraphs() {
		err = w.writeGraphs(ctx)
	} else {
		err = w.writePartitions(ctx)
	}
	if err != nil {
		return nil, err
	}
	w.writeMetadata()
	for _, o := range outputs {
		result, err := o.Close()
		if err == nil {
			err = o.file.Close()
		}
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, result.Size)
	}
	return sizes, nil
}

// nodeBytes is about what a node takes while its graph is extended and written.
func (p graphParams) nodeBytes(dim int) int64 { return int64(roundUp(dim, codeStep) + 26*p.Edges + 48) }

// entryMemory is the memory that an entry takes, for the kinds that hold a whole
// partition while they write it. It is 0 for the others.
func (b *Builder) entryMemory() int64 {
	switch b.Kind {
	case HNSW:
		return b.graph.nodeBytes(b.Dim)
	case PQ:
		return int64(4*b.codeBytes() + 16)
	}
	return 0
}

func (b *Builder) checkPartitions() error {
	for partition := range b.Partitions {
		n := int64(b.maxEntries(partition))
		if n > maxNodes {
			return fault.Input("a partition cannot have %d rows; build the index with more --partitions", n)
		}
		if held := n * b.entryMemory(); held > partitionBytes(b.memory) {
			return fault.Input("a partition of %d rows takes %s while it is written, which is over half of the memory; raise --memory, or build the index with more --partitions", n, size.Format(held))
		}
	}
	return nil
}

func (w *writer) writeMetadata() {
	w.index.partitions.Centroids = w.centroids.stored
	for _, o := range []*output{&w.aux, &w.index} {
		o.SetMetadata(partitionsKey, []byte(strconv.Itoa(o.addGlobal(&o.partitions))))
	}
	w.aux.SetMetadata(metricKey, []byte(w.Metric.String()))
	w.index.SetMetadata(indexKey, jsonOf(indexRecord{w.Kind.String(), w.Metric.String()}))
	switch w.Kind {
	case Flat:
		setRecords(&w.aux, quantizerKey, flatRecord{w.Dim})
	case PQ:
		setRecords(&w.aux, quantizerKey, productRecord{w.aux.addGlobal(w.codebook.stored), w.Bits, w.SubVectors, w.Dim, []int{}, true})
	default:
		setRecords(&w.aux, quantizerKey, scalarRecord{w.Dim, 8, w.bounds})
	}
	if w.Kind == HNSW {
		setRecords(&w.index, graphsKey, w.graphs...)
	} else {
		w.index.SetMetadata(noGraphsKey, jsonOf(make([]string, w.Partitions)))
	}
}

func (w *writer) writeBlock(b block) error {
	t := w.aux.columns.Field(1).Type.(*arrow.FixedSizeListType)
	codes := column.NewNested(t, len(b.ids), nil, []arrow.ArrayData{column.FromValues(t.Elem(), b.codes).Data()})
	return w.aux.write(column.FromValues(arrow.PrimitiveTypes.Uint64, b.ids), codes)
}

// writePartitions writes all partitions, if there is no graph to build.
func (w *writer) writePartitions(ctx context.Context) (err error) {
	for partition := 0; partition < w.Partitions && err == nil; {
		end, wait := w.prefetchParts(ctx, partition)
		for ; partition < end && err == nil; partition++ {
			err = w.writePartition(ctx, partition)
		}
		wait()
	}
	return err
}

func (w *writer) writePartition(ctx context.Context, partition int) error {
	var whole block
	for b, err := range w.entries(ctx, partition, nil) {
		if w.Kind == PQ {
			whole.ids, whole.codes = append(whole.ids, b.ids...), append(whole.codes, b.codes...)
		} else if err == nil {
			err = w.writeBlock(b)
		}
		w.advance(int64(len(b.ids)))
		if err != nil {
			return err
		}
	}
	err := w.writeBlock(block{whole.ids, transposeBytes(whole.codes, w.codeBytes())})
	if err == nil && w.Kind == HNSW {
		err = w.copyGraph(ctx, partition)
	}
	w.aux.endPartition()
	w.index.endPartition()
	return err
}

const (
	// The graphs of small partitions are built concurrently, up to graphBatchRows rows
	// in all. A partition of at least parallelGraphRows rows is itself built by all
	// cores.
	graphBatchRows    = 1 << 18
	parallelGraphRows = 2048
)

func (w *writer) writeGraphs(ctx context.Context) error {
	most := int(min(graphBatchRows, partitionBytes(w.memory)/w.entryMemory()))
	for first := 0; first < w.Partitions; {
		n := 1
		for rows := w.maxEntries(first); first+n < w.Partitions && rows+w.maxEntries(first+n) <= most; n++ {
			rows += w.maxEntries(first + n)
		}
		graphs, ids := make([]*graph, n), make([][]uint64, n)
		err := pool.Run(ctx, cores(), n, func(_ context.Context, _, i int) (err error) {
			graphs[i], ids[i], err = w.buildPartition(ctx, first+i)
			return err
		})
		for i := 0; i < n && err == nil; i++ {
			err = w.writeGraph(graphs[i], ids[i])
		}
		if err != nil {
			return err
		}
		first += n
	}
	return nil
}

func (w *writer) buildPartition(ctx context.Context, partition int) (*graph, []uint64, error) {
	var old *oldGraph
	if len(w.segments) > 0 && w.only.has(partition) {
		// The codes are enough to replace a graph that is damaged.
		if layers, err := w.segments[0].readGraph(partition); len(layers) > 0 {
			old = &oldGraph{layers: layers}
		} else if err != nil && !errors.Is(err, fault.ErrDamaged) {
			return nil, nil, err
		}
	}
	n, s := w.maxEntries(partition), codeSpace{width: roundUp(w.Dim, codeStep)}
	ids := make([]uint64, 0, n)
	s.codes, s.bias = make([]byte, n*s.width), make([]float64, 0, n)
	for b, err := range w.entries(ctx, partition, old) {
		if err != nil {
			return nil, nil, err
		}
		for code := range slices.Chunk(b.codes, w.Dim) {
			copy(s.code(uint32(len(s.bias))), code)
			s.bias = append(s.bias, w.biasOf(code))
		}
		ids = append(ids, b.ids...)
	}
	workers := 1
	if len(ids) >= parallelGraphRows {
		workers = cores()
	}
	g, err := buildGraph(ctx, w.graph, s, old, workers, w.advance)
	return g, ids, err
}

// biasOf returns a code's term in the distances of a codeSpace. Those distances are in
// units of the quantizer's step, squared. They are the squared Euclidean distance or,
// under Dot, -2 times the dot product of the vectors that the codes stand for.
func (m *Model) biasOf(code []byte) float64 {
	var sum, squared int
	for _, x := range code {
		sum, squared = sum+int(x), squared+int(x)*int(x)
	}
	if m.Metric != Dot || m.bounds.step() == 0 {
		return float64(squared)
	}
	offset := m.bounds.Low / m.bounds.step()
	return -offset * (2*float64(sum) + offset*float64(len(code)))
}

func (w *writer) writeGraph(g *graph, ids []uint64) error {
	step := 1 + blockBytes/w.Dim
	for first := 0; first < len(ids); first += step {
		b := block{ids: slices.Clone(ids[first:min(first+step, len(ids))])}
		b.codes = make([]byte, len(b.ids)*w.Dim)
		for i := range b.ids {
			copy(b.codes[i*w.Dim:][:w.Dim], g.code(uint32(first+i)))
		}
		if err := w.writeBlock(b); err != nil {
			return err
		}
	}
	record := graphRecord{g.entry, w.graph, make([]int, w.graph.Levels+1)}
	for level := range w.graph.Levels {
		record.Offsets[level+1] = record.Offsets[level]
		if level >= len(g.layers) {
			continue
		}
		record.Offsets[level+1] += g.layers[level].len()
		if err := w.writeLayer(g.layers[level]); err != nil {
			return err
		}
	}
	w.graphs = append(w.graphs, record)
	w.aux.endPartition()
	w.index.endPartition()
	return nil
}

func (w *writer) writeLayer(l *layer) error {
	scale, shift, step := math.Pow(w.bounds.step(), 2), 0.0, 1+blockBytes/(8*l.limit)
	if w.Metric == Dot {
		scale, shift = scale/2, 1
	}
	for first := 0; first < l.len(); first += step {
		n := min(step, l.len()-first)
		nodes, offsets := make([]uint32, n), make([]int32, n+1)
		ends, distances := make([]uint32, 0, n*l.limit), make([]float32, 0, n*l.limit)
		for i := range nodes {
			nodes[i] = l.node(first + i)
			e := l.list(nodes[i])
			for _, d := range e.distances[:*e.count] {
				distances = append(distances, float32(shift+scale*float64(d)))
			}
			ends = append(ends, e.neighbours[:*e.count]...)
			offsets[i+1] = int32(len(ends))
		}
		lists := func(t arrow.DataType, items []byte) arrow.Array {
			return column.NewNested(arrow.ListOf(t), n, nil, []arrow.ArrayData{column.FromValues(t, items).Data()}, arrow.GetBytes(offsets))
		}
		u32, f32 := arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Float32
		if err := w.index.write(column.FromValues(u32, nodes), lists(u32, arrow.GetBytes(ends)), lists(f32, arrow.GetBytes(distances))); err != nil {
			return err
		}
	}
	return nil
}
