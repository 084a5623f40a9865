package engine

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/exchange"
	"github.com/lakegraft/graft/internal/expr"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// values evaluates some table columns for the pairs of f, each by its clause.
func (j *Job) values(f *frame, columns []int) ([]arrow.Array, error) {
	var used []uint32
	seen := make([]bool, len(j.Plan.Clauses))
	for _, p := range f.pairs {
		if !seen[p.clause] {
			seen[p.clause], used = true, append(used, p.clause)
		}
	}
	var frames []*frame
	var picks []column.Pick
	arrays, parts := make([]arrow.Array, len(columns)), make([]arrow.Array, len(used))
	for i, c := range columns {
		var err error
		value := j.Plan.Clauses[used[0]].Values[c]
		if !slices.ContainsFunc(used[1:], func(other uint32) bool { return !value.Equals(j.Plan.Clauses[other].Values[c]) }) {
			if arrays[i], err = value.Eval(f); err != nil {
				return nil, f.blame(err)
			}
			continue
		}
		if frames == nil {
			frames, picks = byClause(f, len(j.Plan.Clauses))
		}
		for k, part := range frames {
			if parts[k], err = j.Plan.Clauses[part.pairs[0].clause].Values[c].Eval(part); err != nil {
				return nil, part.blame(err)
			}
		}
		if arrays[i], err = column.Gather(parts, picks); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

// byClause splits f into a frame for each clause, and says where each row went.
func byClause(f *frame, clauses int) ([]*frame, []column.Pick) {
	var rows [][]uint32
	chunkOf, picks := make([]int, clauses), make([]column.Pick, f.Len()) // chunkOf counts from 1
	for row, p := range f.pairs {
		if chunkOf[p.clause] == 0 {
			rows = append(rows, nil)
			chunkOf[p.clause] = len(rows)
		}
		k := chunkOf[p.clause] - 1
		picks[row] = column.Pick{Chunk: uint32(k), Row: uint32(len(rows[k]))}
		rows[k] = append(rows[k], uint32(row))
	}
	frames := make([]*frame, len(rows))
	for k := range frames {
		frames[k] = f.subset(rows[k])
	}
	return frames, picks
}

// finish closes w after fill has succeeded, and otherwise removes its files.
func finish(ctx context.Context, w table.Writer, limits table.Limits, fill func() error) (Result, error) {
	defer w.Abort()
	if err := fill(); err != nil {
		return Result{}, err
	}
	if limits.Bytes >= ampleWriterBytes { // so there is memory for another writer
		idle(ctx)
	}
	staged, err := w.Close()
	if err != nil {
		return Result{}, err
	}
	return Result{Staged: []table.Staged{staged}}, nil
}

// rowsTask writes one new fragment.
type rowsTask struct {
	// Runs has the moved rows first.
	Runs   []Run
	Limits table.Limits
}

// Run is the rows from From to To of a list.
type Run struct {
	List         List
	From, To     int
	Fragment     uint64
	FragmentRows int64
}

func (t *rowsTask) Run(ctx context.Context, j *Job) (Result, error) {
	w, err := j.stager().NewRows(ctx, t.Limits)
	if err != nil {
		return Result{}, err
	}
	rw := rowWriter{
		job: j, out: w, all: j.Plan.AllColumns(), kept: expr.Columns(expr.Target, j.Plan.Inputs(sql.Update)...),
		updated: j.updateInputs(), copied: expr.Columns(expr.Source, append(j.Plan.Inputs(sql.Update), j.Plan.Inputs(sql.Insert)...)...),
	}
	return finish(ctx, w, t.Limits, func() error {
		for _, run := range t.Runs {
			write := rw.move
			if run.List.Zone < 0 {
				write = rw.copy
			}
			if err := write(ctx, run); err != nil {
				return err
			}
		}
		return nil
	})
}

type rowWriter struct {
	job             *Job
	out             table.Writer
	all, kept       []int // table columns
	updated, copied []int // source columns
}

func (w *rowWriter) move(ctx context.Context, run Run) error {
	j := w.job
	reader, err := j.Snapshot.Open(ctx, run.Fragment)
	if err != nil {
		return err
	}
	defer reader.Close()
	pairs, source, err := j.loadPairs(ctx, []List{run.List}, w.updated)
	if err != nil {
		return err
	}
	b := batcher{rows: j.BatchRows, source: source, target: reader}
	if b.targetBytes, err = j.meanBytes(reader, run.FragmentRows, w.kept); err != nil {
		return err
	}
	return b.each(pairs[run.From:run.To], func(f *frame) error { return w.write(ctx, f, j.Snapshot.Traits().TracksMoves) })
}

func (w *rowWriter) copy(ctx context.Context, run Run) error {
	j := w.job
	arrays, err := j.Exchange.Get(ctx, run.List.Pieces[0].Ref)
	if err != nil {
		return err
	}
	pairs := unpack[pair](arrays[0])[run.From:run.To]
	block := int(pairs[0].source.Chunk)
	source, err := j.loadBlocks(ctx, block, block+1, w.copied)
	if err != nil {
		return err
	}
	return batcher{rows: j.BatchRows, source: source}.each(pairs, func(f *frame) error { return w.write(ctx, f, false) })
}

func (w *rowWriter) write(ctx context.Context, f *frame, withIDs bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	arrays, err := w.job.values(f, w.all)
	if err != nil {
		return err
	}
	var ids []uint64
	if withIDs {
		a, err := f.Column(expr.Ref{Side: expr.Target, Index: table.RowID})
		if err != nil {
			return err
		}
		ids = arrow.GetData[uint64](column.Values(a.Data()))
	}
	return w.out.Write(arrays, ids)
}

// collectOffsets returns the offsets of the pairs behind refs.
func (j *Job) collectOffsets(ctx context.Context, refs []exchange.Ref) (*roaring.Bitmap, error) {
	const few = 1024
	offsets := roaring.New()
	var dense []uint64 // far cheaper to fill than a bitmap
	err := j.eachPiece(ctx, refs, func(pairs []pair) {
		if len(pairs) < few {
			offsets.AddMany(offsetsOf(pairs))
			return
		}
		for _, p := range pairs {
			if missing := int(p.offset/64) + 1 - len(dense); missing > 0 {
				dense = append(dense, make([]uint64, missing+few)...)
			}
			dense[p.offset/64] |= 1 << (p.offset % 64)
		}
	})
	offsets.Or(roaring.FromDense(dense, false))
	return offsets, err
}

// deleteTask masks the rows of one fragment that are deleted or have moved.
type deleteTask struct {
	Fragment uint64
	Pairs    []exchange.Ref
}

func (t *deleteTask) Run(ctx context.Context, j *Job) (Result, error) {
	offsets, err := j.collectOffsets(ctx, t.Pairs)
	if err != nil {
		return Result{}, err
	}
	idle(ctx)
	staged, err := j.stager().DeleteRows(ctx, t.Fragment, offsets)
	if err != nil {
		return Result{}, err
	}
	return Result{Staged: []table.Staged{staged}}, nil
}
