package engine

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/exchange"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// attempt is the work of a merge on one snapshot, up to its commit.
type attempt struct {
	matching
	counts           Counts
	updates, deletes []List
	settled          []Piece
	mode             choice[WriteMode]
	// straight says that updated rows are written with the inserted ones, in
	// source order, so that they need neither a gather nor a route.
	straight   bool
	fromSource []List
	staged     []table.Staged
	// scratch lists what the attempt put in the exchange.
	scratch []exchange.Ref
}

// matching is the result of looking for the source's keys in some fragments.
type matching struct {
	zones []Zone
	// rows holds the size of each zone's fragment.
	rows []int64
	// matches are by zone.
	matches    []List
	dropped    []Piece
	duplicates int64
	// method is the part of the key that was looked up in an index, or -1.
	method choice[int]
}

// attempt matches, decides and writes. Even with an error it returns what it
// has staged.
func (c *coordinator) attempt(ctx context.Context) (a *attempt, err error) {
	a = &attempt{}
	if a.matching, err = c.match(ctx, c.job, c.job.Snapshot.Fragments()); err != nil {
		return a, err
	}
	if err := c.decide(ctx, a); err != nil {
		return a, err
	}
	if a.mode, err = c.chooseMode(ctx, a); err != nil {
		return a, err
	}
	a.straight = a.mode.value == RowMode && !c.job.Snapshot.Traits().TracksMoves && c.job.Plan.UpdatesNeedOnlySource()
	if err := c.admit(ctx, a); err != nil {
		return a, err
	}
	return a, c.write(ctx, a)
}

// cutZones cuts fragments so that all workers have some and each fits a task.
func (c *coordinator) cutZones(fragments []table.Fragment) (m matching) {
	var total int64
	for _, f := range fragments {
		total += f.Rows
	}
	most := max(total/int64(4*c.Workers), 4*int64(c.BatchRows))
	most = min(most, 1<<20, max(c.job.TaskBytes/64, 1))
	for _, f := range fragments {
		parts := (f.Rows + most - 1) / most
		for i := int64(0); i < parts && f.Deleted < f.Rows; i++ {
			m.zones = append(m.zones, Zone{Fragment: f.ID, Start: f.Rows * i / parts, End: f.Rows * (i + 1) / parts})
			m.rows = append(m.rows, f.Rows)
		}
	}
	return m
}

// match finds the pairs of equal keys, and settles the source's duplicates.
func (c *coordinator) match(ctx context.Context, j *Job, fragments []table.Fragment) (matching, error) {
	m := c.cutZones(fragments)
	if len(j.Blocks) == 0 {
		return m, nil
	}
	if j.Partitions == 1 {
		results, err := c.run(ctx, j, "checking keys", []Task{&siftTask{}})
		if err := c.collect(ctx, &m, results, err); err != nil {
			return m, err
		}
	}
	tasks, err := c.scanTasks(ctx, j, &m, fragments)
	if err != nil {
		return m, err
	}
	results, err := c.run(ctx, j, "matching", tasks)
	if err == nil && j.Partitions > 1 {
		results, err = c.join(ctx, j, len(m.zones), tasks, results)
	}
	for _, task := range tasks {
		j.Exchange.Drop(task.(*scanTask).Candidates...)
	}
	return m, c.collect(ctx, &m, results, err)
}

func (c *coordinator) join(ctx context.Context, j *Job, zones int, scans []Task, dealt []Result) ([]Result, error) {
	tasks := make([]Task, j.Partitions)
	for p := range tasks {
		task := &joinTask{Source: c.partitions[p], Table: make([]exchange.Ref, zones)}
		for i, scan := range scans {
			task.Table[scan.(*scanTask).Number] = dealt[i].Keys[p]
		}
		tasks[p] = task
		defer j.Exchange.Drop(task.Table...)
	}
	return c.run(ctx, j, "joining", tasks)
}

// collect adds the results of a stage that did not fail to m.
func (c *coordinator) collect(ctx context.Context, m *matching, results []Result, err error) error {
	if err != nil {
		return err
	}
	var first *Repeat
	for _, r := range results {
		m.matches, m.dropped = append(m.matches, r.Matches...), append(m.dropped, r.Settled...)
		m.duplicates += r.Counts.Duplicates
		if r.Repeat != nil && (first == nil || comparePositions(r.Repeat.Second, first.Second) < 0) {
			first = r.Repeat
		}
	}
	if first != nil {
		return c.repeated(ctx, first)
	}
	slices.SortStableFunc(m.matches, func(a, b List) int { return a.Zone - b.Zone })
	return nil
}

