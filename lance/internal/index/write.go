package index

import (
	"context"

	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/vector"
)

func init() { RegisterTask(writeTask{}) }

// writeTask writes the files of one segment. On one machine, a single one carries out a whole plan.
type writeTask struct {
	Plan  Plan
	Share share
}

// share is the place of a task in a build that is spread over a cluster. See spread.go.
type share struct {
	// Partial makes the task write a part, and no segment of the table.
	Partial bool
	// Parts have entries that follow those of the plan's old segments. All are live, and have their final ids.
	Parts []segmentFiles
	// Model is a part that has the model of a vector index, and no entry.
	Model *segmentFiles
	// Graphs, unless it is empty, has the only partitions to write, with their graphs. Other parts have no graphs.
	Graphs vector.Range
}

// segmentFiles is a folder that a task has written: a segment, or a part in the cluster's folder.
type segmentFiles struct {
	ID    uuid.UUID
	Files []indexfile.Written
}

// segmentJob is a writeTask, with all that a kind of index needs to carry it out.
type segmentJob struct {
	Plan
	share
	*Builder
	folder *indexfile.Folder // of the new segment
	// advance reports that so many more entries are written.
	advance func(more int64)
}

// Run implements Task.
func (t writeTask) Run(ctx context.Context, b *Builder) (segmentFiles, error) {
	job, id := b.newJob(ctx, t.Plan, t.Share)
	err := kindOf(t.Plan.Template).write(ctx, job)
	return segmentFiles{id, job.folder.Files}, err
}

// newJob prepares to write a folder with a fresh id.
func (b *Builder) newJob(ctx context.Context, plan Plan, own share) (segmentJob, uuid.UUID) {
	s, id := b.Head, uuid.New()
	create := func(name string) (store.Writer, error) {
		if own.Partial {
			return b.scratch.Create(ctx, partPath(id, name))
		}
		name = segmentPath(id, name)
		b.Written.Add(name)
		return s.Store.Create(ctx, name)
	}
	advance := b.Counter("writing "+plan.Template.Name, table.LiveRows(s.FragmentsIn(plan.covered())))
	return segmentJob{plan, own, b, &indexfile.Folder{Create: create, Format: s.Format()}, advance}, id
}

// segmentPath is the path, within the table, of a file of a segment that graft has written.
func segmentPath(id uuid.UUID, name string) string {
	return dataset.IndicesDir + "/" + id.String() + "/" + name
}

// partPath is the path of a part's file in the cluster's folder.
func partPath(id uuid.UUID, name string) string { return id.String() + "-" + name }

// openParts lets read open the files of each part, and returns what it makes of them. The
// files stay open until done is called, which is needed even after an error.
func openParts[T any](ctx context.Context, b *Builder, parts []segmentFiles, read func(indexfile.Opener) (T, error)) (opened []T, done func(), err error) {
	var files dataset.OpenFiles
	done = func() { _ = files.Close() } // they were only read
	for _, part := range parts {
		each, err := read(func(name string) (*file.Reader, error) {
			f, err := b.scratch.Open(ctx, partPath(part.ID, name), part.sizeOf(name))
			if err != nil {
				return nil, err
			}
			files = append(files, f)
			return file.Open(f, f.Size(), b.scratch.Path(partPath(part.ID, name)))
		})
		if err != nil {
			return nil, done, err
		}
		opened = append(opened, each)
	}
	return opened, done, nil
}

func (s segmentFiles) sizeOf(name string) int64 {
	for _, f := range s.Files {
		if f.Name == name {
			return f.Size
		}
	}
	return 0
}
