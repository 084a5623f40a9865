package dataset

import (
	"cmp"
	"context"
	"math"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// planFiles plans the compaction of an append table. It joins the small files of a partition,
// and rewrites those with many deleted rows. Readers take a bucket's files in order, so there
// it joins only neighbours.
func (s *Snapshot) planFiles(o CompactOptions) (plan compactPlan, _ error) {
	if s.schema.Enabled("clustering.incremental") {
		return plan, fault.Unsupported("the table has the option clustering.incremental, and graft would undo the order of its files; use Paimon's procedure compact")
	}
	targetRows, targetBytes := s.compactTargets(o)
	isDue := func(g *group) bool {
		deleted := g.deletedRows()
		if o.Purge {
			return deleted > 0 || s.holdsDroppedColumn(g.anchor)
		}
		return deleted > 0 && float64(deleted) >= cmp.Or(o.DeletedShare, 0.1)*float64(g.rows)
	}
	var bins []*bin
	open := map[vectorFolder]*bin{}
	for _, g := range s.groups {
		rows, bytes := g.withoutDeleted()
		folder := folderOf(g.anchor.Entry)
		if !isDue(g) && (rows > targetRows/2 || bytes > targetBytes/2) {
			if g.anchor.Buckets > 0 {
				delete(open, folder)
			}
			continue
		}
		b := open[folder]
		if b == nil || b.rows+rows > targetRows || b.bytes+bytes > targetBytes {
			b = &bin{}
			bins = append(bins, b)
			open[folder] = b
		}
		b.add(g, rows, bytes)
	}
	if o.OnlyDue {
		bins = s.dueFiles(bins, isDue)
	}
	for _, b := range bins {
		if len(b.groups) > 1 || isDue(b.groups[0]) {
			plan.tasks = append(plan.tasks, s.joining(b.groups))
		}
	}
	if len(plan.tasks) == 0 {
		return plan, nil
	}
	return plan, s.CheckWrite(table.AllColumns(s))
}

// joining returns the task that copies the live rows of some files to one. In a table that
// tracks rows, that file stores their ids and sequence numbers.
func (s *Snapshot) joining(groups []*group) *compactTask {
	task := &compactTask{inputs: entriesOf(groups), counts: countGroups(groups, false)}
	task.rows = task.counts.Rewritten
	task.write = func(ctx context.Context, work compactWork) (compactOutput, error) {
		if task.rows == 0 {
			return compactOutput{}, nil
		}
		from := s.withLineage()
		output, err := from.copyGroups(ctx, groups, table.AllColumns(from), false, work)
		output.Entry.File.MinSequence, output.Entry.File.MaxSequence = sequenceRange(task.inputs)
		return compactOutput{Files: []stagedFile{output}}, err
	}
	task.holds = func(ctx context.Context, newer *Snapshot) (bool, error) { return s.keepsDeletions(ctx, groups, newer) }
	task.complete = func(ctx context.Context, d *compactDraft, outputs []*meta.Entry) error {
		return s.carryDeletions(ctx, groups, d, outputs)
	}
	return task
}

func sequenceRange(entries []*meta.Entry) (lowest, highest int64) {
	lowest = math.MaxInt64
	for _, e := range entries {
		lowest = min(lowest, e.File.MinSequence)
		highest = max(highest, e.File.MaxSequence)
	}
	return lowest, highest
}

// followLevels replaces entries by those that the same files have in s. A deletion from a
// bucket gives its files another level (see deleteByVectors), and changes nothing else.
func (s *Snapshot) followLevels(entries []*meta.Entry) {
	for i, e := range entries {
		if g := s.byID[fileID(e)]; g != nil && g.first == (dataFile{Entry: e}).first() {
			entries[i] = g.anchor.Entry
		}
	}
}
