// Package load streams a source into a table, by the rules of INSERT *. It
// serves append and create, which match nothing and so keep no row of the source.
package load

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// Options are the settings of a load. The zero value works.
type Options struct {
	IgnoreExtra    bool
	KeepEmbeddings bool
	MaxRowsPerFile int
	Retries        int // as in table.Racer
	// Progress, if set, is called before each split of the source.
	Progress func(stage string, done, total int)
}

// Outcome is what a load did.
type Outcome struct {
	ReadVersion, Version uint64
	Committed            bool
	Rows                 int64
	Attempts             int
}

// Append adds every row of a source to the newest version of t. Without rows it
// commits only on version 0, which creates the table.
func Append(ctx context.Context, t table.Table, open feed.Opener, options Options) (out Outcome, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return out, err
	}
	columns := make([]int, snapshot.Schema().NumFields())
	for i := range columns {
		columns[i] = i
	}
	if err := snapshot.CheckWrite(columns); err != nil {
		return out, err
	}
	request := &plan.Request{Clauses: []sql.Clause{{Kind: sql.NotMatched, Action: sql.Insert, All: true}}, IgnoreExtra: options.IgnoreExtra}
	request.KeepEmbeddings = options.KeepEmbeddings
	source, err := open(ctx, request.Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return out, err
	}
	defer source.Close()
	p, err := plan.Bind(request, snapshot.Schema(), snapshot.Traits(), plan.SourceOf(source))
	if err != nil {
		return out, err
	}
	cutter := &Cutter{Snapshot: snapshot, MaxRows: options.MaxRowsPerFile, Omitted: p.Omitted()}
	defer func() {
		if !out.Committed && !errors.Is(err, fault.ErrUnknown) {
			cutter.Discard(ctx)
		}
	}()
	out = Outcome{ReadVersion: snapshot.Version(), Version: snapshot.Version(), Attempts: 1}
	if err := copyRows(ctx, p, source, cutter, options.Progress); err != nil || cutter.Rows == 0 && snapshot.Version() > 0 {
		return out, err
	}
	readsItself := false
	if located, ok := t.(table.Located); ok {
		_, readsItself = source.Provenance().VersionOf(ctx, located.Location())
	}
	race := table.Racer{Table: t, Retries: options.Retries}
	version, newer, err := race.Publish(ctx, snapshot, table.Change{Staged: cutter.Staged, Append: true}, func(older, newer table.Snapshot) (bool, error) {
		changes, err := newer.Since(ctx, older)
		return !changes.Incompatible && !readsItself, err
	})
	out.Attempts = race.Attempts
	if err != nil {
		return out, err
	}
	if newer != nil && readsItself {
		return out, fault.Conflict("another writer changed the table, which is also the source, during the append; run it again")
	}
	if newer != nil {
		return out, fault.Conflict("another writer changed the table's columns, or replaced it, during the append; run it again")
	}
	out.Version, out.Committed, out.Rows = version, true, cutter.Rows
	return out, nil
}

// Create fills the table that blank makes for the source's columns, and returns the
// number of its rows.
func Create(ctx context.Context, open feed.Opener, options Options, blank func(*arrow.Schema) (table.Table, error)) (int64, error) {
	if options.MaxRowsPerFile < 0 {
		return 0, fault.Input("the limit on a file's rows cannot be negative")
	}
	rows, err := open(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	if rows.Schema().NumFields() == 0 {
		return 0, fault.Input("the source is empty and names no columns; give it at least a header")
	}
	t, err := blank(rows.Schema())
	if err != nil {
		return 0, err
	}
	out, err := Append(ctx, t, func(context.Context, feed.Hint) (feed.Feed, error) { return borrowed{rows}, nil }, options)
	return out.Rows, err
}

// borrowed is a feed that its lender closes.
type borrowed struct{ feed.Feed }

func (borrowed) Close() error { return nil }

func copyRows(ctx context.Context, p *plan.Plan, source feed.Feed, cutter *Cutter, progress func(string, int, int)) error {
	const fewestRows = 4096
	if len(p.Source) == 0 {
		return nil
	}
	if len(p.Carried) == 0 {
		return fault.Input("the source has none of the table's columns; check its header")
	}
	for split := range source.Splits() {
		if progress != nil {
			progress("writing", split, source.Splits())
		}
		err := plan.ReadSplit(ctx, source, split, p.Carried, fewestRows, feed.ReadLimit{}, func(rows *plan.SourceRows) (err error) {
			arrays := make([]arrow.Array, len(p.Target))
			for c, value := range p.Clauses[0].Values {
				arrays[c], err = value.Eval(rows)
				if err != nil {
					return err
				}
			}
			return cutter.Write(ctx, arrays)
		})
		if err != nil {
			return err
		}
	}
	return cutter.Flush()
}

// Cutter cuts a stream of rows into new fragments.
type Cutter struct {
	Snapshot table.Snapshot
	MaxRows  int
	Omitted  []int // as in table.NewRows
	Rows     int64
	Staged   []table.Staged
	writer   table.Writer
}

// Write adds rows with all of the table's columns.
func (c *Cutter) Write(ctx context.Context, arrays []arrow.Array) (err error) {
	limit := int64(cmp.Or(c.MaxRows, table.DefaultFragmentRows))
	for from, end := int64(0), int64(arrays[0].Len()); from < end; {
		if c.writer == nil {
			c.writer, err = table.NewRows(ctx, c.Snapshot, c.Omitted, table.Limits{})
			if err != nil {
				return err
			}
		}
		to, part := min(end, from+limit-c.Rows%limit), slices.Clone(arrays)
		for i, a := range arrays {
			part[i] = array.NewSlice(a, from, to)
		}
		if err := c.writer.Write(part, nil); err != nil {
			return err
		}
		c.Rows, from = c.Rows+to-from, to
		if c.Rows%limit == 0 {
			if err := c.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush ends the current fragment.
func (c *Cutter) Flush() error {
	if c.writer == nil {
		return nil
	}
	staged, err := c.writer.Close()
	if err == nil {
		c.Staged, c.writer = append(c.Staged, staged), nil
	}
	return err
}

// Discard removes all that was written.
func (c *Cutter) Discard(ctx context.Context) {
	if c.writer != nil {
		c.writer.Abort()
	}
	c.Snapshot.Discard(context.WithoutCancel(ctx), c.Staged)
}
