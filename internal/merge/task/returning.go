package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table/prefetch"
)

// ReturnTask evaluates RETURNING for a list of decided pairs, and stores the rows in the exchange.
type ReturnTask struct {
	// List has deletions, updates that are routed as for moving them, or the rows of a block.
	List    PairList
	Zone    Zone
	Deletes bool
}

// Run implements Task.
func (t *ReturnTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	visit := func(f *frame) error {
		arrays, err := t.evaluate(ctx, j, f)
		if err != nil {
			return err
		}
		ref, err := j.Exchange.Put(ctx, arrays)
		r.Returned = append(r.Returned, ref)
		return err
	}
	if t.List.Zone < 0 {
		source, err := j.loadBlocks(ctx, t.List.Block, t.List.Block+1, j.copyInputs())
		var pairs []pair
		for from, step := 0, t.List.MostAtOnce(); from < t.List.Rows && err == nil; from += step {
			pairs, err = j.listedRows(ctx, ListRange{List: t.List, From: from, To: min(from+step, t.List.Rows)}, pairs)
			if err == nil {
				err = j.newBatcher(source).each(pairs, visit)
			}
		}
		return r, err
	}
	var inputs []int
	if !t.Deletes {
		inputs = j.MoveInputs()
	}
	pairs, source, err := j.loadPairs(ctx, []PairList{t.List}, inputs)
	if err == nil {
		err = j.eachFrame(ctx, t.Zone, pairs, source, t.tableColumns(j), visit)
	}
	return r, err
}

func (t *ReturnTask) tableColumns(j *Job) []int {
	if t.Deletes {
		return j.Plan.Returning.Columns
	}
	return expr.Columns(expr.Target, j.Plan.InputsOf(j.Plan.Returning.Columns)...)
}

var _ tableReader = &ReturnTask{}

func (t *ReturnTask) reads(ctx context.Context, j *Job, visit func(prefetch.Read) error) error {
	columns := t.tableColumns(j)
	if t.List.Zone < 0 || len(columns) == 0 {
		return nil
	}
	return j.eachPaired(ctx, t.Zone, []PairList{t.List}, func(span Span, only *roaring.Bitmap) error { return visit(span.read(only, columns)) })
}

func (t *ReturnTask) evaluate(ctx context.Context, j *Job, f *frame) (arrays []arrow.Array, err error) {
	returning := j.Plan.Returning
	rows := &returnedRows{frame: f, job: j, deleted: t.Deletes}
	if !t.Deletes {
		rows.written, err = j.values(f, returning.Columns)
		for i := 0; i < len(rows.written) && err == nil; i++ {
			rows.written[i], err = j.Plan.AsStored(ctx, returning.Columns[i], rows.written[i], j.Snapshot.Traits())
		}
	}
	arrays = make([]arrow.Array, len(returning.Values))
	for i := 0; i < len(arrays) && err == nil; i++ {
		arrays[i], err = returning.Values[i].Eval(rows)
	}
	return arrays, f.blame(err)
}

// returnedRows is a frame as plan.Returning sees it.
type returnedRows struct {
	*frame
	job     *Job
	deleted bool
	// written has the new values of Returning.Columns.
	written []arrow.Array
}

// actionNames are the values of merge_action, in the order of sql.Action.
var actionNames = column.New(arrow.BinaryTypes.String, 4, nil, arrow.GetBytes([]int32{0, 0, 6, 12, 18}), []byte("UPDATEDELETEINSERT"))

func (r *returnedRows) Column(ref expr.Ref) (arrow.Array, error) {
	p := r.job.Plan
	switch {
	case ref.Index >= len(p.Target):
		actions := slices.Repeat([]uint32{uint32(sql.Delete)}, r.Len())
		for i := 0; i < len(actions) && !r.deleted; i++ {
			actions[i] = uint32(p.Clauses[r.pairs[i].clause].Action)
		}
		return column.Take(actionNames, actions)
	case r.deleted:
		return r.frame.Column(ref)
	}
	return r.written[slices.Index(p.Returning.Columns, ref.Index)], nil
}
