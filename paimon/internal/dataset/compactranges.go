package dataset

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// rangePlanner plans the compaction of a data-evolution table.
type rangePlanner struct {
	*Snapshot
	CompactOptions
	targetBytes int64
}

// bin is groups of one partition that become one.
type bin struct {
	groups      []*group
	rows, bytes int64
}

func (b *bin) add(g *group, rows, bytes int64) {
	b.groups = append(b.groups, g)
	b.rows += rows
	b.bytes += bytes
}

// compactTargets returns the most that a bin may hold.
func (s *Snapshot) compactTargets(o CompactOptions) (rows, bytes int64) {
	return min(o.TargetRows, s.schema.Number("target-file-row-num", o.TargetRows)), s.targetFileBytes()
}

func (b *bin) last() *group { return b.groups[len(b.groups)-1] }

func adjoin(a, b *group) bool { return a.first+a.rows == b.first }

// planRanges folds the files of each range into one, and joins small ranges whose row ids
// adjoin. A row's id is its position, so deleted rows stay. Only a purge leaves them out.
func (s *Snapshot) planRanges(o CompactOptions) (plan compactPlan, _ error) {
	if o.DeletedShare != 0 {
		return plan, fault.Unsupported("--deleted-share does not apply to a table with data evolution, where deleted rows stay so that the others keep their row ids; --purge drops them all, and renumbers those rows")
	}
	if indexes := s.GlobalIndexes(); o.Purge && s.hasGlobalIndex() {
		return plan, fault.Unsupported("--purge renumbers rows, and the table's global indexes (%s) hold their ids; drop those with Paimon's procedure drop_global_index, or leave out --purge", strings.Join(indexes, ", "))
	}
	p := s.newRangePlanner(o)
	bins := p.bins()
	if o.OnlyDue {
		bins = p.dueRanges(bins)
	}
	for _, b := range bins {
		task, err := p.taskFor(b)
		if err != nil {
			return plan, err
		}
		if task != nil {
			plan.tasks = append(plan.tasks, task)
		}
	}
	if n := p.scattered(); n > 0 {
		plan.warnings = append(plan.warnings, fmt.Sprintf(fault.Spell("%d small ranges stay apart, since their row ids do not adjoin; --purge joins them, and renumbers their rows"), n))
	}
	return plan, nil
}

func (s *Snapshot) hasGlobalIndex() bool {
	return slices.ContainsFunc(s.indexes.items, func(index meta.IndexFile) bool { return index.Global != nil })
}

func (s *Snapshot) newRangePlanner(o CompactOptions) *rangePlanner {
	p := &rangePlanner{Snapshot: s.clone(), CompactOptions: o}
	p.TargetRows, p.targetBytes = s.compactTargets(o)
	p.copiesDescriptors = true
	return p
}

// liveBytes estimates the size of a group as one file. Manifests have no sizes of columns, and
// one column can be most of a file. So it takes the larger of two guesses: that an update left
// its columns as large as they were, and that a file's columns are all of one size.
func (g *group) liveBytes() int64 {
	sum := func(files iter.Seq2[int, dataFile]) (bytes int64) {
		seen := map[int]bool{}
		for _, d := range files {
			before := len(seen)
			for _, f := range d.fields {
				seen[f.ID] = true
			}
			bytes += d.File.Size * int64(len(seen)-before) / int64(max(len(d.fields), 1))
		}
		return bytes
	}
	if len(g.files) == 1 {
		return g.files[0].File.Size
	}
	return max(sum(slices.Backward(g.files)), sum(slices.All(g.files)))
}

// withoutDeleted estimates the size of a copy of the group's live rows.
func (g *group) withoutDeleted() (rows, bytes int64) {
	rows = g.rows - g.deletedRows()
	return rows, int64(float64(g.liveBytes()) * float64(rows) / float64(g.rows))
}

// size is what a group adds to a bin.
func (p *rangePlanner) size(g *group) (rows, bytes int64) {
	if p.Purge {
		return g.withoutDeleted()
	}
	return g.rows, g.liveBytes()
}

