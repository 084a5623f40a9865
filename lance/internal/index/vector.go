package index

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// vectorKind is the indexKind of the IVF indexes. The settings of its plans are a
// vector.Spec, and ask for a new model to be trained.
type vectorKind struct{}

var _ vectorFinder = vectorKind{}

var vectorTypeNames = []string{"ivf_flat", "ivf_pq", "ivf_sq", "ivf_hnsw_sq"}

func (vectorKind) names() (stored string, creatable []string) {
	return dataset.VectorType, vectorTypeNames
}

func (vectorKind) traits(_ *dataset.Snapshot, segment *pb.IndexMetadata) Traits {
	// Early releases recorded the type only in the files, which are read later.
	name := strings.ToLower(cmp.Or(vector.TypeName(segment.IndexDetails), dataset.VectorType))
	traits := Traits{typeName: name, ownFragmentsOnly: true}
	if name != dataset.VectorType && vector.ParseKind(name) == 0 {
		traits.Refusal = cannotUpdateType(name)
	}
	return traits
}

func (k vectorKind) field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error) {
	c, err := k.column(s, segment)
	return c.field, err
}

// column is field, with the shape of the vectors.
func (vectorKind) column(s *dataset.Snapshot, segment *pb.IndexMetadata) (vectorColumn, error) {
	if _, err := vector.SpecOf(segment.IndexDetails); err != nil {
		return vectorColumn{}, err
	}
	field, err := segmentField(s, segment, 1, vector.Files(), "it has the files of an early release")
	c, ok := vectorColumnOf(s, field)
	if err == nil && !ok {
		return c, cannotRead("its column is not one vector of floats for each row")
	}
	return c, err
}

func (k vectorKind) open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error) {
	return k.openVectors(ctx, s, segment)
}

func (k vectorKind) openVectors(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ *vector.Segment, done func(), _ error) {
	c, err := k.column(s, segment)
	if err != nil {
		return nil, nil, err
	}
	return openFiles(ctx, s, segment, func(open indexfile.Opener) (*vector.Segment, error) { return vector.Open(c.Shape, open) })
}

func (vectorKind) planNew(s *dataset.Snapshot, options Options, f *schema.Field, memory int64) (Plan, error) {
	column, ok := vectorColumnOf(s, f)
	if !ok {
		return Plan{}, notVectors(f)
	}
	metric, err := vector.ParseMetric(options.Metric)
	if err != nil {
		return Plan{}, err
	}
	spec := vector.Spec{Kind: vector.ParseKind(options.Type), Metric: metric, Partitions: options.Partitions, SubVectors: options.SubVectors}
	rows := table.LiveRows(s.Fragments())
	spec, err = spec.Resolve(column.Shape, rows, memory)
	if err != nil {
		return Plan{}, err
	}
	if asked := int64(options.Partitions); asked > rows {
		return Plan{}, fault.Input("--partitions cannot be more than the table's %d rows", rows)
	} else if asked > 0 {
		spec = spec.WithTarget((rows + asked - 1) / asked)
	}
	return Plan{Template: &pb.IndexMetadata{IndexDetails: spec.Details(), IndexVersion: new(int32(1))}, settings: spec}, nil
}

// PlanRebuild takes the settings from the old files, which alone have the number of
// partitions. If those cannot be read, it makes do with the settings in the manifest.
func (k vectorKind) planRebuild(ctx context.Context, s *dataset.Snapshot, old *pb.IndexMetadata, plan *Plan) error {
	spec, _ := vector.SpecOf(old.IndexDetails) // field has checked it
	opened, done, err := k.openVectors(ctx, s, old)
	if err == nil {
		done()
		spec = opened.Spec
	} else if spec.Kind == 0 || !Unreadable(err) {
		return err
	}
	plan.settings = spec
	return nil
}

// write encodes all rows with one model. Those of an old segment with another model are read
// from the table and encoded again.
func (k vectorKind) write(ctx context.Context, job segmentJob) error {
	s := job.Head
	unencoded, by := roaring.New(), s.ReferenceOf(job.Template)
	column, err := k.column(s, job.Template)
	if err != nil {
		return SegmentError{err}
	}
	model, err := k.model(ctx, job, column)
	if err != nil {
		return err
	}
	b := vector.NewBuilder(model, job.Memory, job.TempDir)
	defer b.Close()
	if !job.Graphs.IsEmpty() {
		b.Restrict(job.Graphs)
	}
	for _, c := range largestFirst(job.Old) {
		segment, done, err := k.openVectors(ctx, s, c.IndexMetadata)
		if err != nil {
			return asSegmentError(err)
		}
		defer done()
		if !model.Same(segment.Model) {
			unencoded.Or(c.Covered)
			continue
		}
		live, err := liveRows(ctx, s, c.Covered, by, job.moves)
		if err != nil {
			return err
		}
		b.AddSegment(segment, live.remap)
	}
	_, done, err := openParts(ctx, job.Builder, job.Parts, b.AddPart)
	defer done()
	if err != nil {
		return err
	}
	if job.Fragments != nil {
		unencoded.Or(job.Fragments)
	}
	if err := encodeRows(ctx, job, b, column, by, unencoded); err != nil {
		return err
	}
	return writeVectors(ctx, job, b)
}

func largestFirst(segments []Segment) []Segment {
	return slices.SortedStableFunc(slices.Values(segments), func(a, b Segment) int { return cmp.Compare(b.rows, a.rows) })
}

func writeVectors(ctx context.Context, job segmentJob, b *vector.Builder) error {
	sizes, err := b.Write(ctx, job.folder.Format, job.folder.Create, job.advance)
	for i, size := range sizes {
		job.folder.Files = append(job.folder.Files, indexfile.Written{Name: vector.Files()[i], Size: size})
	}
	return asSegmentError(err)
}

