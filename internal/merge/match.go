package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// matching is the result of looking for the source's keys in some fragments.
type matching struct {
	fragments []table.Fragment
	zones     []task.Zone
	// Matching fills only Matches. All lists are in the order of their zones.
	task.Decisions
	dropped    []task.Segment
	duplicates int64
	// method is the part of the key that was looked up in an index, or -1.
	method choice[int]
	// pruned counts the fragments that their bounds ruled out.
	pruned int
	// partial says that the tasks stopped at their fan-out.
	partial bool
}

// leastFanOut is the first limit on pairs per row (see ScanTask.FanOut). Only keys
// that repeat on both sides reach it.
const leastFanOut = 2

// matchAll matches the source, and any scope, with all rows of some fragments.
func (c *coordinator) matchAll(ctx context.Context, a *attempt, fragments []table.Fragment) error {
	if c.Fragments != nil {
		fragments = among(fragments, c.Fragments)
	}
	within, err := c.matchScope(ctx, a, fragments)
	if err != nil {
		return err
	}
	a.matching, err = c.matchWarily(ctx, fragments, within)
	return err
}

// matchWarily is match for the source. A key that repeats on both sides
// gives the product of its rows, and most such merges are mistakes that end in a
// CardinalityError. So ever larger samples of the pairs are searched for one before all
// are stored.
func (c *coordinator) matchWarily(ctx context.Context, fragments []table.Fragment, within *matching) (matching, error) {
	j := c.job
	for {
		m, err := c.match(ctx, j, fragments, within)
		if err != nil || !m.partial {
			return m, err
		}
		routed, err := c.route(ctx, m.Matches, j.DecidedFrom())
		if err != nil {
			return m, err
		}
		var tasks []task.Task
		for i, lists := range task.ByZone(routed, len(m.zones)) {
			if len(lists) > 0 {
				tasks = append(tasks, &task.DecideTask{Number: i, Zone: m.zones[i], Matches: lists, Sample: true})
			}
		}
		results, err := c.run(ctx, j, "checking repeated keys", tasks)
		if err != nil {
			return m, err
		}
		for _, r := range results {
			routed = append(routed, task.PairList{Segments: r.Excluded})
		}
		j.Exchange.Drop(task.RefsOf(slices.Concat(m.Matches, routed))...)
		c.fanOut *= 8
	}
}

// match finds the pairs of equal keys, and drops the source's duplicates. If
// within is set, no other rows than its matches can have the keys.
func (c *coordinator) match(ctx context.Context, j *task.Job, fragments []table.Fragment, within *matching) (m matching, err error) {
	m = matching{fragments: fragments, zones: c.zones(fragments), method: choice[int]{value: -1}}
	if len(j.Blocks) == 0 || j.Plan.NeverMatches {
		return m, nil
	}
	if j.Partitions == 1 {
		if err := c.findDuplicates(ctx, j, &m); err != nil {
			return m, err
		}
	}
	var tasks []task.Task
	if within != nil {
		tasks = scanTasksWithin(within)
	} else {
		tasks, err = c.scanTasks(ctx, j, &m, fragments)
		if err != nil {
			return m, err
		}
	}
	likely := c.likelyColumns(j)
	for _, t := range tasks {
		t.(*task.ScanTask).FanOut = c.fanOut
		t.(*task.ScanTask).Likely = likely
	}
	results, err := c.run(ctx, j, "matching", tasks)
	if err == nil && j.Partitions > 1 {
		results, err = c.join(ctx, j, len(m.zones), tasks, results)
	}
	for _, t := range tasks {
		for _, refs := range t.(*task.ScanTask).Candidates {
			j.Exchange.Drop(refs...)
		}
	}
	return m, c.addResults(ctx, &m, results, err)
}

// findDuplicates adds those of a job with a single partition to m.
func (c *coordinator) findDuplicates(ctx context.Context, j *task.Job, m *matching) error {
	tasks := []task.Task{&task.DedupTask{}}
	// On a cluster each worker that matches needs a hash table of its own. The others would
	// wait for this one, and only then build theirs.
	const worthBuildingEarly = 100_000
	if c.Distributed && j.SourceRows() >= worthBuildingEarly {
		for len(tasks) < min(c.Workers, len(m.zones)) {
			tasks = append(tasks, &task.DedupTask{BuildOnly: true})
		}
	}
	results, err := c.run(ctx, j, "checking keys", tasks)
	return c.addResults(ctx, m, results, err)
}

