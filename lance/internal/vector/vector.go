package vector

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Kind is the type of an index.
type Kind uint8

// The kinds of index.
const (
	Flat Kind = iota + 1
	PQ
	SQ
	HNSW
)

var kindNames = []string{Flat: "IVF_FLAT", PQ: "IVF_PQ", SQ: "IVF_SQ", HNSW: "IVF_HNSW_SQ"}

// ParseKind returns 0 for a name that it does not know.
func ParseKind(name string) Kind { return Kind(max(0, slices.Index(kindNames, strings.ToUpper(name)))) }

func (k Kind) String() string { return kindNames[k] }

// Metric is a kind of distance. Its values are those of a segment's details.
type Metric uint8

// The metrics.
const (
	L2     Metric = iota // the squared Euclidean distance
	Cosine               // 1 minus the cosine
	Dot                  // 1 minus the dot product
)

var metricNames = []string{"l2", "cosine", "dot"}

// ParseMetric reads the name of a metric. The empty one is L2.
func ParseMetric(name string) (Metric, error) {
	if i := slices.Index(metricNames, strings.ToLower(cmp.Or(name, "l2"))); i >= 0 {
		return Metric(i), nil
	}
	return 0, fault.Input("--metric is l2, cosine or dot, not %q", name)
}

func (m Metric) String() string { return metricNames[m] }

const (
	indexFile   = "index.idx"
	entriesFile = "auxiliary.idx"
)

// Files names the files of a segment.
func Files() []string { return []string{entriesFile, indexFile} }

// Spec is the settings of an index, which are chosen before training. Zeros are
// defaults.
type Spec struct {
	Kind       Kind
	Metric     Metric
	Partitions int
	// SubVectors and Bits are the number of codewords in a product code, and the
	// bits that each takes.
	SubVectors, Bits int

	graph  graphParams
	target int64 // the rows that a partition should have
}

// sentSpec is a Spec for another process. JSON, unlike gob, tells a setting of zero from none.
type sentSpec struct {
	Spec
	Graph  graphParams
	Target int64
}

// GobEncode implements gob.GobEncoder.
func (s Spec) GobEncode() ([]byte, error) { return json.Marshal(sentSpec{s, s.graph, s.target}) }

// GobDecode implements gob.GobDecoder.
func (s *Spec) GobDecode(data []byte) error {
	var sent sentSpec
	err := json.Unmarshal(data, &sent)
	*s = sent.Spec
	s.graph, s.target = sent.Graph, sent.Target
	return err
}

// The limits of a Spec.
const (
	// maxPartitions is the most that can be asked for, and maxDefaultPartitions is
	// the most that Lance chooses by itself.
	maxPartitions        = 1 << 16
	maxDefaultPartitions = 4096
	// maxGraphDim keeps the product of two scalar codes within 31 bits.
	maxGraphDim = 1 << 15
)

// Resolve checks a Spec, and fills in Lance's defaults for a table of so many rows. An
// HNSW index gets enough partitions for the graph of each to fit in memory.
func (s Spec) Resolve(shape Shape, rows, memory int64) (Spec, error) {
	if s.Kind == PQ {
		s.Bits, s.SubVectors = cmp.Or(s.Bits, 8), cmp.Or(s.SubVectors, defaultSubVectors(shape.Dim))
	}
	if s.Kind == HNSW && s.graph.Edges == 0 {
		s.graph = graphParams{Levels: 7, Edges: 20, EFConstruction: 150, Prefetch: new(2)}
	}
	if s.Partitions == 0 {
		s.Partitions = int(max(1, rows/cmp.Or(s.target, []int64{Flat: 4096, PQ: 8192, SQ: 8192, HNSW: 1 << 20}[s.Kind])))
		if s.Kind == HNSW { // partitions are uneven, and grow
			s.Partitions = max(s.Partitions, int(1+4*rows*s.graph.nodeBytes(shape.Dim)/partitionBytes(memory)))
		}
		s.Partitions = min(s.Partitions, maxDefaultPartitions)
	}
	switch {
	case s.Partitions < 0 || s.Partitions > maxPartitions:
		return s, fault.Input("--partitions is from 1 to %d", maxPartitions)
	case s.Kind != PQ && s.SubVectors != 0:
		return s, fault.Input("--sub-vectors goes only with --type ivf_pq")
	case s.Kind == PQ && (s.SubVectors < 0 || shape.Dim%s.SubVectors != 0):
		return s, fault.Input("--sub-vectors must divide the %d dimensions of the column, as %d does", shape.Dim, defaultSubVectors(shape.Dim))
	}
	if what := s.unsupported(shape); what != "" {
		return s, fault.Unsupported("graft cannot build an index with %s", what)
	}
	return s, nil
}

