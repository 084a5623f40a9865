package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/table"
)

// commitLoop makes attempts until one is committed or has nothing to commit.
func (c *coordinator) commitLoop(ctx context.Context) (Outcome, error) {
	race := racer{table: c.table, retries: c.Retries}
	for {
		start, read := time.Now(), c.job.Snapshot
		a, err := c.attempt(ctx)
		out := Outcome{Counts: a.counts, ReadVersion: read.Version(), Version: read.Version()}
		var newer table.Snapshot
		if err == nil && len(a.staged) > 0 && !c.DryRun {
			race.work = time.Since(start)
			change := table.Change{Staged: a.staged, Keys: c.job.Plan.KeyColumns()}
			out.Version, newer, err = race.publish(ctx, read, change, func(older, newer table.Snapshot) (bool, error) {
				return c.stillHolds(ctx, a, older, newer)
			})
			out.Committed = err == nil && newer == nil
		}
		if !out.Committed && !errors.Is(err, fault.ErrUnknown) {
			read.Discard(context.WithoutCancel(ctx), a.staged)
		}
		if out.Attempts = max(1, race.attempts); err != nil {
			return Outcome{Attempts: out.Attempts}, err
		}
		if newer == nil {
			out.Explanation = c.explain(a)
			return out, nil
		}
		c.job.Exchange.Drop(a.scratch...)
		if err := c.bind(newer); err != nil {
			return Outcome{Attempts: out.Attempts}, err
		}
	}
}

// racer commits in the face of other writers.
type racer struct {
	table             table.Table
	retries, attempts int
	// work is how long it would take to make the change again.
	work time.Duration
}

// publish commits a change on top of head, or of any later snapshot for which it
// holds. If it holds no longer, publish returns the newest snapshot instead of a
// version.
func (r *racer) publish(ctx context.Context, head table.Snapshot, change table.Change, holds func(older, newer table.Snapshot) (bool, error)) (uint64, table.Snapshot, error) {
	for {
		r.attempts++
		start := time.Now()
		version, err := head.Commit(ctx, change)
		if !errors.Is(err, table.ErrLostRace) {
			return version, nil, err
		}
		if r.attempts > r.retries {
			return 0, nil, fault.Conflict("other writers committed first on each of %d attempts; run it again, or raise --retries", r.attempts)
		}
		if err := r.backOff(ctx, time.Since(start)); err != nil {
			return 0, nil, err
		}
		newer, err := r.table.Latest(ctx)
		if err != nil {
			return 0, nil, err
		}
		ok, err := holds(head, newer)
		if err != nil {
			return 0, nil, err
		}
		if !ok {
			// The next attempt should start from as late a version as it can.
			if err := r.backOff(ctx, r.work); err != nil {
				return 0, nil, err
			}
			newer, err = r.table.Latest(ctx)
			return 0, newer, err
		}
		head = newer
	}
}

// backOff waits a random time that grows with the cost of a try and with the
// losses so far, but only up to a few tries, so that a writer that has often
// lost is not starved by newcomers. The first loss costs no wait.
func (r *racer) backOff(ctx context.Context, try time.Duration) error {
	const longest = 30 * time.Second
	window := min(try*time.Duration(min(r.attempts-1, 4)), longest)
	select {
	case <-time.After(rand.N(window + 1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
