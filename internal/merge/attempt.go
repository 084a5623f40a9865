package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// attempt is the work of a merge on one snapshot, up to its commit.
type attempt struct {
	matching
	// scope has the rows of the plan's scope as its matches.
	scope            matching
	counts           Counts
	updates, deletes []PairList
	// updated and masked map the fragments in which rows are updated, and
	// deleted, to their sizes.
	updated, deleted map[uint64]int64
	excluded         []Segment
	mode             choice[WriteMode]
	// sourceOrder says that updated rows are written with the inserted ones, in
	// source order, so that they need neither a gather nor a route.
	sourceOrder bool
	fromSource  []PairList
	staged      []table.Staged
	// scratch lists what the attempt put in the exchange.
	scratch []exchange.Ref
}

// matching is the result of looking for the source's keys in some fragments.
type matching struct {
	zones []Zone
	// matches are by zone.
	matches    []PairList
	dropped    []Segment
	duplicates int64
	// method is the part of the key that was looked up in an index, or -1.
	method choice[int]
	// pruned counts the fragments that their bounds ruled out.
	pruned int
	// partial says that the tasks stopped at their fan-out.
	partial bool
}

// attempt matches, decides and writes. Even with an error it returns what it
// has staged.
func (c *coordinator) attempt(ctx context.Context) (a *attempt, err error) {
	a = &attempt{updated: map[uint64]int64{}, deleted: map[uint64]int64{}}
	within, err := c.matchScope(ctx, a)
	if err != nil {
		return a, err
	}
	a.matching, err = c.matchAll(ctx, within)
	if err != nil {
		return a, err
	}
	// The rest of the attempt can use this memory. A lost race builds it again.
	c.job.sourceKeys.forget()
	if err := c.decide(ctx, a); err != nil {
		return a, err
	}
	if err := c.MaxDeleted.check(a.counts.Deleted, c.job.Snapshot); err != nil {
		return a, err
	}
	a.mode, err = c.chooseMode(ctx, a)
	if err != nil {
		return a, err
	}
	a.sourceOrder = a.mode.value == RowMode && !c.job.Snapshot.Traits().TracksMoves && c.job.Plan.UpdatesNeedOnlySource()
	if err := c.decideSource(ctx, a); err != nil {
		return a, err
	}
	return a, c.write(ctx, a)
}

// leastFanOut is more than keys need that repeat on one side only.
const leastFanOut = 2

// matchAll matches the source with the whole table. A key that repeats on both sides
// gives the product of its rows, and most such merges are mistakes that end in a
// clash. So ever larger samples of the pairs are searched for one before all are stored.
func (c *coordinator) matchAll(ctx context.Context, within *matching) (matching, error) {
	j := c.job
	for {
		m, err := c.match(ctx, j, j.Snapshot.Fragments(), within)
		if err != nil || !m.partial {
			return m, err
		}
		routed, err := c.route(ctx, m.matches, j.Plan.Tested)
		if err != nil {
			return m, err
		}
		var tasks []Task
		for i, lists := range split(routed, len(m.zones), func(l *PairList) int { return l.Zone }) {
			if len(lists) > 0 {
				tasks = append(tasks, &DecideTask{Number: i, Zone: m.zones[i], Matches: lists, Sample: true})
			}
		}
		results, err := c.run(ctx, j, "checking repeated keys", tasks)
		if err != nil {
			return m, err
		}
		for _, r := range results {
			routed = append(routed, PairList{Segments: r.Excluded})
		}
		j.Exchange.Drop(refsOf(slices.Concat(m.matches, routed))...)
		c.fanOut *= 8
	}
}

// zones cuts fragments so that all workers have some and each fits a task.
func (c *coordinator) zones(fragments []table.Fragment) []Zone {
	const bytesPerRow = 64
	var total int64
	for _, f := range fragments {
		total += f.Rows
	}
	zones := max(c.Workers, min(4*c.Workers, 64), c.Partitions)
	rows := min(max(total/int64(zones), 4*int64(c.BatchRows)), max(c.job.TaskBytes/bytesPerRow, 1))
	return cutZones(fragments, rows, 1+len(fragments)/zones)
}