// model trains a model if the plan asks for one or the index has none yet. Otherwise
// it reads that of the largest old segment, or else the template's.
func (k vectorKind) model(ctx context.Context, job segmentJob, column vectorColumn) (*vector.Model, error) {
	if job.Model != nil {
		return sharedModel(ctx, job, column.Shape)
	}
	if len(job.Old) > 0 {
		job.Template = largestFirst(job.Old)[0].IndexMetadata
	}
	spec, train := job.settings.(vector.Spec)
	if !train && job.Head.Untrained(job.Template) {
		spec, _ = vector.SpecOf(job.Template.IndexDetails) // field has checked it
		train = spec.Kind != 0
	}
	if train {
		return trainModel(ctx, job, spec, column)
	}
	segment, done, err := k.openVectors(ctx, job.Head, job.Template)
	if err != nil {
		return nil, asSegmentError(err)
	}
	done()
	return segment.Model, nil
}

// encodeRows gives a builder the live rows of the fragments with some ids.
func encodeRows(ctx context.Context, job segmentJob, b *vector.Builder, column vectorColumn, by dataset.Reference, ids *roaring.Bitmap) error {
	tasks, total := readTasks(job.Head.FragmentsIn(ids), b.RunRows()), int64(0)
	for _, task := range tasks {
		total += task.rows
	}
	advance := job.Counter("encoding "+column.field.Path(), total)
	encoders := make([]*vector.Encoder, min(Cores(), len(tasks)))
	for i := range encoders {
		encoders[i] = b.NewEncoder(tasks[0].rows)
	}
	return pool.Run(ctx, len(encoders), len(tasks), func(ctx context.Context, worker, i int) error {
		err := column.read(ctx, tasks[i], nil, by, func(values arrow.Array, ids []uint64) {
			encoders[worker].Add(values, ids)
			advance(int64(len(ids)))
		})
		if err != nil {
			return err
		}
		return encoders[worker].Flush(ctx, i)
	})
}

// trainModel trains on a sample: the rows for which the hash of the address is below a
// limit. Rows may be deleted or NULL, so it raises the limit until it has enough vectors.
func trainModel(ctx context.Context, job segmentJob, spec vector.Spec, column vectorColumn) (*vector.Model, error) {
	fragments := job.Head.Fragments()
	rows := table.LiveRows(fragments)
	spec, err := spec.Resolve(column.Shape, rows, job.Memory)
	if err != nil {
		return nil, err
	}
	sample := vector.NewSample(spec, column.Shape, rows, job.Memory)
	advance := job.Counter("sampling "+column.field.Path(), int64(sample.Wanted))
	const whole, margin = 1 << 53, 1.02
	for from, share := uint64(0), margin*float64(sample.Wanted)/float64(rows); sample.Len() < sample.Wanted && from < whole; {
		to, picked := uint64(math.Ceil(min(share, 1)*whole)), rowSet{}
		for _, f := range fragments {
			picked[f.ID] = roaring.New()
			for offset := range uint64(f.Rows) {
				if key := hashAddress(f.ID<<32 | offset); key-from < to-from {
					picked[f.ID].Add(uint32(offset))
				}
			}
		}
		err := column.readAll(ctx, fragments, picked, dataset.ByAddress, func(values arrow.Array, ids []uint64) {
			for i, id := range ids {
				if id != indexfile.Dropped {
					ids[i] = hashAddress(id)
				}
			}
			sample.Add(values, ids)
			advance(int64(len(ids)))
		})
		if err != nil {
			return nil, err
		}
		from, share = to, share*min(16, margin*float64(sample.Wanted)/float64(sample.Len()))
	}
	if sample.Len() < spec.MinRows() {
		return nil, ErrTooFewVectors
	}
	return sample.Train(ctx, job.Counter)
}

// hashAddress hashes an address to 53 bits, which a float64 holds exactly.
func hashAddress(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return (x ^ x>>32) * 0xd6e8feb86659fd93 >> 11
}

// verify checks that a segment decodes, and has one entry for each live row
// that it covers and that has a vector.
func (k vectorKind) verify(ctx context.Context, s *dataset.Snapshot, c Segment) error {
	opened, done, err := k.openVectors(ctx, s, c.IndexMetadata)
	if err != nil {
		return fault.Wrap(fmt.Sprintf("the content of index %q", c.Name), err)
	}
	defer done()
	by := s.ReferenceOf(c.IndexMetadata)
	live, err := liveRows(ctx, s, c.Covered, by, nil)
	if err != nil {
		return err
	}
	entries, repeated, missing := roaring64.New(), 0, atomic.Int64{}
	err = opened.Verify(ctx, func(ids []uint64) {
		live.remap(ids)
		for _, id := range ids {
			if id != indexfile.Dropped && !entries.CheckedAdd(id) {
				repeated++
			}
		}
	})
	if err != nil {
		return err
	}
	column, _ := k.column(s, c.IndexMetadata) // it has been opened
	err = column.readAll(ctx, s.FragmentsIn(c.Covered), nil, by, func(values arrow.Array, ids []uint64) {
		column.Indexable(opened.Metric, values, ids, func(id uint64) {
			if !entries.Contains(id) {
				missing.Add(1)
			}
		})
	})
	if err != nil || repeated == 0 && missing.Load() == 0 {
		return err
	}
	folder, _ := dataset.SegmentFolder(c.IndexMetadata)
	return fault.Damaged("index %q is damaged: segment %s lacks %d of the live rows that it covers, and repeats %d; drop it and build it again", c.Name, folder, missing.Load(), repeated)
}