// decide chooses a clause for every table row.
func (c *coordinator) decide(ctx context.Context, a *attempt) error {
	j := c.job
	a.counts.Duplicates = a.duplicates
	matches, err := c.route(ctx, a.matches, j.Plan.Tested)
	if err != nil {
		return err
	}
	byZone := split(matches, len(a.zones), func(l *List) int { return l.Zone })
	var tasks []Task
	for i, zone := range a.zones {
		if len(byZone[i]) > 0 || j.Plan.Has(sql.NotMatchedBySource) {
			tasks = append(tasks, &decideTask{Number: i, Zone: zone, FragmentRows: a.rows[i], Matches: byZone[i]})
		}
	}
	results, err := c.run(ctx, j, "deciding", tasks)
	if err != nil {
		return err
	}
	a.settled = slices.Clone(a.dropped)
	for _, r := range results {
		a.updates, a.deletes = append(a.updates, r.Updates...), append(a.deletes, r.Deletes...)
		a.settled = append(a.settled, r.Settled...)
		a.counts.add(r.Counts)
	}
	if len(j.Plan.Residual) == 0 { // every pair of equal keys is a match
		for _, list := range a.matches {
			a.settled = append(a.settled, list.Pieces...)
		}
	}
	a.scratch = refsOf(slices.Concat(a.matches, matches, a.updates, a.deletes, []List{{Pieces: a.settled}}))
	return nil
}

// admit settles what is written from the source's blocks.
func (c *coordinator) admit(ctx context.Context, a *attempt) error {
	if !c.job.Plan.Has(sql.NotMatched) && !a.straight {
		return nil
	}
	groups := make([]admitTask, len(c.job.Groups)-1)
	for _, piece := range a.settled {
		groups[piece.Group].Settled = append(groups[piece.Group].Settled, piece.Ref)
	}
	for i := 0; a.straight && i < len(a.updates); i++ {
		for _, piece := range a.updates[i].Pieces {
			groups[piece.Group].Updates = append(groups[piece.Group].Updates, piece.Ref)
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
	inputs := j.patchInputs()
	if moving {
		inputs = j.updateInputs()
	}
	updates := a.updates
	if a.straight {
		updates = nil
	}
	updates, err := c.route(ctx, updates, inputs)
	if err != nil {
		return err
	}
	a.scratch = append(a.scratch, refsOf(updates)...)
	rows, masked := a.fromSource, a.deletes
	var patches []*columnsTask
	if moving {
		rows, masked = slices.Concat(updates, rows), slices.Concat(masked, a.updates)
	} else {
		patches = a.columnsTasks(updates)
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
	for fragment, refs := range a.byFragment(masked) {
		tasks = append(tasks, &deleteTask{Fragment: fragment, Pairs: refs})
	}
	results, err := c.run(ctx, j, "writing", tasks)
	for _, r := range results {
		a.staged = append(a.staged, r.Staged...)
	}
	return err
}

func (m *matching) byFragment(lists []List) map[uint64][]exchange.Ref {
	refs := map[uint64][]exchange.Ref{}
	for i, list := range lists {
		fragment := m.zones[list.Zone].Fragment
		refs[fragment] = append(refs[fragment], refsOf(lists[i:i+1])...)
	}
	return refs
}

// columnsTasks takes a.updates after routing.
func (a *attempt) columnsTasks(routed []List) (tasks []*columnsTask) {
	pairs := a.byFragment(a.updates)
	for _, list := range routed {
		fragment := a.zones[list.Zone].Fragment
		if len(tasks) == 0 || tasks[len(tasks)-1].Fragment != fragment {
			tasks = append(tasks, &columnsTask{Fragment: fragment, FragmentRows: a.rows[list.Zone], Pairs: pairs[fragment]})
		}
		task := tasks[len(tasks)-1]
		task.Updates = append(task.Updates, list)
	}
	return tasks
}

// rowsTasks cuts lists into as few fragments as the limit allows, of equal size.
func (a *attempt) rowsTasks(lists []List, limit int) []*rowsTask {
	total := 0
	for _, list := range lists {
		total += list.Rows
	}
	tasks, used := make([]*rowsTask, (total+limit-1)/limit), 0 // used of lists[0]
	for i := range tasks {
		tasks[i] = &rowsTask{}
		for want := total*(i+1)/len(tasks) - total*i/len(tasks); want > 0; {
			run := Run{List: lists[0], From: used, To: min(lists[0].Rows, used+want)}
			if zone := run.List.Zone; zone >= 0 {
				run.Fragment, run.FragmentRows = a.zones[zone].Fragment, a.rows[zone]
			}
			tasks[i].Runs = append(tasks[i].Runs, run)
			if want, used = want-(run.To-run.From), run.To; used == run.List.Rows {
				lists, used = lists[1:], 0
			}
		}
	}
	return tasks
}