// layout is the same for groups whose blob files fit one range. Paimon reads those of a column
// as one run, which must have every row once. If those of g are not such runs, ok is false.
// So it is with any vector file, since pypaimon 2.1.0 cannot read a range that has several.
func (p *rangePlanner) layout(g *group) (layout string, ok bool) {
	if len(g.uncopiable()) > 0 {
		return "", false
	}
	rows := map[string]int64{}
	// Blob files may differ in their schemas, and may lie over one another.
	for _, r := range p.allBlobs([]*group{g}) {
		_, originals := splitUpdates(r.files[0])
		for _, d := range originals {
			rows[r.field.Name] += d.File.Rows
		}
	}
	for _, n := range rows {
		if n != g.rows {
			return "", false
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(rows)), " "), !g.spanned
}

// uncopiable returns the vector and video files that start in a group.
func (g *group) uncopiable() []dataFile {
	return slices.DeleteFunc(slices.Clone(g.dedicated), dataFile.holdsBlobs)
}

// bins puts each group in a bin, in the order of their row ids.
func (p *rangePlanner) bins() (bins []*bin) {
	type kin struct {
		vectorFolder
		layout string
	}
	open := map[kin]*bin{}
	for _, g := range p.groups {
		rows, bytes := p.size(g)
		layout, joinable := p.layout(g)
		small := joinable && rows <= p.TargetRows/2 && bytes <= p.targetBytes/2
		key := kin{folderOf(g.anchor.Entry), layout}
		b := open[key]
		fits := small && b != nil && b.rows+rows <= p.TargetRows && b.bytes+bytes <= p.targetBytes
		if !fits || !adjoin(b.last(), g) && !p.Purge {
			b = &bin{}
			bins = append(bins, b)
			if small {
				open[key] = b
			}
		}
		b.add(g, rows, bytes)
	}
	return bins
}

// scattered counts the small ranges that only a purge would join, if they are many. Inserts
// into several partitions leave such ranges.
func (p *rangePlanner) scattered() int {
	const many = 10
	purging := *p
	purging.Purge = true
	if n := len(p.bins()) - len(purging.bins()); n >= many {
		return n
	}
	return 0
}

// taskFor returns nil if a bin is best as it is.
func (p *rangePlanner) taskFor(b *bin) (*compactTask, error) {
	var live, deleted int64
	contiguous, spanned := true, false
	for i, g := range b.groups {
		live += g.rows - g.deletedRows()
		deleted += g.deletedRows()
		contiguous = contiguous && (i == 0 || adjoin(b.groups[i-1], g))
		spanned = spanned || g.spanned
	}
	g := b.groups[0]
	switch {
	case live == 0 && !spanned && !p.hasGlobalIndex(), p.Purge && (deleted > 0 || !contiguous):
		return p.renumbering(b.groups)
	case len(b.groups) > 1 || len(g.files) > 1 || len(p.blobRewrites(b.groups)) > 0,
		p.Purge && (p.holdsDroppedColumn(g.files[0]) || len(p.droppedBlobs(b.groups)) > 0):
		return p.folding(b.groups)
	}
	return nil, nil
}

// holdsDroppedColumn also looks at the children of columns.
func (s *Snapshot) holdsDroppedColumn(d dataFile) bool {
	return schema.AnyDropped(d.fields, s.schema.Fields)
}

// ordinaryColumns lists the columns that are not kept in blob or vector files, and refuses
// those of them that graft cannot write.
func (p *rangePlanner) ordinaryColumns(groups []*group) (columns []int, _ error) {
	for c, f := range p.schema.Fields {
		apart := p.dedicatedFields[f.ID] || f.Type.Arrow == nil || p.schema.Storage(f) != schema.InDataFiles
		held := slices.ContainsFunc(groups, func(g *group) bool {
			_, at := g.fileWith(f.ID)
			return at >= 0
		})
		if held || !apart {
			columns = append(columns, c)
		}
	}
	return columns, p.CheckWrite(columns)
}

// copyRange writes the ordinary columns of groups to a file, and names them if they are not all.
func (s *Snapshot) copyRange(ctx context.Context, groups []*group, columns []int, keepDeleted bool, work compactWork) (stagedFile, error) {
	output, err := s.copyGroups(ctx, groups, columns, keepDeleted, work)
	if err == nil && len(columns) < len(s.schema.Fields) {
		names := make([]string, len(columns))
		for i, c := range columns {
			names[i] = s.schema.Fields[c].Name
		}
		output.Entry.File.Columns = &names
	}
	return output, err
}

func entriesOf(groups []*group) (entries []*meta.Entry) {
	for _, g := range groups {
		for _, d := range g.files {
			entries = append(entries, d.Entry)
		}
	}
	return entries
}