func (c *coordinator) join(ctx context.Context, j *task.Job, zones int, scans []task.Task, scanned []task.Result) ([]task.Result, error) {
	var held []exchange.Ref
	defer func() { j.Exchange.Drop(held...) }()
	tasks := make([]task.Task, j.Partitions)
	for p := range tasks {
		t := &task.JoinTask{Source: j.PartitionKeys[p], FanOut: c.fanOut}
		for i, scan := range scans {
			for _, round := range scanned[i].TableKeys {
				if round[p].Rows > 0 {
					t.Table = append(t.Table, task.ZoneKeys{Zone: scan.(*task.ScanTask).Number, Ref: round[p]})
					held = append(held, round[p])
				}
			}
		}
		tasks[p] = t
	}
	joined, err := c.run(ctx, j, "joining", tasks)
	if err != nil {
		return nil, err
	}
	collectors := make([]task.CollectTask, zones)
	for i, r := range joined {
		for _, list := range r.Matches {
			collectors[list.Zone].Ungrouped = append(collectors[list.Zone].Ungrouped, list.Segments[0].Ref)
		}
		joined[i].Matches = nil
	}
	tasks = nil
	for zone := range collectors {
		if t := &collectors[zone]; t.Ungrouped != nil {
			t.Number = zone
			tasks = append(tasks, t)
			defer j.Exchange.Drop(t.Ungrouped...)
		}
	}
	collected, err := c.run(ctx, j, "collecting matches", tasks)
	return append(joined, collected...), err
}

// addResults adds the results of a round that did not fail to m.
func (c *coordinator) addResults(ctx context.Context, m *matching, results []task.Result, err error) error {
	if err != nil {
		return err
	}
	var first *task.DuplicateKey
	for _, r := range results {
		m.Matches = append(m.Matches, r.Matches...)
		m.dropped = append(m.dropped, r.Excluded...)
		m.duplicates += r.Counts.Duplicates
		m.partial = m.partial || r.Partial
		if r.Duplicate != nil && (first == nil || task.ComparePositions(r.Duplicate.Second, first.Second) < 0) {
			first = r.Duplicate
		}
	}
	if first != nil {
		return c.duplicateError(ctx, first)
	}
	slices.SortStableFunc(m.Matches, compareZones)
	return nil
}

// byZone has the lists of each zone.
func (m *matching) byZone() [][]task.PairList {
	return task.ByZone(m.Matches, len(m.zones))
}

// matchScope finds the rows of the scope. It returns them if they are the only
// rows whose keys need be read.
func (c *coordinator) matchScope(ctx context.Context, a *attempt, fragments []table.Fragment) (within *matching, err error) {
	if c.scope == nil {
		return nil, nil
	}
	c.scope.Plan, c.scope.Snapshot = c.job.Plan.Scope.Plan, c.job.Snapshot
	a.scope, err = c.match(ctx, c.scope, fragments, nil)
	c.scope.ForgetKeys()
	a.scratch = append(a.scratch, task.RefsOf(append([]task.PairList{{Segments: a.scope.dropped}}, a.scope.Matches...))...)
	if c.job.Plan.Scope.InKey {
		within = &a.scope
	}
	return within, err
}

// scanTasksWithin returns a task for each zone that has rows of a scope.
func scanTasksWithin(scope *matching) (tasks []task.Task) {
	for i, lists := range scope.byZone() {
		rows := int64(task.CountPairs(lists))
		var zoneRows int64
		for _, span := range scope.zones[i] {
			zoneRows += span.End - span.Start
		}
		t := &task.ScanTask{Number: i, Zone: scope.zones[i]}
		const worthPicking = 16 // with more than one row in so many, a scan is quicker
		if rows*worthPicking < zoneRows {
			t.Within = task.RefsOf(lists)
		}
		if rows > 0 {
			tasks = append(tasks, t)
		}
	}
	return tasks
}
