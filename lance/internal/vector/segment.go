package vector

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// The keys of the files' metadata, and the JSON under them.
const (
	indexKey      = "lance:index"
	partitionsKey = "lance:ivf"
	graphsKey     = "lance:hnsw"
	noGraphsKey   = "lance:flat"
	metricKey     = "distance_type"
	quantizerKey  = "storage_metadata"
)

type indexRecord struct {
	Type   string `json:"type"`
	Metric string `json:"distance_type"`
}

type flatRecord struct {
	Dim int `json:"dim"`
}

type scalarRecord struct {
	Dim    int    `json:"dim"`
	Bits   int    `json:"num_bits"`
	Bounds bounds `json:"bounds"`
}

type productRecord struct {
	Buffer     int   `json:"codebook_position"`
	Bits       int   `json:"nbits"`
	SubVectors int   `json:"num_sub_vectors"`
	Dim        int   `json:"dimension"`
	Inline     []int `json:"codebook_tensor"` // where early releases kept the codebook
	Transposed bool  `json:"transposed"`
}

type graphRecord struct {
	Entry   uint32      `json:"entry_point"`
	Params  graphParams `json:"params"`
	Offsets []int       `json:"level_offsets"`
}

func (m *Model) entriesSchema() *arrow.Schema {
	code := arrow.Field{Name: "__sq_code", Type: arrow.FixedSizeListOf(int32(m.codeBytes()), arrow.PrimitiveTypes.Uint8), Nullable: true}
	switch m.Kind {
	case Flat:
		code = arrow.Field{Name: "flat", Type: arrow.FixedSizeListOf(int32(m.Dim), floatTypes[m.size])}
	case PQ:
		code.Name = "__pq_code"
	}
	return arrow.NewSchema([]arrow.Field{{Name: "_rowid", Type: arrow.PrimitiveTypes.Uint64, Nullable: true}, code}, nil)
}

func (m *Model) indexSchema() *arrow.Schema {
	if m.Kind != HNSW {
		return arrow.NewSchema([]arrow.Field{{Name: "__flat_marker", Type: arrow.PrimitiveTypes.Uint64}}, nil)
	}
	return arrow.NewSchema([]arrow.Field{
		{Name: "__vector_id", Type: arrow.PrimitiveTypes.Uint32, Nullable: true},
		{Name: "__neighbors", Type: arrow.ListOf(arrow.PrimitiveTypes.Uint32), Nullable: true},
		{Name: "_distance", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32), Nullable: true},
	}, nil)
}

// Segment is an open segment. It is safe for concurrent use.
type Segment struct {
	*Model
	index, entries segmentFile
	transposed     bool
	graphs         []graphRecord
}

type segmentFile struct {
	*decode.File
	partitions pb.Partitions
}

func (f *segmentFile) open(name string, open func(string) (*file.Reader, error)) error {
	reader, err := open(name)
	if err != nil {
		return err
	}
	f.File, err = decode.NewFile(reader)
	if err != nil {
		return err
	}
	number, err := strconv.Atoi(indexfile.Text(f.File, partitionsKey))
	if err != nil {
		return f.Reader.Unsupported("the layout of an early release's vector index")
	}
	if err := f.global(number, &f.partitions); err != nil {
		return err
	}
	p, end := &f.partitions, uint64(0)
	for i := 0; i < len(p.Lengths) && len(p.Offsets) == len(p.Lengths); i++ {
		if p.Lengths[i] > 0 && p.Offsets[i] != end {
			return f.Damaged("its partitions are not in order")
		}
		end += uint64(p.Lengths[i])
	}
	if len(p.Lengths) == 0 || len(p.Offsets) != len(p.Lengths) || end != uint64(f.Rows) {
		return f.Damaged("its partitions do not add up to its rows")
	}
	return nil
}

func (f *segmentFile) global(number int, into proto.Message) error {
	data, err := f.Reader.Global(number)
	if err == nil && proto.Unmarshal(data, into) != nil {
		return f.Damaged("a global buffer cannot be read")
	}
	return err
}

// records parses metadata that is a JSON list of n JSON texts.
func records[T any](f *segmentFile, key string, n int) ([]T, error) {
	var texts []string
	if json.Unmarshal([]byte(indexfile.Text(f.File, key)), &texts) != nil || len(texts) != n {
		return nil, f.Damaged("its " + key + " is not the list that it should be")
	}
	list := make([]T, n)
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &list[i]); err != nil {
			return nil, f.Damaged("its " + key + " cannot be read: " + err.Error())
		}
	}
	return list, nil
}