// match finds the pairs of equal keys, and settles the source's duplicates. If
// within is set, no other rows than its matches can have the keys.
func (c *coordinator) match(ctx context.Context, j *Job, fragments []table.Fragment, within *matching) (m matching, err error) {
	m = matching{zones: c.zones(fragments), method: choice[int]{value: -1}}
	if len(j.Blocks) == 0 {
		return m, nil
	}
	if j.Partitions == 1 {
		results, err := c.run(ctx, j, "checking keys", []Task{&DedupTask{}})
		if err := c.collect(ctx, &m, results, err); err != nil {
			return m, err
		}
	}
	var tasks []Task
	if within != nil {
		tasks = scanTasksWithin(within)
	} else if tasks, err = c.scanTasks(ctx, j, &m, fragments); err != nil {
		return m, err
	}
	for _, task := range tasks {
		task.(*ScanTask).FanOut = c.fanOut
	}
	results, err := c.run(ctx, j, "matching", tasks)
	if err == nil && j.Partitions > 1 {
		results, err = c.join(ctx, j, len(m.zones), tasks, results)
	}
	for _, task := range tasks {
		for _, refs := range task.(*ScanTask).Candidates {
			j.Exchange.Drop(refs...)
		}
	}
	return m, c.collect(ctx, &m, results, err)
}

func (c *coordinator) join(ctx context.Context, j *Job, zones int, scans []Task, scanned []Result) ([]Result, error) {
	var held []exchange.Ref
	defer func() { j.Exchange.Drop(held...) }()
	tasks := make([]Task, j.Partitions)
	for p := range tasks {
		task := &JoinTask{Source: j.partitionKeys[p], FanOut: c.fanOut}
		for i, scan := range scans {
			for _, round := range scanned[i].TableKeys {
				if round[p].Rows > 0 {
					task.Table = append(task.Table, ZoneKeys{Zone: scan.(*ScanTask).Number, Ref: round[p]})
					held = append(held, round[p])
				}
			}
		}
		tasks[p] = task
	}
	joined, err := c.run(ctx, j, "joining", tasks)
	if err != nil {
		return nil, err
	}
	collectors := make([]CollectTask, zones)
	for i, r := range joined {
		for _, list := range r.Matches {
			collectors[list.Zone].Ungrouped = append(collectors[list.Zone].Ungrouped, list.Segments[0].Ref)
		}
		joined[i].Matches = nil
	}
	tasks = nil
	for zone := range collectors {
		if task := &collectors[zone]; task.Ungrouped != nil {
			task.Number, tasks = zone, append(tasks, task)
			defer j.Exchange.Drop(task.Ungrouped...)
		}
	}
	collected, err := c.run(ctx, j, "collecting matches", tasks)
	return append(joined, collected...), err
}

// collect adds the results of a stage that did not fail to m.
func (c *coordinator) collect(ctx context.Context, m *matching, results []Result, err error) error {
	if err != nil {
		return err
	}
	var first *DuplicateKey
	for _, r := range results {
		m.matches, m.dropped = append(m.matches, r.Matches...), append(m.dropped, r.Excluded...)
		m.duplicates += r.Counts.Duplicates
		m.partial = m.partial || r.Partial
		if r.Duplicate != nil && (first == nil || comparePositions(r.Duplicate.Second, first.Second) < 0) {
			first = r.Duplicate
		}
	}
	if first != nil {
		return c.duplicateError(ctx, first)
	}
	slices.SortStableFunc(m.matches, byZone)
	return nil
}

// byZone has the lists of each zone.
func (m *matching) byZone() [][]PairList {
	return split(m.matches, len(m.zones), func(l *PairList) int { return l.Zone })
}

func byZone(a, b PairList) int { return a.Zone - b.Zone }

// decide chooses a clause for every table row.
func (c *coordinator) decide(ctx context.Context, a *attempt) error {
	j := c.job
	a.counts.Duplicates = a.duplicates
	matches, err := c.route(ctx, a.matches, j.Plan.Tested)
	if err != nil {
		return err
	}
	lists, scopes := split(matches, len(a.zones), func(l *PairList) int { return l.Zone }), a.scope.byZone()
	var tasks []Task
	for i, zone := range a.zones {
		task, unmatched := &DecideTask{Number: i, Zone: zone, Matches: lists[i]}, j.Plan.Has(sql.NotMatchedBySource)
		if c.scope != nil {
			task.Scope, unmatched = refsOf(scopes[i]), len(scopes[i]) > 0
		}
		if len(lists[i]) > 0 || unmatched {
			tasks = append(tasks, task)
		}
	}
	results, err := c.run(ctx, j, "deciding", tasks)
	if err != nil {
		return err
	}
	a.excluded = slices.Clone(a.dropped)
	for _, r := range results {
		a.updates, a.deletes = append(a.updates, r.Updates...), append(a.deletes, r.Deletes...)
		a.excluded = append(a.excluded, r.Excluded...)
		for _, span := range r.Updated {
			a.updated[span.Fragment] = span.Rows
		}
		for _, span := range r.Deleted {
			a.deleted[span.Fragment] = span.Rows
		}
		a.counts.add(r.Counts)
	}
	if len(j.Plan.Residual) == 0 { // every pair of equal keys is a match
		for _, list := range a.matches {
			a.excluded = append(a.excluded, list.Segments...)
		}
	}
	a.scratch = append(a.scratch, refsOf(slices.Concat(a.matches, matches, a.updates, a.deletes, []PairList{{Segments: a.excluded}}))...)
	return nil
}

