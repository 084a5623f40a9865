package merge

import (
	"context"
	"errors"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// commitLoop makes attempts until one is committed or has nothing to commit. It
// returns a snapshot instead if the source must be read again for that.
func (c *coordinator) commitLoop(ctx context.Context, race *table.Racer) (out Outcome, newer table.Snapshot, err error) {
	for {
		if !race.SchemaFirst {
			c.adding = c.newColumns()
		}
		out, newer, err = c.try(ctx, race)
		if err != nil || newer == nil || c.readsItself {
			break
		}
		if err = c.bind(newer); err != nil {
			break
		}
	}
	if newer != nil && err == nil && c.job.Feed.Provenance().Stream {
		err = fault.Conflict("another writer changed the table, which is also a source, and the stream beside it cannot be read again; run it again")
	}
	if err != nil {
		out = Outcome{}
	}
	out.Attempts, out.SchemaFirst = max(1, race.Attempts), race.SchemaFirst
	if race.SchemaFirst || out.Committed || c.DryRun {
		out.AddedColumns = c.adding
	}
	return out, newer, err
}

func (c *coordinator) newColumns() []string { return names.Of(c.job.Widening.Added) }

// recordedID is the commit id to record. Zero bytes are what a producer leaves that
// has died, and its retry must not be taken for a replay.
func (c *coordinator) recordedID() string {
	if c.CommitID == "" || c.AllowEmptySource || len(c.job.Plan.Source) > 0 {
		return c.CommitID
	}
	c.warn(fault.Spell("the source has not even a header, so the commit id is not recorded; if the batch is meant to be empty, add --allow-empty-source"))
	return ""
}

// try makes one attempt. If another is needed, it returns a newer snapshot for that.
func (c *coordinator) try(ctx context.Context, race *table.Racer) (out Outcome, newer table.Snapshot, err error) {
	start := time.Now()
	a, err := c.attempt(ctx)
	out = Outcome{Counts: a.counts, ReadVersion: c.read.Version(), Version: c.read.Version()}
	widens := len(c.newColumns()) > 0 && len(c.job.Blocks) > 0
	if err == nil && (len(a.staged) > 0 || c.recordedID() != "" || widens) && !c.DryRun {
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
		return out, nil, err
	}
	if newer == nil {
		out.Explanation = c.explain(a)
		return out, nil, nil
	}
	out, err = c.replay(ctx, newer)
	if err != nil || out.Replayed {
		return out, nil, err
	}
	c.job.Exchange.Drop(a.scratch...)
	return out, newer, nil
}

// publish commits an attempt, or returns a snapshot for which it does not hold.
func (c *coordinator) publish(ctx context.Context, race *table.Racer, a *attempt) (uint64, table.Snapshot, error) {
	change := table.Change{Staged: a.staged, Keys: c.job.Plan.KeyColumns(), CommitID: c.recordedID(), Merge: c.record(a.counts)}
	head := c.job.Snapshot // the racer's, with the new columns
	commit := func(table.Snapshot) (uint64, error) { return head.Commit(ctx, change) }
	return race.Run(ctx, c.read, commit, func(_, newer table.Snapshot) (holds bool, err error) {
		if earlier, err := c.replay(ctx, newer); err != nil || earlier.Replayed {
			return false, err
		}
		if c.readsItself && newer.Version() != c.read.Version() {
			return false, nil
		}
		older := head
		head, err = c.job.Widening.Of(newer)
		if err != nil {
			return false, err
		}
		holds, err = c.stillHolds(ctx, a, older, head)
		overtaken := len(c.newColumns()) > 0 && !newer.Schema().Equal(c.read.Schema()) && !race.SchemaFirst // another writer added columns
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
func (c *coordinator) record(n task.Counts) *table.MergeRecord {
	r := &table.MergeRecord{Matched: n.Matched, Updated: n.Updated, Deleted: n.Deleted, Inserted: n.Inserted, Unchanged: n.Unchanged, Duplicates: n.Duplicates}
	r.On, r.Clauses = c.request.Outline()
	return r
}
