package dataset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// maintainer compacts only what is due, so that its cost for each row stays bounded beside a feed.
// It never purges, since that renumbers rows.
type maintainer struct{ *Table }

var _ table.Maintained = (*Table)(nil)

// Maintainer implements table.Maintained.
func (t *Table) Maintainer() table.Maintainer { return maintainer{t} }

// retentionOptions are those that retentionOf reads.
var retentionOptions = []string{
	"snapshot.time-retained", "snapshot.num-retained.min", "snapshot.num-retained.max",
	"changelog.time-retained", "changelog.num-retained.min", "changelog.num-retained.max",
}

func (m maintainer) Settings(ctx context.Context, ownAge bool) (settings table.UpkeepSettings, _ error) {
	s, err := m.At(ctx, 0)
	if err != nil {
		return settings, err
	}
	if s.schema.Enabled("write-only") {
		settings.WriteOnly = "write-only"
	}
	if ownAge {
		return settings, nil
	}
	for _, key := range slices.Sorted(maps.Keys(s.schema.Options)) {
		group, name, _ := strings.Cut(key, ".")
		if (group == "snapshot" || group == "changelog") && strings.Contains(name, "retain") && !slices.Contains(retentionOptions, key) {
			return settings, fault.Unsupported("the table has the option %s, which graft does not know and which may keep snapshots; reset it, or give --older-than", key)
		}
	}
	settings.Retains = setsRetention(s.schema)
	_, err = retentionOf(s.schema, 0)
	return settings, err
}

func (m maintainer) Expire(ctx context.Context, options table.CleanupOptions) (table.CleanupResult, error) {
	settings := m.Table.Settings()
	settings.CacheBytes = -1 // it reads each manifest once, and must see every file as it is now
	reopened, err := Open(ctx, m.Location(), settings)
	if err != nil {
		return table.CleanupResult{}, err
	}
	return reopened.cleanup(ctx, options, true)
}

func (m maintainer) Reshape(ctx context.Context, r table.Resources, dryRun bool) (done table.Reshaped, err error) {
	for range table.ReshapeRounds {
		var again bool
		again, err = m.compactDue(ctx, r, dryRun, &done)
		if !again {
			break
		}
	}
	if errors.Is(err, fault.ErrUnsupported) {
		done.Warn("the table is not compacted: " + err.Error())
		return done, nil
	}
	return done, err
}

// compactDue says whether it has committed.
func (m maintainer) compactDue(ctx context.Context, r table.Resources, dryRun bool, done *table.Reshaped) (bool, error) {
	s, err := m.At(ctx, 0)
	if err != nil {
		return false, err
	}
	done.Version = s.Version()
	o := CompactOptions{TargetRows: table.DefaultFragmentRows, OnlyDue: true}
	plan, err := s.planCompaction(o)
	done.Warn(plan.warnings...)
	if err != nil || len(plan.tasks) == 0 {
		return false, err
	}
	var files int
	for _, task := range plan.tasks {
		files += len(task.inputs)
	}
	done.Due = append(done.Due, Due{Command: "graft compact", Reason: fmt.Sprintf("%d of %d files are small, superseded or much deleted", files, len(s.entries.items))})
	if dryRun {
		return false, nil
	}
	out, err := m.Compact(ctx, o, r)
	if !out.Committed {
		return false, err
	}
	done.AddCompaction(out.Version, out.FragmentsRemoved, out.FragmentsAdded, out.Rewritten)
	return true, nil
}

// fewestFiles is the number of files from which joining them is due.
func (s *Snapshot) fewestFiles() int {
	return int(max(s.schema.Number("compaction.min.file-num", 5), 2))
}

// dueRanges cuts the bins of a data-evolution table down to what is due. Each update file is as
// long as its range, so a range with many of them costs no more to fold than they did to write.
func (p *rangePlanner) dueRanges(bins []*bin) (due []*bin) {
	isDue := func(g *group) bool { return len(g.files) >= p.fewestFiles() || g.rows == g.deletedRows() }
	size := func(g *group) int64 { return g.rows }
	cost := func(g *group) int64 {
		if isDue(g) {
			return 0
		}
		return g.rows
	}
	for _, b := range bins {
		for _, groups := range table.Tiers(b.groups, true, cost, size) {
			if len(entriesOf(groups)) >= p.fewestFiles() || slices.ContainsFunc(groups, isDue) {
				due = append(due, &bin{groups: groups})
			}
		}
	}
	return due
}

// dueFiles is dueRanges for an append table.
func (s *Snapshot) dueFiles(bins []*bin, isMuchDeleted func(*group) bool) (due []*bin) {
	size := func(g *group) int64 { return g.rows - g.deletedRows() }
	cost := func(g *group) int64 {
		if isMuchDeleted(g) {
			return 0
		}
		return size(g)
	}
	for _, b := range bins {
		inBucket := b.groups[0].anchor.Buckets > 0
		for _, groups := range table.Tiers(b.groups, inBucket, cost, size) {
			if len(groups) >= s.fewestFiles() || slices.ContainsFunc(groups, isMuchDeleted) {
				due = append(due, &bin{groups: groups})
			}
		}
	}
	return due
}

// planDue is plan for a bucket of which only the newest runs may be worth merging. As in Paimon's
// own compaction, those are all of level 0 and then whole levels, and go just below the next older run.
func (c *treeCompaction) planDue() error {
	var stored, marked int64
	rows := map[int32]int64{} // by level
	for _, g := range c.tree.all() {
		rows[g.level()] += g.rows
		stored += g.rows
		marked += g.markedRecords()
	}
	// Records that wait in level 0 must be compared with all older ones.
	if rows[0] > 0 && c.liftsAtOnce() || marked > 0 && marked >= stored/10 {
		return c.plan()
	}
	trigger := max(c.schema.Number(optionCompactionTrigger, 5), 2)
	if countRuns(c.tree.all()) < trigger {
		return nil
	}
	var joined int64
	for _, level := range slices.Sorted(maps.Keys(rows)) {
		older := slices.DeleteFunc(c.tree.all(), func(g *group) bool { return g.level() < level })
		newer := slices.DeleteFunc(c.tree.all(), func(g *group) bool { return g.level() >= level })
		// The new run needs a level above 0, and must leave too few runs for another compaction.
		if level > 1 && countRuns(older)+1 < trigger && !table.WorthJoining(rows[level], joined) {
			c.level = level - 1
			c.merge(newer)
			return nil
		}
		joined += rows[level]
	}
	return c.plan()
}

// markedRecords counts those of a primary-key table's file that are deleted or are retractions.
func (g *group) markedRecords() int64 {
	if retractions := g.anchor.File.DeletedRows; retractions != nil {
		return max(g.deletedRows(), *retractions)
	}
	return g.deletedRows()
}

// countRuns counts each file of level 0, and each other level.
func countRuns(files []*group) (runs int64) {
	seen := map[int32]bool{}
	for _, g := range files {
		if g.level() == 0 || !seen[g.level()] {
			runs++
		}
		seen[g.level()] = true
	}
	return runs
}
