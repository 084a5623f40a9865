package engine

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/column"
	"github.com/lakegraft/graft/internal/exchange"
	"github.com/lakegraft/graft/internal/expr"
	"github.com/lakegraft/graft/internal/table"
)

// columnsTask writes the changed columns of one fragment anew.
type columnsTask struct {
	Fragment     uint64
	FragmentRows int64
	// Updates are in the order of their offsets, and Pairs holds the same pairs
	// without routed columns.
	Updates []List
	Pairs   []exchange.Ref
	Limits  table.Limits
}

func (t *columnsTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	changed, err := j.collectOffsets(ctx, t.Pairs)
	if err != nil {
		return r, err
	}
	reader, err := j.Snapshot.Open(ctx, t.Fragment)
	if err != nil {
		return r, err
	}
	defer reader.Close()
	rowBytes, err := j.meanBytes(reader, t.FragmentRows, j.Plan.Changed)
	if err != nil {
		return r, err
	}
	w, err := j.stager().ReplaceColumns(ctx, t.Fragment, j.Plan.Changed, changed, t.Limits)
	if err != nil {
		return r, err
	}
	p := patcher{job: j, reader: reader, out: w, step: int(min(int64(j.BatchRows), 1+batchBytes/max(rowBytes, 1)))}
	sourceColumns := j.patchInputs()
	return finish(ctx, w, t.Limits, func() error {
		for _, list := range t.Updates {
			pairs, source, err := j.loadPairs(ctx, []List{list}, sourceColumns)
			if err != nil {
				return err
			}
			err = batcher{rows: j.BatchRows, source: source, target: reader, targetBytes: rowBytes}.each(pairs, func(f *frame) error {
				values, err := j.values(f, j.Plan.Changed)
				if err != nil {
					return err
				}
				return p.advance(ctx, int64(f.pairs[f.Len()-1].offset)+1, f.pairs, values)
			})
			if err != nil {
				return err
			}
		}
		return p.advance(ctx, t.FragmentRows, nil, nil)
	})
}

// patchInputs lists the source columns behind the changed table columns.
func (j *Job) patchInputs() []int {
	return expr.Columns(expr.Source, j.Plan.InputsOf(j.Plan.Changed)...)
}

// patcher copies a fragment's columns, putting new values in their places.
type patcher struct {
	job    *Job
	reader table.Reader
	out    table.Writer
	step   int
	next   int64    // the first row not yet written
	rows   []uint32 // those of a batch that change
}

// advance writes the rows up to end. Row i of values belongs at pairs[i].
func (p *patcher) advance(ctx context.Context, end int64, pairs []pair, values []arrow.Array) error {
	for used := 0; p.next < end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(int64(p.step), end-p.next)
		p.rows = p.rows[:0]
		for _, each := range pairs[used:] {
			if int64(each.offset) >= p.next+n {
				break
			}
			p.rows = append(p.rows, each.offset-uint32(p.next))
		}
		arrays, err := p.mix(int(n), values, used)
		if errors.Is(err, column.ErrTooLarge) && p.step > 1 {
			p.step /= 2
			continue
		}
		if err == nil {
			err = p.out.Write(arrays, nil)
		}
		if err != nil {
			return err
		}
		p.next, used = p.next+n, used+len(p.rows)
	}
	return nil
}

// mix returns the next n rows, in which p.rows hold the values from first on.
func (p *patcher) mix(n int, values []arrow.Array, first int) (arrays []arrow.Array, err error) {
	arrays = make([]arrow.Array, len(p.job.Plan.Changed))
	for i, c := range p.job.Plan.Changed {
		if len(p.rows) == 0 {
			arrays[i], err = p.reader.Read(c, p.next, n)
		} else if arrays[i], err = p.reader.Peek(c, p.next, n); err == nil {
			arrays[i], err = column.Patch(arrays[i], p.rows, array.NewSlice(values[i], int64(first), int64(first+len(p.rows))))
		}
		if err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