// decideSource settles what is written from the source's blocks.
func (c *coordinator) decideSource(ctx context.Context, a *attempt) error {
	if !c.job.Plan.Has(sql.NotMatched) && !a.sourceOrder {
		return nil
	}
	groups := make([]DecideSourceTask, len(c.job.Groups)-1)
	updates := map[exchange.Ref]bool{}
	for i := 0; a.sourceOrder && i < len(a.updates); i++ {
		for _, segment := range a.updates[i].Segments {
			groups[segment.Group].Updates, updates[segment.Ref] = append(groups[segment.Group].Updates, segment.Ref), true
		}
	}
	for _, segment := range a.excluded {
		if !updates[segment.Ref] {
			groups[segment.Group].Excluded = append(groups[segment.Group].Excluded, segment.Ref)
		}
	}
	tasks := make([]Task, len(groups))
	for g := range groups {
		groups[g].Group, tasks[g] = g, &groups[g]
	}
	results, err := c.run(ctx, c.job, "deciding", tasks)
	for _, r := range results {
		a.fromSource = append(a.fromSource, r.Rows...)
		a.counts.add(r.Counts)
	}
	a.scratch = append(a.scratch, refsOf(a.fromSource)...)
	return err
}

// write stages everything that the attempt decided.
func (c *coordinator) write(ctx context.Context, a *attempt) error {
	j, moving := c.job, a.mode.value == RowMode
	inputs := j.replaceInputs()
	if moving {
		inputs = j.moveInputs()
	}
	updates := a.updates
	if a.sourceOrder {
		updates = nil
	}
	updates, err := c.route(ctx, updates, inputs)
	if err != nil {
		return err
	}
	a.scratch = append(a.scratch, refsOf(updates)...)
	rows, masked := a.fromSource, a.deletes
	var patches []*ColumnsTask
	if moving {
		rows, masked = slices.Concat(updates, rows), slices.Concat(masked, a.updates)
		slices.SortStableFunc(masked, byZone)
	} else {
		routed := byFragment(a.zones, updates)
		for i, pairs := range byFragment(a.zones, a.updates) {
			patches = append(patches, &ColumnsTask{Updates: pairs, Routed: routed[i].Lists})
		}
	}
	fragments := a.rowsTasks(rows, c.MaxRowsPerFile)
	limits := c.writerLimits(len(fragments) + len(patches))
	var tasks []Task
	for _, task := range fragments {
		task.Limits, tasks = limits, append(tasks, task)
	}
	for _, task := range patches {
		task.Limits, tasks = limits, append(tasks, task)
	}
	for _, pairs := range byFragment(a.zones, masked) {
		tasks = append(tasks, &DeleteTask{Deletes: pairs})
	}
	results, err := c.run(ctx, j, "writing", tasks)
	for _, r := range results {
		a.staged = append(a.staged, r.Staged...)
	}
	return err
}

// rowsTasks cuts lists into as few fragments as the limit allows, of equal size.
func (a *attempt) rowsTasks(lists []PairList, limit int) []*RowsTask {
	total := 0
	for _, list := range lists {
		total += list.Rows
	}
	tasks, used := make([]*RowsTask, (total+limit-1)/limit), 0 // used of lists[0]
	for i := range tasks {
		tasks[i] = &RowsTask{}
		for want := total*(i+1)/len(tasks) - total*i/len(tasks); want > 0; {
			run := ListRange{List: lists[0], From: used, To: min(lists[0].Rows, used+want)}
			if zone := run.List.Zone; zone >= 0 {
				run.Zone = a.zones[zone]
			}
			tasks[i].Ranges = append(tasks[i].Ranges, run)
			want, used = want-(run.To-run.From), run.To
			if used == run.List.Rows {
				lists, used = lists[1:], 0
			}
		}
	}
	return tasks
}
