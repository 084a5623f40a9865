package index

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/vector"
)

func init() { RegisterTask(modelTask{}) }

// modelTask trains or reads the model of a vector index, for the tasks that share its build.
type modelTask struct{ Plan Plan }

type modelResult struct {
	// TooFewVectors stands for ErrTooFewVectors. The other fields are then not set.
	TooFewVectors bool
	Model         segmentFiles
	// OfOtherModels has the fragments of the old segments whose entries do not fit the model.
	OfOtherModels *roaring.Bitmap
	// Graphs is the number of partitions if they have graphs, and otherwise 0.
	Graphs int
}

// Run implements Task.
func (t modelTask) Run(ctx context.Context, b *Builder) (modelResult, error) {
	var k vectorKind
	job, id := b.newJob(ctx, t.Plan, share{Partial: true})
	column, err := k.column(b.Head, job.Template)
	if err != nil {
		return modelResult{}, SegmentError{err}
	}
	model, err := k.model(ctx, job, column)
	if errors.Is(err, ErrTooFewVectors) {
		return modelResult{TooFewVectors: true}, nil
	}
	if err != nil {
		return modelResult{}, err
	}
	result := modelResult{OfOtherModels: roaring.New()}
	if model.Kind == vector.HNSW {
		result.Graphs = model.Partitions
	}
	for _, old := range job.Old {
		segment, done, err := k.openVectors(ctx, b.Head, old.IndexMetadata)
		if err != nil {
			return modelResult{}, asSegmentError(err)
		}
		done()
		if !model.Same(segment.Model) {
			result.OfOtherModels.Or(old.Covered)
		}
	}
	empty := vector.NewBuilder(model, b.Memory, b.TempDir)
	defer empty.Close()
	err = writeVectors(ctx, job, empty)
	result.Model = segmentFiles{id, job.folder.Files}
	return result, err
}

// sharedModel reads what a modelTask has written, in the form that the job writes.
func sharedModel(ctx context.Context, job segmentJob, shape vector.Shape) (*vector.Model, error) {
	opened, done, err := openParts(ctx, job.Builder, []segmentFiles{*job.Model}, func(open indexfile.Opener) (*vector.Segment, error) {
		return vector.Open(shape, open)
	})
	defer done()
	if err != nil {
		return nil, err
	}
	if job.Partial && job.Graphs.IsEmpty() {
		return opened[0].WithoutGraphs(), nil
	}
	return opened[0].Model, nil
}
