package engine

import (
	"context"
	"errors"
	"time"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/names"
	"github.com/lakegraft/graft/internal/table"
)

// commitLoop makes attempts until one is committed or has nothing to commit.
func (c *coordinator) commitLoop(ctx context.Context) (out Outcome, err error) {
	race, adding := table.Racer{Table: c.table, Retries: c.Retries}, []string(nil)
	for again := true; again && err == nil; {
		if !race.SchemaFirst {
			adding = c.adding()
		}
		out, again, err = c.try(ctx, &race)
	}
	if err != nil {
		out = Outcome{}
	}
	if out.Attempts, out.SchemaFirst = max(1, race.Attempts), race.SchemaFirst; race.SchemaFirst || out.Committed || c.DryRun {
		out.AddedColumns = adding
	}
	return out, err
}

func (c *coordinator) adding() []string { return names.Of(c.job.widening.added) }

// try makes one attempt. If another is needed, it points the job at a newer snapshot.
func (c *coordinator) try(ctx context.Context, race *table.Racer) (out Outcome, again bool, err error) {
	start := time.Now()
	a, err := c.attempt(ctx)
	out = Outcome{Counts: a.counts, ReadVersion: c.read.Version(), Version: c.read.Version()}
	var newer table.Snapshot
	widens := len(c.adding()) > 0 && len(c.job.Blocks) > 0
	if err == nil && (len(a.staged) > 0 || c.CommitID != "" || widens) && !c.DryRun {
		race.Work = time.Since(start)
		out.Version, newer, err = c.publish(ctx, race, a)
		out.Committed = err == nil && newer == nil
	}
	if !out.Committed && !errors.Is(err, fault.ErrUnknown) {
		c.job.Snapshot.Discard(context.WithoutCancel(ctx), a.staged)
	}
	if err != nil {
		newer, err = race.Outlived(ctx, c.read, err)
	}
	if err != nil {
		return out, false, err
	}
	if newer == nil {
		out.Explanation = c.explain(a)
		return out, false, nil
	}
	if out, err = c.replay(ctx, newer); err != nil || out.Replayed {
		return out, false, err
	}
	c.job.Exchange.Drop(a.scratch...)
	return out, true, c.bind(newer)
}

// publish commits an attempt, or returns a snapshot for which it does not hold.
func (c *coordinator) publish(ctx context.Context, race *table.Racer, a *attempt) (uint64, table.Snapshot, error) {
	change := table.Change{Staged: a.staged, Keys: c.job.Plan.KeyColumns(), CommitID: c.CommitID, Merge: c.record(a.counts)}
	head := c.job.Snapshot // the racer's, with the new columns
	commit := func(table.Snapshot) (uint64, error) { return head.Commit(ctx, change) }
	return race.Run(ctx, c.read, commit, func(_, newer table.Snapshot) (holds bool, err error) {
		if earlier, err := c.replay(ctx, newer); err != nil || earlier.Replayed {
			return false, err
		}
		older := head
		if head, err = c.job.widening.of(newer); err != nil {
			return false, err
		}
		holds, err = c.stillHolds(ctx, a, older, head)
		overtaken := len(c.adding()) > 0 && !newer.Schema().Equal(c.read.Schema()) && !race.SchemaFirst // another writer added columns
		return holds && !overtaken, err
	})
}

// replay returns the outcome of a merge whose commit id a snapshot already has.
func (c *coordinator) replay(ctx context.Context, snapshot table.Snapshot) (Outcome, error) {
	if c.CommitID == "" {
		return Outcome{}, nil
	}
	version, err := snapshot.Applied(ctx, c.CommitID)
	return Outcome{ReadVersion: snapshot.Version(), Version: version, Replayed: version > 0}, err
}

// record describes the merge for the table's history.
func (c *coordinator) record(n Counts) *table.MergeRecord {
	r := &table.MergeRecord{Matched: n.Matched, Updated: n.Updated, Deleted: n.Deleted, Inserted: n.Inserted, Unchanged: n.Unchanged, Duplicates: n.Duplicates}
	r.On, r.Clauses = c.request.Outline()
	return r
}