// unsupported names what is out of bounds in a resolved or stored Spec.
func (s Spec) unsupported(shape Shape) string {
	switch g := s.graph; {
	case s.Kind == PQ && (s.SubVectors < 1 || shape.Dim%s.SubVectors != 0):
		return "sub-vectors that do not divide the vector"
	case s.Kind == PQ && s.Bits != 8 && (s.Bits != 4 || s.SubVectors%2 != 0):
		return "product codes of this width"
	case s.Kind == HNSW && shape.Dim > maxGraphDim:
		return "a graph of more than 32,768 dimensions"
	case s.Kind == HNSW && (g.Levels < 1 || g.Levels > 64 || g.Edges < 2 || g.Edges > 4096 || g.EFConstruction < 1 || g.EFConstruction > 1<<20):
		return "these settings of a graph"
	}
	return ""
}

// defaultSubVectors prefers sub-vectors of 16 dimensions, then of 8, and otherwise
// takes the greatest length below 16 that divides dim.
func defaultSubVectors(dim int) int {
	width := 16
	if dim%16 != 0 && dim%8 == 0 {
		width = 8
	}
	for dim%width != 0 {
		width--
	}
	return dim / width
}

// MinRows is the number of vectors below which training makes no sense.
func (s Spec) MinRows() int {
	if s.Kind == PQ {
		return 1 << s.Bits
	}
	return 1
}

// Details returns the record of a resolved Spec in a manifest.
func (s Spec) Details() *pb.IndexDetails {
	d := &pb.VectorDetails{Metric: uint32(s.Metric), TargetPartitionSize: uint64(s.target)}
	switch s.Kind {
	case Flat:
		d.Flat = &pb.VectorDetails_Quantizer{}
	case PQ:
		d.Pq = &pb.VectorDetails_Quantizer{Bits: uint32(s.Bits), SubVectors: uint32(s.SubVectors)}
	case HNSW:
		d.Hnsw = &pb.VectorDetails_Graph{Edges: uint32(s.graph.Edges), Breadth: uint32(s.graph.EFConstruction), Levels: uint32(s.graph.Levels)}
		fallthrough
	case SQ:
		d.Sq = &pb.VectorDetails_Quantizer{Bits: 8}
	}
	value, _ := proto.Marshal(d) // it has no text
	return &pb.IndexDetails{TypeUrl: "/lance.index.pb.VectorIndexDetails", Value: value}
}

// WithTarget records how many rows a partition should have, from which Lance
// decides when to split or join partitions.
func (s Spec) WithTarget(rows int64) Spec {
	s.target = max(rows, 1)
	return s
}

// TypeName names the kind of index that details describe, known to this package or
// not. It is empty if they do not record the kind, as in early releases.
func TypeName(details *pb.IndexDetails) string {
	var d pb.VectorDetails
	_ = proto.Unmarshal(details.GetValue(), &d) // SpecOf reports the error
	name := "IVF_"
	if d.Hnsw != nil {
		name += "HNSW_"
	}
	switch {
	case d.Pq != nil:
		return name + "PQ"
	case d.Sq != nil:
		return name + "SQ"
	case d.Rq != nil:
		return name + "RQ"
	case d.Flat != nil, d.Hnsw != nil:
		return name + "FLAT"
	}
	return ""
}

// SpecOf reads a segment's details. The Kind is 0 if they do not record it. It
// refuses the kinds and features that this package lacks.
func SpecOf(details *pb.IndexDetails) (s Spec, err error) {
	var d pb.VectorDetails
	if err := proto.Unmarshal(details.GetValue(), &d); err != nil {
		return s, fault.Damaged("its settings cannot be read: %w", err)
	}
	name := TypeName(details)
	s = Spec{
		Kind: ParseKind(name), Metric: Metric(d.Metric), target: int64(min(d.TargetPartitionSize, math.MaxInt64)),
		Bits: int(d.Pq.GetBits()), SubVectors: int(d.Pq.GetSubVectors()),
	}
	if d.Hnsw != nil {
		s.graph = graphParams{Levels: int(d.Hnsw.Levels), Edges: int(d.Hnsw.Edges), EFConstruction: int(d.Hnsw.Breadth), Prefetch: new(2)}
	}
	var what string
	switch {
	case name != "" && s.Kind == 0:
		what = "is of the type " + name
	case d.Metric > uint32(Dot):
		what = "has another metric than L2, cosine and dot"
	case pb.FirstUnknown(&d) != "":
		what = "has the setting " + pb.FirstUnknown(&d)
	default:
		return s, nil
	}
	return Spec{}, fault.Unsupported("it %s, which graft cannot read", what)
}

// MetricOf reports the metric that the details of an index of any kind record.
func MetricOf(details *pb.IndexDetails) (Metric, bool) {
	var d pb.VectorDetails
	err := proto.Unmarshal(details.GetValue(), &d)
	return Metric(d.Metric), err == nil && len(details.GetValue()) > 0 && d.Metric <= uint32(Dot)
}
