package engine

import (
	"context"
	"errors"
	"time"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/table"
)

// commitLoop makes attempts until one is committed or has nothing to commit.
func (c *coordinator) commitLoop(ctx context.Context) (Outcome, error) {
	race := table.Racer{Table: c.table, Retries: c.Retries}
	for {
		start, read := time.Now(), c.job.Snapshot
		a, err := c.attempt(ctx)
		out := Outcome{Counts: a.counts, ReadVersion: read.Version(), Version: read.Version()}
		var newer table.Snapshot
		if err == nil && (len(a.staged) > 0 || c.CommitID != "") && !c.DryRun {
			race.Work = time.Since(start)
			change := table.Change{Staged: a.staged, Keys: c.job.Plan.KeyColumns(), CommitID: c.CommitID, Merge: c.record(a.counts)}
			out.Version, newer, err = race.Publish(ctx, read, change, func(older, newer table.Snapshot) (bool, error) {
				if earlier, err := c.replay(ctx, newer); err != nil || earlier.Replayed {
					return false, err
				}
				return c.stillHolds(ctx, a, older, newer)
			})
			out.Committed = err == nil && newer == nil
		}
		if !out.Committed && !errors.Is(err, fault.ErrUnknown) {
			read.Discard(context.WithoutCancel(ctx), a.staged)
		}
		if err != nil {
			newer, err = race.Outlived(ctx, read, err)
		}
		if out.Attempts = max(1, race.Attempts); err != nil {
			return Outcome{Attempts: out.Attempts}, err
		}
		if newer == nil {
			out.Explanation = c.explain(a)
			return out, nil
		}
		if earlier, err := c.replay(ctx, newer); err != nil || earlier.Replayed {
			earlier.Attempts = out.Attempts
			return earlier, err
		}
		c.job.Exchange.Drop(a.scratch...)
		if err := c.bind(newer); err != nil {
			return Outcome{Attempts: out.Attempts}, err
		}
	}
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
