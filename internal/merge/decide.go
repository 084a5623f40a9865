package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// decide chooses a clause for every table row.
func (c *coordinator) decide(ctx context.Context, a *attempt) error {
	j := c.job
	a.counts.Duplicates = a.duplicates
	matches, err := c.route(ctx, a.Matches, j.DecidedFrom())
	if err != nil {
		return err
	}
	lists, scopes := task.ByZone(matches, len(a.zones)), a.scope.byZone()
	candidates, err := c.findCandidates(ctx, j, a)
	if err != nil {
		return err
	}
	var tasks []task.Task
	for i, zone := range a.zones {
		t, unmatched := &task.DecideTask{Number: i, Zone: zone, Matches: lists[i]}, j.Plan.Has(sql.NotMatchedBySource)
		if c.scope != nil {
			t.Scope = task.RefsOf(scopes[i])
			unmatched = len(scopes[i]) > 0
		}
		if candidates != nil {
			unmatched = t.Narrow(candidates)
		}
		if len(lists[i]) > 0 || unmatched {
			tasks = append(tasks, t)
		}
	}
	results, err := c.run(ctx, j, "deciding", tasks)
	if err != nil {
		return err
	}
	for i, r := range results {
		a.Updates = append(a.Updates, r.Updates...)
		a.Deletes = append(a.Deletes, r.Deletes...)
		a.Skipped = append(a.Skipped, r.Skipped...)
		if len(r.Excluded) > 0 {
			a.Met = append(a.Met, task.ListOf(tasks[i].(*task.DecideTask).Number, r.Excluded))
		}
		for _, span := range r.Updated {
			a.updated[span.Fragment] = span.Rows
			a.updatedRows[span.Fragment] += span.Changed
		}
		for _, span := range r.Deleted {
			a.deleted[span.Fragment] = span.Rows
		}
		a.counts.Add(r.Counts)
	}
	a.scratch = append(a.scratch, task.RefsOf(slices.Concat(a.lists(), matches))...)
	return c.checkRejected()
}

// excluded returns the source rows that must not be inserted.
func (c *coordinator) excluded(a *attempt) []task.Segment {
	matched := a.Met
	if len(c.job.Plan.Residual) == 0 { // every pair of equal keys is a match
		matched = a.Matches
	}
	if a.sourceOrder && countStored(a.Updates) == countStored(matched) { // the updates name the same rows
		matched = nil
	}
	segments := slices.Clone(a.dropped)
	for _, list := range matched {
		segments = append(segments, list.Segments...)
	}
	return segments
}

// countStored returns the number of pairs in the segments of some lists.
func countStored(lists []task.PairList) (pairs int64) {
	for _, ref := range task.RefsOf(lists) {
		pairs += int64(ref.Rows)
	}
	return pairs
}

// decideSource lists the rows that are written straight from the source's blocks.
func (c *coordinator) decideSource(ctx context.Context, a *attempt) error {
	a.fromSource = nil
	a.counts.Inserted = 0
	if !c.job.Plan.Has(sql.NotMatched) && !a.sourceOrder {
		return nil
	}
	groups := make([]task.DecideSourceTask, len(c.job.Groups)-1)
	updates := map[exchange.Ref]bool{}
	for i := 0; a.sourceOrder && i < len(a.Updates); i++ {
		for _, segment := range a.Updates[i].Segments {
			groups[segment.Group].Updates = append(groups[segment.Group].Updates, segment.Ref)
			updates[segment.Ref] = true
		}
	}
	for _, segment := range c.excluded(a) {
		if !updates[segment.Ref] {
			groups[segment.Group].Excluded = append(groups[segment.Group].Excluded, segment.Ref)
		}
	}
	tasks := make([]task.Task, len(groups))
	for g := range groups {
		groups[g].Group, tasks[g] = g, &groups[g]
	}
	results, err := c.run(ctx, c.job, "deciding", tasks)
	for _, r := range results {
		a.fromSource = append(a.fromSource, r.Rows...)
		a.counts.Add(r.Counts)
	}
	a.scratch = append(a.scratch, task.RefsOf(a.fromSource)...)
	return cmp.Or(err, c.checkRejected())
}