func (f *segmentFile) tensor(t *pb.Tensor, rows int, shape Shape) (tensor, error) {
	if t.GetDataType() != shape.tensorType() {
		return tensor{}, f.Reader.Unsupported("a model in other floats than its column's")
	}
	if !slices.Equal(t.Shape, []uint32{uint32(rows), uint32(shape.Dim)}) || len(t.Data) != rows*shape.Bytes() {
		return tensor{}, f.Damaged("its model does not fit its column")
	}
	values := make([]float32, rows*shape.Dim)
	shape.decode(values, t.Data)
	return tensor{t, values}, nil
}

func (f *segmentFile) checkColumns(want *arrow.Schema) error {
	same := func(a, b arrow.Field) bool {
		x, y := column.Children(a.Type), column.Children(b.Type)
		list, fixed := a.Type.(*arrow.FixedSizeListType)
		return a.Name == b.Name && a.Type.ID() == b.Type.ID() && (len(x) == 0 || x[0].Type.ID() == y[0].Type.ID()) &&
			(!fixed || list.Len() == b.Type.(*arrow.FixedSizeListType).Len())
	}
	if !slices.EqualFunc(f.Schema.Plain().Fields(), want.Fields(), same) {
		return f.Reader.Unsupported("other columns than an index of this column should have")
	}
	return nil
}

// Open reads the model of a segment on a column.
func Open(shape Shape, open func(name string) (*file.Reader, error)) (_ *Segment, err error) {
	s := &Segment{Model: &Model{Shape: shape}}
	if err := s.index.open(indexFile, open); err != nil {
		return nil, err
	}
	var record indexRecord
	if json.Unmarshal([]byte(indexfile.Text(s.index.File, indexKey)), &record) != nil {
		return nil, s.index.Damaged("it does not say what type of index it is")
	}
	s.Metric, err = ParseMetric(record.Metric)
	if err != nil || ParseKind(record.Type) == 0 {
		return nil, fault.Unsupported("it is of the type %q with the metric %q, which graft cannot read", record.Type, record.Metric)
	}
	s.Kind, s.Partitions = ParseKind(record.Type), len(s.index.partitions.Lengths)
	s.centroids, err = s.index.tensor(s.index.partitions.Centroids, s.Partitions, shape)
	if err != nil {
		return nil, err
	}
	if err := s.entries.open(entriesFile, open); err != nil {
		return nil, err
	}
	if len(s.entries.partitions.Lengths) != s.Partitions {
		return nil, s.entries.Damaged("it has other partitions than " + indexFile)
	}
	if err := s.readQuantizer(); err != nil {
		return nil, err
	}
	if err := s.entries.checkColumns(s.entriesSchema()); err != nil {
		return nil, err
	}
	if s.Kind == HNSW {
		err = s.readGraphRecords()
	}
	return s, err
}

func (s *Segment) readQuantizer() error {
	switch s.Kind {
	case Flat:
		return nil
	case SQ, HNSW:
		list, err := records[scalarRecord](&s.entries, quantizerKey, 1)
		if err != nil {
			return err
		}
		s.bounds = list[0].Bounds
		if list[0].Bits != 8 {
			return s.entries.Reader.Unsupported(fmt.Sprintf("scalar codes of %d bits", list[0].Bits))
		}
		if !(s.bounds.step() >= 0 && s.bounds.step() <= math.MaxFloat32) {
			return s.entries.Damaged("its bounds are no range")
		}
		return nil
	}
	list, err := records[productRecord](&s.entries, quantizerKey, 1)
	if err != nil {
		return err
	}
	s.Bits, s.SubVectors, s.transposed = list[0].Bits, list[0].SubVectors, list[0].Transposed
	if what := s.unsupported(s.Shape); what != "" {
		return s.entries.Reader.Unsupported(what)
	}
	if len(list[0].Inline) > 0 {
		return s.entries.Reader.Unsupported("the layout of an early release's codebook")
	}
	stored := &pb.Tensor{}
	if err = s.entries.global(list[0].Buffer, stored); err == nil {
		s.codebook, err = s.entries.tensor(stored, 1<<s.Bits, s.Shape)
	}
	return err
}

func (s *Segment) readGraphRecords() (err error) {
	s.graphs, err = records[graphRecord](&s.index, graphsKey, s.Partitions)
	if err != nil {
		return err
	}
	// An empty partition may have the default settings, and not the index's.
	lengths := s.entries.partitions.Lengths
	s.graph = s.graphs[slices.Index(lengths, slices.Max(lengths))].Params
	if what := s.unsupported(s.Shape); what != "" {
		return s.index.Reader.Unsupported(what)
	}
	return s.index.checkColumns(s.indexSchema())
}

