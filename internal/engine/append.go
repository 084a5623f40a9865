package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// Append adds every row of a source to the newest version of t, by the rules of
// INSERT *. With nothing to match it stages nothing, and streams.
func Append(ctx context.Context, t table.Table, open feed.Opener, ignoreExtra bool, options Options) (out Outcome, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return out, err
	}
	request := &plan.Request{Clauses: []sql.Clause{{Kind: sql.NotMatched, Action: sql.Insert, All: true}}, IgnoreExtra: ignoreExtra}
	source, err := open(ctx, request.Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return out, err
	}
	defer source.Close()
	l := &loader{Options: options.withDefaults(), job: Job{Snapshot: snapshot, Feed: source}}
	if l.job.Plan, err = plan.Bind(request, snapshot.Schema(), snapshot.Traits(), source.Schema()); err != nil {
		return out, err
	}
	if err := snapshot.CheckWrite(l.job.allColumns()); err != nil {
		return out, err
	}
	out.ReadVersion, out.Version, out.Attempts = snapshot.Version(), snapshot.Version(), 1
	defer func() {
		if !out.Committed && !errors.Is(err, fault.ErrUnknown) {
			snapshot.Discard(context.WithoutCancel(ctx), l.staged)
		}
	}()
	if err := l.load(ctx); err != nil || len(l.staged) == 0 && snapshot.Version() > 0 {
		return out, err
	}
	race := racer{table: t, retries: l.Retries}
	version, newer, err := race.publish(ctx, snapshot, table.Change{Staged: l.staged, Append: true}, func(older, newer table.Snapshot) (bool, error) {
		changes, err := newer.Since(ctx, older)
		return !changes.Reshaped, err
	})
	if out.Attempts = race.attempts; err != nil {
		return out, err
	}
	if newer != nil {
		return out, fault.Conflict("another writer changed the table's columns, or replaced it, during the append; run it again")
	}
	out.Version, out.Committed, out.Inserted = version, true, l.rows
	return out, nil
}

// loader cuts a stream of rows into fragments.
type loader struct {
	Options
	job    Job
	writer table.Writer
	rows   int64
	staged []table.Staged
}

func (l *loader) load(ctx context.Context) error {
	p, source := l.job.Plan, l.job.Feed
	if len(p.Clauses) == 0 { // a source without columns
		return nil
	}
	if len(p.Carried) == 0 {
		return fault.Input("the source has none of the table's columns; check its header")
	}
	defer func() {
		if l.writer != nil {
			l.writer.Abort()
		}
	}()
	for split := range source.Splits() {
		l.Progress("writing", split, source.Splits())
		err := readSplit(ctx, source, split, p.Carried, l.BatchRows, func(rows *sourceRows) (err error) {
			arrays := make([]arrow.Array, len(p.Target))
			for c := 0; c < len(arrays) && err == nil; c++ {
				arrays[c], err = p.Clauses[0].Values[c].Eval(rows)
			}
			if err != nil {
				return err
			}
			return l.write(ctx, arrays)
		})
		if err != nil {
			return err
		}
	}
	return l.closeFragment()
}

func (l *loader) write(ctx context.Context, arrays []arrow.Array) (err error) {
	limit := int64(l.MaxRowsPerFile)
	for from, end := int64(0), int64(arrays[0].Len()); from < end; {
		if l.writer == nil {
			if l.writer, err = l.job.Snapshot.NewRows(ctx, l.writerLimits(1)); err != nil {
				return err
			}
		}
		to, part := min(end, from+limit-l.rows%limit), slices.Clone(arrays)
		for c, a := range arrays {
			part[c] = array.NewSlice(a, from, to)
		}
		if err := l.writer.Write(part, nil); err != nil {
			return err
		}
		if l.rows, from = l.rows+to-from, to; l.rows%limit == 0 {
			if err := l.closeFragment(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) closeFragment() error {
	if l.writer == nil {
		return nil
	}
	r, err := finish(l.writer, func() error { return nil })
	l.staged, l.writer = append(l.staged, r.Staged...), nil
	return err
}
