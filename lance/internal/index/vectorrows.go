package index

import (
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/rowid"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// vectorColumn is a field of vectors in one version.
type vectorColumn struct {
	vector.Shape
	snapshot *dataset.Snapshot
	field    *schema.Field
}

// vectorColumnOf reports false unless a field is of vectors, and inside no list.
func vectorColumnOf(s *dataset.Snapshot, field *schema.Field) (vectorColumn, bool) {
	if field == nil {
		return vectorColumn{}, false
	}
	shape, ok := vector.ShapeOf(field.Plain().Type)
	return vectorColumn{shape, s, field}, ok && !insideList(field)
}

// rowSet is offsets by fragment. A nil set has all rows. Any other has an entry for
// each fragment that is read with it.
type rowSet map[uint64]*roaring.Bitmap

// readTask is the rows that one worker reads in one go: part of a fragment, or several
// small fragments.
type readTask struct {
	rows  int64
	spans []span
}

type span struct {
	fragment    uint64
	start, rows int64
}

// readTasks cuts fragments into a few tasks for each core. most limits the rows of a
// task.
func readTasks(fragments []table.Fragment, most int64) (tasks []readTask) {
	var total int64
	for _, f := range fragments {
		total += f.Rows
	}
	most = min(most, max(4096, 1+total/int64(8*Cores())))
	for _, f := range fragments {
		for start := int64(0); start < f.Rows; {
			if len(tasks) == 0 || tasks[len(tasks)-1].rows == most {
				tasks = append(tasks, readTask{})
			}
			task := &tasks[len(tasks)-1]
			n := min(f.Rows-start, most-task.rows)
			task.spans, task.rows, start = append(task.spans, span{f.ID, start, n}), task.rows+n, start+n
		}
	}
	return tasks
}

// vectorVisitor is given a batch of rows, which is valid only during the call. The id
// of a deleted row is indexfile.Dropped. It may change the ids.
type vectorVisitor func(values arrow.Array, ids []uint64)

// readAll reads those rows of the fragments that are in a set, on all cores.
func (c vectorColumn) readAll(ctx context.Context, fragments []table.Fragment, only rowSet, by dataset.Reference, use vectorVisitor) error {
	return pool.Each(ctx, Cores(), readTasks(fragments, math.MaxInt64), func(ctx context.Context, task readTask) error { return c.read(ctx, task, only, by, use) })
}

func (c vectorColumn) read(ctx context.Context, task readTask, only rowSet, by dataset.Reference, use vectorVisitor) error {
	for _, part := range task.spans {
		picked := roaring.New()
		picked.AddRange(uint64(part.start), uint64(part.start+part.rows))
		if only != nil {
			picked.And(only[part.fragment])
		}
		if picked.IsEmpty() {
			continue
		}
		if err := c.readFragment(ctx, part.fragment, picked, by, use); err != nil {
			return err
		}
	}
	return nil
}

// vectorBatchBytes keeps a batch in the cache between reading and encoding.
const vectorBatchBytes = 512 << 10

// readFragment reads the picked rows of a fragment.
func (c vectorColumn) readFragment(ctx context.Context, fragment uint64, picked *roaring.Bitmap, by dataset.Reference, use vectorVisitor) error {
	r, err := c.snapshot.Open(ctx, fragment)
	if err != nil {
		return err
	}
	defer r.Close()
	deleted, err := r.Deleted()
	if err != nil {
		return err
	}
	column, children := c.snapshot.ColumnOf(c.field)
	idColumn, step := by.Column(), 1+vectorBatchBytes/c.Bytes()
	for each, buffer := picked.ManyIterator(), rowid.Offsets(0, step); ctx.Err() == nil; {
		offsets := buffer[:each.NextMany(buffer)]
		if len(offsets) == 0 {
			break
		}
		var values arrow.Array
		first, last := offsets[0], offsets[len(offsets)-1]
		if int(last-first) == len(offsets)-1 {
			values, err = r.Peek(column, int64(first), len(offsets))
		} else {
			values, err = r.Take(column, offsets)
		}
		if err != nil {
			return err
		}
		numbers, err := r.Take(idColumn, offsets)
		if err != nil {
			return err
		}
		ids := numbers.(*array.Uint64).Values()
		for i := 0; i < len(ids) && !deleted.IsEmpty(); i++ {
			if deleted.Contains(offsets[i]) {
				ids[i] = indexfile.Dropped
			}
		}
		use(structChild(values, children), ids)
	}
	return ctx.Err()
}
