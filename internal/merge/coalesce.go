package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// Where --duplicates drops rows of a source whose rows lack fields, the row that
// wins borrows each absent field from a lender: the best of its key's other rows
// that has the field or would delete. That depends on the source alone, so it is
// done once, before any row is matched:
//
//	presence  partition the keys, each with the fields that its row has
//	lenders   find the lenders of one partition's winners
//	loans     list a group's loans in the order of their winners
//	route     copy the lenders' columns to those lists, if blocks are not resident
//	fill      write the group's blocks anew, with the borrowed fields

// coalesce replaces the job's blocks by ones whose winners have borrowed.
func (c *coordinator) coalesce(ctx context.Context) error {
	j := c.job
	fills, err := c.findFills(ctx)
	if err != nil || len(fills) == 0 {
		return err
	}
	defer j.Exchange.Drop(refsOf(fills)...)
	routed, err := c.route(ctx, fills, j.coalescedColumns())
	if err != nil {
		return err
	}
	defer j.Exchange.Drop(refsOf(routed)...)
	var tasks []Task
	for _, lists := range split(routed, len(j.Groups)-1, func(l *PairList) int { return l.Zone }) {
		if len(lists) > 0 {
			tasks = append(tasks, &FillTask{Group: lists[0].Zone, Fills: lists})
		}
	}
	results, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return err
	}
	replaced := map[int][]Block{}
	for _, r := range results {
		for _, blocks := range r.Replaced {
			replaced[blocks.Old] = blocks.New
		}
	}
	var blocks []Block
	for i, old := range j.Blocks {
		if replaced[i] == nil {
			blocks = append(blocks, old)
			continue
		}
		blocks = append(blocks, replaced[i]...)
		j.Exchange.Drop(old.Keys, old.Tested, old.Carried)
	}
	j.Blocks = blocks
	j.resident.forget()
	c.group(j)
	return nil
}

// findFills returns lists of loans, whose Zone is the group of their winners.
func (c *coordinator) findFills(ctx context.Context) ([]PairList, error) {
	j := c.job
	// A task holds the keys twice while it joins their pieces.
	size := func(b *Block) int64 { return 2 * (b.keyTableBytes() + int64(b.Rows*j.presenceBytes())) }
	var total int64
	for i := range j.Blocks {
		total += size(&j.Blocks[i])
	}
	partitions := max(c.Partitions, int(1+2*total/j.TaskBytes))
	var tasks []Task
	bounds := c.cutBlocks(j, size)
	for i := range len(bounds) - 1 {
		tasks = append(tasks, &PresenceTask{First: bounds[i], End: bounds[i+1], Partitions: partitions})
	}
	partitioned, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return nil, err
	}
	tasks = nil
	for p := range partitions {
		var segments []exchange.Ref
		for _, r := range partitioned {
			if r.SourceKeys[p].Rows > 0 {
				segments = append(segments, r.SourceKeys[p])
			}
		}
		if segments != nil {
			tasks = append(tasks, &FallbacksTask{Keys: segments})
			defer j.Exchange.Drop(segments...)
		}
	}
	found, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return nil, err
	}
	byGroup := make([][]exchange.Ref, len(j.Groups)-1)
	for _, r := range found {
		for _, list := range r.Fills {
			byGroup[list.Zone] = append(byGroup[list.Zone], list.Segments[0].Ref)
		}
	}
	defer j.Exchange.Drop(slices.Concat(byGroup...)...)
	tasks = nil
	for group, ungrouped := range byGroup {
		if ungrouped != nil {
			tasks = append(tasks, &CollectFillsTask{Group: group, Ungrouped: ungrouped})
		}
	}
	listed, err := c.run(ctx, j, "combining duplicates", tasks)
	var fills []PairList
	for _, r := range listed {
		fills = append(fills, r.Fills...)
	}
	return fills, err
}

// coalescedColumns lists the staged columns that borrowing changes, but for the objections.
func (j *Job) coalescedColumns() (columns []int) {
	p := j.Plan
	for _, gap := range p.Coalescing.Gaps {
		columns = append(columns, p.MaskColumn(gap))
		if p.HasValue(gap) {
			columns = append(columns, p.Coalescing.ValueColumn(p.Gaps[gap][0]))
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// rowsBefore returns, for each block, the rows of the blocks before it in its group.
func (j *Job) rowsBefore() []uint32 {
	before := make([]uint32, len(j.Blocks))
	for b := 1; b < len(j.Blocks); b++ {
		if j.Blocks[b].Group == j.Blocks[b-1].Group {
			before[b] = before[b-1] + uint32(j.Blocks[b-1].Rows)
		}
	}
	return before
}
