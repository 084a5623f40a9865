package dataset

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lakegraft/graft/internal/table"
)

// planTrees is the planner for a primary-key table. It makes each bucket one run at the top
// level, without a retraction or a deletion vector, as Paimon's full compaction does.
func (s *Snapshot) planTrees(o CompactOptions) (plan compactPlan, _ error) {
	if err := s.checkKeyedRewrite(); err != nil {
		return plan, err
	}
	for _, key := range slices.Sorted(maps.Keys(s.trees)) {
		c := &treeCompaction{Snapshot: s, tree: s.trees[key], maxRows: o.TargetRows, purge: o.Purge}
		if c.tree.Bucket < 0 { // left from postponed buckets, and no sorted runs
			continue
		}
		c.level = s.topLevel(c.tree)
		planTree := c.plan
		if o.OnlyDue {
			planTree = c.planDue
		}
		if err := planTree(); err != nil {
			return plan, err
		}
		if len(c.task.inputs) > 0 {
			c.task.write = c.write
			c.task.holds = c.holds
			plan.tasks = append(plan.tasks, &c.task)
		}
	}
	if len(plan.tasks) == 0 {
		return plan, nil
	}
	return plan, s.checkWriteFiles(table.AllColumns(s))
}

// treeCompaction is the task of one bucket.
type treeCompaction struct {
	*Snapshot
	tree    *tree
	maxRows int64
	purge   bool
	// level is that of the outputs. Below the top, older runs stay as they are.
	level int32
	task  compactTask
	// Each list of merging becomes files whose keys lie between those of the files that stay as they are.
	merging [][]*group
}

func (c *treeCompaction) plan() error {
	parts, err := c.overlapping(c.tree.all())
	if err != nil {
		return err
	}
	var neighbours []*group
	endNeighbours := func() {
		if len(neighbours) == 1 && c.isClean(neighbours[0]) {
			c.keep(neighbours[0])
		} else if len(neighbours) > 0 {
			c.merge(neighbours)
		}
		neighbours = nil
	}
	for _, files := range parts {
		g := files[0]
		isSmall := 2*g.anchor.File.Size <= c.treeFileBytes() && 2*g.rows <= min(c.maxRows, c.targetFileRows())
		if len(files) > 1 || isSmall || !c.isClean(g) {
			neighbours = append(neighbours, files...)
			continue
		}
		endNeighbours()
		c.keep(g)
	}
	endNeighbours()
	return nil
}

// isClean says whether a file has only rows, whose changelog has been written.
func (c *treeCompaction) isClean(g *group) bool {
	if c.purge && c.holdsDroppedColumn(g.anchor) {
		return false
	}
	return !g.mayRetract() && g.index == nil && (g.level() > 0 || !c.produces(producerLookup))
}

// keep moves a file to the top level unread.
func (c *treeCompaction) keep(g *group) {
	if g.level() != c.topLevel(c.tree) {
		moved := *g.anchor.Entry
		moved.File.Level = c.level
		c.task.outputs = append(c.task.outputs, stagedFile{Entry: moved})
		c.task.inputs = append(c.task.inputs, g.anchor.Entry)
	}
}

func (c *treeCompaction) merge(files []*group) {
	c.merging = append(c.merging, files)
	c.task.counts.FragmentsRemoved += len(files)
	for _, g := range files {
		c.task.inputs = append(c.task.inputs, g.anchor.Entry)
		c.task.rows += g.rows
	}
}

func (c *treeCompaction) write(ctx context.Context, work compactWork) (out compactOutput, _ error) {
	files := treeFiles{
		tree: c.tree.treeID, buckets: c.task.inputs[0].Buckets, level: c.level, source: sourceCompaction,
		maxRows: c.maxRows, limits: work.limits, written: work.written,
	}
	for _, inputs := range c.merging {
		m := treeMerge{snapshot: c.Snapshot, logsLevel0: c.produces(producerLookup)}
		m.keepsRetractions = c.level < c.topLevel(c.tree) && !c.schema.Enabled(optionVectors)
		var records int64
		for _, g := range inputs {
			records += g.rows
			if err := m.addFile(ctx, g, len(inputs), true, nil); err != nil {
				return out, err
			}
		}
		data := c.newTreeWriter(ctx, files, false)
		changelog := c.newTreeWriter(ctx, files, true)
		if err := m.run(data, changelog, work.limits.Bytes); err != nil {
			return out, err
		}
		work.advance(records)
		out.Files = append(out.Files, data.done...)
		out.Changelog = append(out.Changelog, changelog.done...)
		out.Counts.FragmentsAdded += len(data.done)
		out.Counts.Rewritten += m.copied
		out.Counts.Purged += records - m.copied
	}
	return out, nil
}

// holds allows for new files in level 0, whose records are newer than all that were merged.
func (c *treeCompaction) holds(_ context.Context, newer *Snapshot) (bool, error) {
	lifted := func(s *Snapshot) string {
		t := s.tree(c.tree.treeID)
		return s.describeTree(&tree{treeID: t.treeID, files: slices.DeleteFunc(t.all(), func(g *group) bool { return g.level() == 0 })})
	}
	return lifted(newer) == lifted(c.Snapshot), nil
}

// reasonToCompactTrees is reasonToCompact for a primary-key table.
func (s *Snapshot) reasonToCompactTrees() string {
	var waiting, most, stored, marked int64
	for _, t := range s.trees {
		for _, g := range t.all() {
			if g.level() == 0 && s.liftsAtOnce() {
				waiting += g.rows
			}
			stored += g.rows
			marked += g.markedRecords()
		}
		most = max(most, countRuns(t.all()))
	}
	switch {
	case waiting > 0:
		return fmt.Sprintf("%d records wait in level 0", waiting)
	case most >= s.schema.Number(optionCompactionTrigger, 5):
		return fmt.Sprintf("a bucket has %d sorted runs", most)
	case marked > 0 && marked >= stored/10:
		return fmt.Sprintf("%d deleted rows would go", marked)
	}
	return ""
}