func (s *Segment) sizeOf(partition int) int { return int(s.entries.partitions.Lengths[partition]) }

// block is some entries of one partition.
type block struct {
	ids   []uint64
	codes []byte
}

const blockBytes = 1 << 20

// read yields the entries of a partition, in blocks that the caller may keep and
// change. Without withCodes it reads only ids.
func (s *Segment) read(ctx context.Context, partition int, withCodes bool) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		start, left := int64(s.entries.partitions.Offsets[partition]), s.sizeOf(partition)
		if left == 0 {
			return
		}
		step := 1 + blockBytes/(8+s.codeBytes())
		if s.transposed && withCodes {
			step = left
		}
		var columns [2]*decode.Column
		var err error
		for i := 0; i < len(columns) && err == nil; i++ {
			columns[i], err = s.entries.Column(s.entries.Schema.Fields[i].Name)
		}
		for ; err == nil && left > 0; start, left = start+int64(step), left-step {
			var b block
			b, err = s.readBlock(ctx, columns, start, min(step, left), withCodes)
			if err == nil && !yield(b, nil) {
				return
			}
		}
		if err != nil {
			yield(block{}, err)
		}
	}
}

func (s *Segment) readBlock(ctx context.Context, columns [2]*decode.Column, start int64, n int, withCodes bool) (b block, err error) {
	ids, err := columns[0].Read(start, n)
	if err != nil {
		return b, err
	}
	b.ids = ids.(*array.Uint64).Values()
	if !withCodes {
		return b, ctx.Err()
	}
	codes, err := columns[1].Read(start, n)
	if err != nil {
		return b, err
	}
	b.codes = listBytes(codes)
	if s.transposed {
		b.codes = transposeBytes(b.codes, n)
	}
	return b, ctx.Err()
}

// transposeBytes transposes a matrix of bytes whose rows have the given width.
func transposeBytes(in []byte, width int) []byte {
	out, rows := make([]byte, len(in)), len(in)/width
	for row := range rows {
		for i, x := range in[row*width:][:width] {
			out[i*rows+row] = x
		}
	}
	return out
}

// AnyIDs says whether test is true of any batch of ids, which it may change.
func (s *Segment) AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error) {
	for partition := range s.Partitions {
		for b, err := range s.read(ctx, partition, false) {
			if err != nil || test(b.ids) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// Verify decodes all that a search would, and gives use the ids.
func (s *Segment) Verify(ctx context.Context, use func(ids []uint64)) error {
	for partition := range s.Partitions {
		for b, err := range s.read(ctx, partition, true) {
			if err != nil {
				return err
			}
			use(b.ids)
		}
		if _, err := s.readGraph(partition); err != nil {
			return err
		}
	}
	return nil
}

// readGraph returns the layers of a partition's graph, if it has one.
func (s *Segment) readGraph(partition int) (layers []oldLayer, err error) {
	n, rows := s.sizeOf(partition), int(s.index.partitions.Lengths[partition])
	if s.Kind != HNSW || n == 0 {
		return nil, nil
	}
	record := s.graphs[partition]
	starts := record.Offsets
	if len(starts) < 2 || starts[0] != 0 || starts[1] != n || !slices.IsSorted(starts) || starts[len(starts)-1] > rows || int(record.Entry) >= n {
		return nil, s.index.Damaged("the layers of a graph do not fit its partition")
	}
	var arrays [2]arrow.Array
	for i := range arrays {
		c, err := s.index.Column(s.index.Schema.Fields[i].Name)
		if err == nil {
			arrays[i], err = c.Read(int64(s.index.partitions.Offsets[partition]), rows)
		}
		if err != nil {
			return nil, err
		}
	}
	nodes, offsets := arrays[0].(*array.Uint32).Values(), column.Offsets[int32](arrays[1].Data())
	ends := arrays[1].(*array.List).ListValues().(*array.Uint32).Values()
	sound := slices.Max(nodes) < uint32(n) && (len(ends) == 0 || slices.Max(ends) < uint32(n))
	for i, node := range nodes[:n] {
		sound = sound && node == uint32(i)
	}
	if !sound {
		return nil, s.index.Damaged("a graph has nodes that its partition lacks")
	}
	for i, start := range starts[:len(starts)-1] {
		layers = append(layers, oldLayer{nodes[start:starts[i+1]], ends, offsets[start : starts[i+1]+1]})
	}
	return layers, nil
}
